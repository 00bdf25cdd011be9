"""Scoring a model of any stage on labelled data. `run.evaluate` is the way in."""
