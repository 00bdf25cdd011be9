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
    radius, imaged = _radius(*middle.shape), middle != value
    edge = radius[imaged].max(initial=0)
    rim = imaged[(radius > 0.9 * edge) & (radius <= edge)]
    if edge > 0.7 and np.count_nonzero(radius > edge) >= 16 and rim.mean() > 0.6:
        outside = radius > edge - 4 / min(middle.shape)
        for plane in upright:
            plane[outside & (plane == value)] = AIR_HU


def check_spacing(geometry: Geometry, name: object, upright: np.ndarray | None = None) -> None:
    """Refuse a spacing in the wrong unit. Centimetres can pass for a fine crop, unless the voxels show a whole body."""
    spacing = geometry.spacing
    width = (spacing * geometry.shape)[1:].max()
    is_tiny_body = width < 80 and spacing[1:].max() < 0.5 and upright is not None and _shows_a_body(upright)
    if spacing.min() < 0.1 or spacing.max() > 40 or width > 1500 or is_tiny_body:
        text = " × ".join(f"{mm:.3g}" for mm in spacing[::-1])
        raise ReadError(
            f"{name} has a voxel spacing of {text} mm, which makes it {width:,.6g} mm wide. "
            "The spacing must be in millimetres, and seems to be in another unit."
        )


def _shows_a_body(upright: np.ndarray) -> bool:
    """Whether much tissue lies in the middle, and open air in the corners. The corners of a crop hold lung."""
    plane = upright[len(upright) // 2]
    corners = plane[_radius(*plane.shape) > 1.15]
    return min(plane.shape) >= 96 and bool(np.mean(corners < -950) > 0.8 and np.mean(plane > -200) > 0.1)


def check_values(upright: np.ndarray, name: object) -> None:
    """Refuse what is not in HU. Any part of a chest with some lung in it passes."""
    sample = upright[tuple(slice(None, None, max(1, size // 64)) for size in upright.shape)]
    values = sample[:, _radius(*sample.shape[1:]) < 0.9]  # padding would pass for air
    if not values.size:
        values = sample
    if cause := _why_not_hu(values):
        raise ReadError(f"{name} is not a CT in Hounsfield units (HU): {cause}.")


def _why_not_hu(values: np.ndarray) -> str:
    low, high = float(values.min()), float(values.max())

    def share(start: float, stop: float = np.inf) -> float:
        return float(np.mean((values > start) & (values <= stop)))

    span = f"its values run from {low:.4g} to {high:.4g}"
    if low == high and low >= _DENSEST_LUNG_HU:
        return f"it is blank, with {low:g} in every voxel"
    if share(800, 1250) > 0.1 and share(-1020, _DENSEST_LUNG_HU) < 0.001:
        return "air lies near 0 and soft tissue near 1000. Its rescale intercept is missing, or it is an MR or PET scan"
    if low < _DENSEST_LUNG_HU:
        if share(AIR_HU) < 0.5 and share(-200) < 0.02 and share(-995, -900) > max(0.02, share(-900)):
            return "its tissue is as dark as air, as if the rescale intercept had been applied twice"
        if share(2000) > 0.1 and share(-1020, 200) < 0.1:
            return "its values are far too large, as if the rescale slope were wrong"
        return ""
    if low >= 0 and high < 32 and np.array_equal(values, np.rint(values)):
        return "it holds a few whole numbers, like a mask. Open its scan first"
    if high - low <= 50:
        return f"{span}. It has been normalised, or it is a PET scan"
    if low >= 0 and high <= 255:
        return "its values have been scaled to 0..255"
    if low > -100:
        return f"{span}, and air would be -1000. Its rescale intercept is missing, or it is an MR or PET scan"
    return f"{span}, and air would be -1000. It has been windowed, or holds no lung"
