"""The phantom's body: chest wall, bones, heart, diaphragm and the tissue of the lungs."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter

from .canvas import Canvas, blend, inside

_FAT, _MUSCLE, _BLOOD, _LIVER, _LUNG, _CORTEX, _MARROW = -95, 45, 40, 58, -885, 750, 190
_RIB_PITCH_MM, _VERTEBRA_MM = 27, 25


def lung_distance(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The shape of both lungs."""
    return _carve_lungs(_cavity(z, y, x), _heart(z, y, x), _diaphragm(z, y, x), z, y, x)


def draw_chest(canvas: Canvas, random: np.random.Generator) -> None:
    box = canvas.box((0, -112, -156), (np.inf, 126, 156))
    depths, y, x = canvas.places(box)
    skin = _oval(y - 2, x, 104, 150)
    empty = np.full(skin.shape, -1000, np.float32)
    for share, hu in [
        (inside(np.abs(y - 122 + x**2 / 2500) - 1.5), 150),  # The table.
        (inside(skin), 20),
        (inside(skin + 2), _FAT),
        (inside(skin + 10 + 2 * np.sin(x / 19) * np.cos(y / 23)), _MUSCLE),
    ]:
        blend(empty, share, hu)
    # Lung is mottled, and denser toward the back, where the blood pools.
    mottle = gaussian_filter(random.normal(0, 110, (len(y) + 64, len(x) + 64)), 2.2 / canvas.spacing[1]).astype(
        np.float32
    )
    for z, image in zip(depths, canvas.hu[box.slices], strict=True):
        image[:] = empty
        cavity, heart, diaphragm = _cavity(z, y, x), _heart(z, y, x), _diaphragm(z, y, x)
        blend(image, inside(cavity + 1), _FAT)
        blend(image, inside(heart + 2), _BLOOD)
        blend(image, inside(np.maximum(diaphragm, cavity), 2), _LIVER)
        edge_mm = 1.3 + 16 * np.exp(-z.item() / 22)  # A slice cuts the apex at a shallow angle.
        top, left = random.integers(0, 64, 2)
        lung = _LUNG + 0.3 * y + mottle[top : top + len(y), left : left + len(x)]
        blend(image, inside(_carve_lungs(cavity, heart, diaphragm, z, y, x), edge_mm), lung)
        _draw_ribs(image, cavity, z, y, x)
        middle = np.abs(x) < 42
        columns = slice(middle.argmax(), middle.argmax() + middle.sum())
        _draw_midline(image[:, columns], z, y, x[columns])
    arch = np.array([(140, -22, -8), (84, -24, -8), (66, -4, 6), (68, 20, 17), (88, 36, 21), (290, 34, 17)], float)
    for start, end in pairwise(arch):
        canvas.draw_tube(start, end, 12, _BLOOD)
    canvas.draw_tube(np.array([252.0, -22, 58]), np.array([258.0, -20, 76]), 14, -990)  # Gas in the stomach.


def _oval(y: np.ndarray, x: np.ndarray, depth: float | np.ndarray, width: float | np.ndarray) -> np.ndarray:
    """Between an ellipse and a rounded box."""
    down, across = (y / depth) ** 2, (x / width) ** 2
    return (np.sqrt(np.sqrt(down**2 + 1.2 * down * across + across**2)) - 1) * ((depth + width) / 2)


def _cavity(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The inside of the rib cage, which narrows to the apex."""
    below_apex = np.maximum(z - 8, 0.01)
    size = np.sqrt(1 - np.exp(-below_apex / 62))
    return _oval(y - 4 - 14 * (1 - size), x, 80 * size, 30 + 96 * size) + np.maximum(34 - z, 0) ** 2 / 24


def _heart(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    leaning = x - 14 - (z - 165) * 0.22
    return (np.sqrt(((z - 168) / 62) ** 2 + ((y + 24 + 0.2 * leaning) / 44) ** 2 + (leaning / 54) ** 2) - 1) * 50


def _diaphragm(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Negative below its two domes."""
    return (204 + x / 14 + (np.abs(x) - 58) ** 2 / 130 + (y + 14) ** 2 / 170 - z) * 0.6


def _carve_lungs(
    cavity: np.ndarray, heart: np.ndarray, diaphragm: np.ndarray, z: np.ndarray, y: np.ndarray, x: np.ndarray
) -> np.ndarray:
    mediastinum = np.abs(x - 3) - 3 - 22 * np.exp(-((y / 46) ** 2)) - 19 / (1 + np.exp((34 - y) / 7))
    solid = _rounded_max(-mediastinum, -heart)
    return _rounded_max(_rounded_max(cavity, solid), -diaphragm)


def _rounded_max(first: np.ndarray, second: np.ndarray, radius_mm: float = 9) -> np.ndarray:
    return np.maximum(first, second) + np.maximum(radius_mm - np.abs(first - second), 0) ** 2 / (4 * radius_mm)


def _draw_ribs(image: np.ndarray, cavity: np.ndarray, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> None:
    ring = np.nonzero((np.abs(cavity - 7) < 6) & (np.abs(x) > 16) & (y > -62))
    height = (z[0] + 0.42 * y[ring[0], 0]) % _RIB_PITCH_MM - _RIB_PITCH_MM / 2
    pixels = image[ring]
    _draw_bone(pixels, np.hypot(cavity[ring] - 7, height * 0.62) - 4.2)
    image[ring] = pixels


def _draw_midline(image: np.ndarray, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> None:
    """A vertebra or its disc, the spinal canal, and the sternum."""
    phase = float(z.item() % _VERTEBRA_MM)
    body, canal = np.hypot(y - 56, (x - 2) * 0.9) - 14, np.hypot(y - 78, x - 2) - 7
    if phase < 5:
        blend(image, inside(body), 85)
    else:
        _draw_bone(image, body)
    if phase > 11:
        _draw_bone(image, np.minimum(canal - 5, np.hypot((y - 88) / 3, x - 2) - 3))
    blend(image, inside(canal), 25)
    if 50 < z.item() < 200:
        _draw_bone(image, np.hypot(y + 66 + min(z.item() - 50, 90) / 6, x / 2.6) - 5)


def _draw_bone(image: np.ndarray, distance: np.ndarray) -> None:
    blend(image, inside(distance), _CORTEX)
    blend(image, inside(distance + 1.5), _MARROW)
