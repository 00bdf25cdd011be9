"""Grouping things that lie near each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..core.box import Box


def overlapping(boxes: Sequence[Box]) -> Iterator[tuple[int, int]]:
    """Each pair of boxes that share a voxel."""
    starts, stops = np.array([box.start for box in boxes]), np.array([box.stop for box in boxes])
    for first in range(len(boxes)):
        meets = ((starts[:first] < stops[first]) & (stops[:first] > starts[first])).all(axis=1)
        yield from ((other, first) for other in np.flatnonzero(meets).tolist())


def connected(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The groups that the pairs link the numbers below `count` into."""
    owners = np.arange(count)
    for a, b in pairs:
        owners[owners == owners[b]] = owners[a]
    return sorted(np.flatnonzero(owners == owner).tolist() for owner in np.unique(owners))
