"""Trained models: their cards, networks and runners."""
