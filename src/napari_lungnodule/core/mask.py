"""A set of voxels, held as a box and a small array."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .box import Box, as_index


@dataclass(frozen=True, eq=False)
class Mask:
    """Immutable. `box` is tight around the voxels; build one with `Mask.of`."""

    box: Box
    array: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, start: ArrayLike = 0) -> Mask:
        """The non-zero voxels of an array whose first voxel has the index `start`."""
        tight = Box.bounding(array)
        voxels = array[tight.slices].astype(bool)
        voxels.flags.writeable = False
        return cls(tight if tight.is_empty else tight.shifted(as_index(start)), voxels)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.array))

    @cached_property
    def centroid(self) -> np.ndarray:
        """The mean (z, y, x) index."""
        return self.indices().mean(axis=0)

    def indices(self) -> np.ndarray:
        return np.argwhere(self.array) + self.box.start

    def within(self, box: Box) -> np.ndarray:
        """The voxels as a new array that covers `box`."""
        array, shared = np.zeros(box.shape, bool), self.box & box
        if not shared.is_empty:
            array[shared.slices_in(box)] = self.array[shared.slices_in(self.box)]
        return array

    def overlap(self, other: Mask) -> int:
        """How many voxels are in both."""
        return (self & other).count if self.box.overlaps(other.box) else 0

    def __bool__(self) -> bool:
        return not self.box.is_empty

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mask) and self.box == other.box and np.array_equal(self.array, other.array)

    def __hash__(self) -> int:
        return hash(self.box)

    def __and__(self, other: Mask) -> Mask:
        box = self.box & other.box
        return Mask.of(self.within(box) & other.within(box), box.start)

    def __or__(self, other: Mask) -> Mask:
        box = self.box | other.box
        return Mask.of(self.within(box) | other.within(box), box.start)

    def __sub__(self, other: Mask) -> Mask:
        if not self.box.overlaps(other.box):
            return self
        return Mask.of(self.array & ~other.within(self.box), self.box.start)
