"""A scan on another grid with the same centre, a few slices at a time."""

from __future__ import annotations

import numpy as np

from ..core.geometry import Geometry


def regridded(geometry: Geometry, slice_mm: float, pixel_mm: float) -> Geometry:
    """A spacing of 0 is left as it is."""
    wanted = np.array([slice_mm, pixel_mm, pixel_mm])
    spacing = np.where(wanted > 0, wanted, geometry.spacing)
    shape = np.maximum(np.rint(geometry.shape * geometry.spacing / spacing), 1)
    first = (np.subtract(geometry.shape, 1) - (shape - 1) * spacing / geometry.spacing) / 2
    return Geometry.from_axes(shape, spacing, geometry.to_patient(first), geometry.direction)


def sample(array: np.ndarray, geometry: Geometry, target: Geometry) -> np.ndarray:
    """The values of `array` on a grid with the same direction, as float32."""
    first, steps = geometry.to_index(target.origin), target.spacing / geometry.spacing
    for axis, (start, step, count) in enumerate(zip(first, steps, target.shape, strict=True)):
        if abs(step - 1) < 1e-6 and abs(start - round(start)) < 1e-4:
            array = array[(slice(None),) * axis + (slice(round(start), round(start) + count),)]
        else:
            array = _interpolate(array, axis, start + step * np.arange(count), max(step, 1))
    return array.astype(np.float32)


def _interpolate(array: np.ndarray, axis: int, positions: np.ndarray, reach: float) -> np.ndarray:
    """Linear interpolation. The weights widen with a coarser grid, so that no voxel is skipped."""
    taps = np.floor(positions - reach).astype(int) + np.arange(1, np.ceil(2 * reach) + 1, dtype=int)[:, None]
    weights = np.maximum(1 - np.abs(taps - positions) / reach, 0).astype(np.float32)
    weights = (weights / weights.sum(axis=0)).reshape(len(taps), *(-1 if i == axis else 1 for i in range(3)))
    return np.add.reduce(
        [array.take(tap, axis, mode="clip") * weight for tap, weight in zip(taps, weights, strict=True)]
    )
