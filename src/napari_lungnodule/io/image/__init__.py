"""NIfTI, MetaImage and NRRD. Each format has a module for its header; the voxels are read and written alike."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

from ...core.formats import suffix_of
from ..files import reading
from .layout import Layout

_FORMATS = {
    ".nii": "NIfTI",
    ".nii.gz": "NIfTI",
    ".mhd": "MetaImage",
    ".mha": "MetaImage",
    ".nrrd": "NRRD",
    ".nhdr": "NRRD",
}


def read_layout(path: Path) -> Layout:
    name = _FORMATS[suffix_of(path)]
    module = import_module(f".{name.lower()}", __name__)
    with reading(path, name), np.errstate(all="ignore"):
        layout = module.read_header(path)
        layout.check_size()
    return layout


def holds_labels(layout: Layout) -> bool:
    """Whether the voxels are whole numbers from 0, in flat regions. A CT gives itself away in its first slices."""
    return layout.is_own_labels or all(is_label_like(slab) for _, slab in used_slabs(layout))


def used_slabs(layout: Layout, layer: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
    """The slabs of a mask that are not all zero, with the header's scaling applied."""
    for planes, slab in layout.slabs(layer):
        if (layout.slope, layout.intercept) != (1, 0):
            # nibabel stretches floats over the header's integer type, so a label is whole only within half a step.
            reach = max(0.005, 0.51 * abs(layout.slope) if layout.dtype.kind in "iu" else 0)
            values = slab * np.float64(layout.slope) + layout.intercept
            whole = np.rint(values)
            slab = whole if (np.abs(values - whole) <= reach).all() else values
        if slab.any():
            yield planes, slab


def is_label_like(slab: np.ndarray) -> bool:
    if not slab.min() >= 0 or (slab.dtype.kind == "f" and (slab != np.rint(slab)).any()):
        return False
    # Noise changes from voxel to voxel and takes many values. Labels may do one or the other.
    changes = np.count_nonzero((slab[..., 1:] != slab[..., :-1]) & (slab[..., 1:] > 0) & (slab[..., :-1] > 0))
    return bool(changes < max(0.05 * slab.size, 1000)) or np.unique(slab).size < 32
