"""Sizes, overlap, matching and scores."""
