"""Turning stored values into HU, and telling a CT in HU from other images."""

from __future__ import annotations

import numpy as np

from ..core.errors import ReadError
from ..core.geometry import Geometry
from ..core.volume import AIR_HU

_MODALITIES = {
    "CR": "a radiograph",
    "DX": "a radiograph",
    "MG": "a mammogram",
    "MR": "an MR scan",
    "NM": "a nuclear medicine scan",
    "PT": "a PET scan",
    "RTDOSE": "a radiotherapy dose",
    "RTSTRUCT": "a radiotherapy structure set",
    "SEG": "a DICOM segmentation",
    "SR": "a DICOM report",
    "US": "an ultrasound scan",
    "XA": "an angiogram",
}
_INT16_MAX = np.iinfo(np.int16).max
_DENSEST_LUNG_HU = -400


def describe_modality(modality: str) -> str:
    return f"{_MODALITIES.get(modality, 'another kind of data')} (modality {modality[:16] or 'not given'})"


def stays_whole(dtype: np.dtype, slope: float, intercept: float) -> bool:
    return dtype.kind in "iu" and float(slope).is_integer() and float(intercept).is_integer()


def to_hu(stored: np.ndarray, slope: float, intercept: float, out: np.ndarray) -> None:
    """Rescale into `out`. Padding below air becomes air, as does NaN."""
    if (
        slope == 1
        and out.dtype == np.int16
        and stored.dtype.kind in "iu"
        and stored.itemsize == 2
        and abs(intercept) < 2**14
    ):
        limits, shift = np.iinfo(stored.dtype), int(intercept)
        low, high = max(AIR_HU - shift, limits.min), min(_INT16_MAX - shift, limits.max)
        np.clip(stored, stored.dtype.type(low), stored.dtype.type(high), out=out, casting="unsafe")
        if shift:
            out += np.int16(shift)  # an unsigned value that wrapped above comes back here
        return
    with np.errstate(all="ignore"):
        values = stored.astype(np.float32)
        values *= np.float32(slope)
        values += np.float32(intercept)
    np.fmax(values, AIR_HU, out=values)
    np.minimum(values, _INT16_MAX, out=out, casting="unsafe")


def narrowed(array: np.ndarray) -> np.ndarray:
    """int16 where every value is whole."""
    if array.dtype == np.int16 or not all(np.array_equal(plane, np.rint(plane)) for plane in array):
        return array
    return array.astype(np.int16)


def _radius(rows: int, columns: int) -> np.ndarray:
    """Each pixel's distance from the centre, as a fraction of the way to the edge of the scan circle."""
    y, x = ((np.arange(size, dtype=np.float32) + 0.5) * 2 / size - 1 for size in (rows, columns))
    return np.sqrt(y[:, None] ** 2 + x**2)


def clear_padding(upright: np.ndarray) -> None:
    """Turn one bright value that fills the corners outside the scan circle into air, whether or not it is declared."""
    middle = upright[len(upright) // 2]
    value = middle[0, 0]
    if value < -900 or value != middle[-1, -1]:
        return
    radius, padded = _radius(*middle.shape), middle == value
    corners, rim = padded[radius > 1.05], padded[(radius > 0.8) & (radius < 0.95)]
    if corners.size and rim.size and corners.mean() > 0.98 and rim.mean() < 0.5:
        outside = radius > 0.95
        for plane in upright:
            plane[outside & (plane == value)] = AIR_HU


def check_spacing(geometry: Geometry, name: object) -> None:
    """`geometry` is upright."""
    spacing = geometry.spacing
    width = (spacing * geometry.shape)[1:].max()
    if spacing.min() < 0.1 or (spacing[1:].max() < 0.25 and width < 60) or spacing.min() > 6 or spacing.max() > 40:
        text = " × ".join(f"{mm:.3g}" for mm in spacing[::-1])
        raise ReadError(
            f"{name} has a voxel spacing of {text} mm, which makes it {width:,.4g} mm wide. "
            "The spacing must be in millimetres, and seems to be in another unit."
        )


def check_values(upright: np.ndarray, name: object) -> None:
    """Refuse what is not in HU. Any part of a chest with some lung in it passes."""
    sample = upright[tuple(slice(None, None, max(1, size // 64)) for size in upright.shape)]
    values = sample[:, _radius(*sample.shape[1:]) < 0.9]  # padding would pass for air
    if not values.size:
        values = sample
    low, high = float(values.min()), float(values.max())
    if low < _DENSEST_LUNG_HU and high > -990:
        if np.mean(values <= AIR_HU) < 0.5 or np.mean(values > -200) > 0.02 or np.mean(values > -990) < 0.01:
            return
        cause = "its tissue is as dark as air, as if the rescale intercept had been applied twice"
    elif low == high:
        cause = f"it is blank, with {low:g} in every voxel"
    elif high <= -990:
        cause = "it holds nothing but air"
    elif low >= 0 and np.unique(values).size < 32 and np.array_equal(values, np.rint(values)):
        cause = "it holds a few whole numbers, like a mask. Open its scan first"
    elif high - low <= 50:
        cause = f"its values run from {low:.3g} to {high:.3g}, so it has been normalised"
    elif low >= 0 and high <= 255:
        cause = "its values have been scaled to 0..255"
    elif low > -150 and high > 900:
        cause = (
            f"its values run from {low:g} to {high:g}, and air would be -1000. "
            "Its rescale intercept is missing, or it is an MR or PET scan"
        )
    else:
        cause = f"its values run from {low:g} to {high:g}, and air would be -1000. It is windowed, or holds no lung"
    raise ReadError(f"{name} is not a CT in Hounsfield units (HU): {cause}.")
