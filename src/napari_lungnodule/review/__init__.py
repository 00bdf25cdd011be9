"""Checking and correcting a scan's findings, without Qt."""

from .review import Review
from .shapes import EditError

__all__ = ["EditError", "Review"]
