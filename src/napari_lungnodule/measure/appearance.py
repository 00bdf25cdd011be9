"""What a nodule looks like: its ratings, its type and its solid core."""

from __future__ import annotations

import numpy as np

from ..core.findings import Nodule, NoduleType
from ..core.mask import Mask

SOLID_HU = -300
"""The solid core of a part-solid nodule is at least this dense."""

_GROUND_GLASS_HU = -430
_LEAST_CORE_MM = 4
# Partial volume darkens small solid nodules. Diameter in mm, and the upper quartile in HU that makes one solid.
_SOLID_QUARTILE = (5, 10, 16), (-430, -270, -130)


def rating_of(nodule: Nodule, name: str) -> tuple[float, str] | None:
    """One rating and who gave it: the reviewer, else LIDC's readers, else a model."""
    sources = {"reviewer": nodule.own_ratings, "readers": nodule.reader_ratings, "model": nodule.ratings}
    return next(((ratings[name], source) for source, ratings in sources.items() if name in ratings), None)


def type_of(nodule: Nodule, hu: np.ndarray, core_mm: float) -> tuple[NoduleType, str]:
    """The type and its source. `hu` holds the nodule's voxels, and `core_mm` is the mean diameter of its core."""
    if nodule.own_type is not None:
        return nodule.own_type, "reviewer"
    if rated := rating_of(nodule, "texture"):
        texture, source = rated
        return type_of_texture(texture), source
    quartile, decile = np.percentile(hu, [75, 90])
    if quartile >= np.interp(nodule.diameter_mm, *_SOLID_QUARTILE):
        return NoduleType.SOLID, "HU"
    is_ground_glass = decile < _GROUND_GLASS_HU and core_mm < _LEAST_CORE_MM
    return NoduleType.NON_SOLID if is_ground_glass else NoduleType.PART_SOLID, "HU"


def type_of_texture(texture: float) -> NoduleType:
    """LIDC's texture scale of 1 to 5, cut in thirds."""
    if texture < 7 / 3:
        return NoduleType.NON_SOLID
    return NoduleType.PART_SOLID if texture <= 11 / 3 else NoduleType.SOLID


def solid_core(mask: Mask, scan: np.ndarray) -> Mask:
    """The largest connected part that is as dense as soft tissue. It may be empty."""
    import cc3d

    dense = mask.array & (scan[mask.box.slices] >= SOLID_HU)
    return Mask.of(cc3d.largest_k(dense, 1) if dense.any() else dense, mask.box.start)
