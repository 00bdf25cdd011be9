"""Where a nodule lies in the chest."""

from __future__ import annotations

import numpy as np

from ..core.findings import LEFT_LUNG, RIGHT_LUNG, Findings, Nodule

_NEAR_LUNG_MM = 10
_WHOLE_CHEST_MM = 240
_NEAR_MIDLINE_MM = 15
_PLEURAL_SHARE = 0.1


def side_of(nodule: Nodule, findings: Findings) -> str | None:
    """The patient's "right" or "left", or None where the scan does not show which, as in a crop."""
    geometry = findings.scan.geometry
    if findings.lungs is not None:
        near = nodule.mask.box.grown(np.ceil(_NEAR_LUNG_MM / geometry.spacing)) & geometry.box
        for lungs in (findings.lungs[nodule.mask.box.slices][nodule.mask.array], findings.lungs[near.slices]):
            right, left = np.count_nonzero(lungs == RIGHT_LUNG), np.count_nonzero(lungs == LEFT_LUNG)
            if right != left:
                return "right" if right > left else "left"
    if geometry.shape[2] * geometry.spacing[2] < _WHOLE_CHEST_MM:
        return None
    z, _, x = nodule.mask.centroid
    tissue = np.count_nonzero(findings.scan.array[round(z), ::4] > -300, axis=0)
    offset_mm = (x - np.average(np.arange(len(tissue)), weights=tissue)) * geometry.spacing[2] if tissue.any() else 0
    if abs(offset_mm) < _NEAR_MIDLINE_MM:
        return None
    return "right" if offset_mm < 0 else "left"


def is_on_pleura(nodule: Nodule, findings: Findings) -> bool:
    """Whether soft tissue outside the lungs borders a tenth of its outline. False without a lung mask."""
    if findings.lungs is None:
        return False
    box = nodule.mask.box.grown((0, 2, 2)) & findings.scan.geometry.box
    inside = nodule.mask.within(box)
    around = np.logical_or.reduce([np.roll(inside, shift, axis) for axis in (1, 2) for shift in (-2, 2)]) & ~inside
    wall = (findings.lungs[box.slices] == 0) & (findings.scan.array[box.slices] > -300)
    return bool(np.count_nonzero(around & wall) > _PLEURAL_SHARE * np.count_nonzero(around))
