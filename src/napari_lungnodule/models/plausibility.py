"""Whether what a lung model found is lungs. A scan without any must never come back as free of nodules."""

import numpy as np

from ..core.errors import LungNoduleError
from ..core.volume import Volume

_LEAST_AREA_MM2 = 2500
_LUNG_HU = -985, -350
_CROP_MM = 120


def check_lungs(scan: Volume, lungs: np.ndarray) -> None:
    spacing = scan.geometry.spacing
    skip = np.maximum(1, np.rint(4 / spacing)).astype(int)
    sample = tuple(slice(None, None, step) for step in skip)
    inside = lungs[sample] > 0
    # Sinuses and bowel gas are smaller than a lung's widest slice, or hold pure air.
    widest = inside.sum(axis=(1, 2)).max() * (skip * spacing)[1:].prod()
    if widest >= _LEAST_AREA_MM2 and _LUNG_HU[0] < np.median(scan.array[sample][inside]) < _LUNG_HU[1]:
        return
    if (spacing * scan.geometry.shape)[1:].max() < _CROP_MM:
        cause = "it is too small to hold a chest. If it is a crop, choose no lung model (lungs=None, --lungs none)"
    else:
        cause = "it does not look like a chest CT"
    raise LungNoduleError(f"No lungs were found in {scan.name}: {cause}.")
