"""LIDC's rating scales."""

SCALES = {
    "subtlety": 5,
    "internalStructure": 4,
    "calcification": 6,
    "sphericity": 5,
    "margin": 5,
    "lobulation": 5,
    "spiculation": 5,
    "texture": 5,
    "malignancy": 5,
}
"""Each rating runs from 1 to this value."""

CATEGORIES = frozenset({"internalStructure", "calcification"})
"""Ratings whose numbers name kinds, so that a mean says nothing."""
