"""Scans as another scanner might have made them. The grid stays, and with it the truth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from zlib import crc32

import numpy as np
from scipy import ndimage

from ..core.errors import LungNoduleError
from ..core.volume import AIR_HU, Volume

_NOISE_GRAIN_MM, _SHARPENED_MM = 0.4, 1.0

Change = Callable[[np.ndarray, np.ndarray, float, np.random.Generator], None]


def seeded(seed: int, *names: object) -> np.random.Generator:
    """The same numbers for the same case, whichever other cases and models there are."""
    return np.random.default_rng([seed, crc32(repr(names).encode())])


def _thicken(hu: np.ndarray, spacing: np.ndarray, thickness_mm: float, random: np.random.Generator) -> None:
    """Average into slabs from a random start, and interpolate back between their centres."""
    width = thickness_mm / spacing[0]
    if width > 1:
        slices = np.arange(len(hu))
        centers = np.arange(-0.5 - random.uniform(0, 0.5) * width + width / 2, len(hu) - 0.5 + width / 2, width)
        shares = np.clip((width + 1) / 2 - np.abs(centers[:, None] - slices), 0, 1)
        slabs = np.tensordot((shares / shares.sum(axis=1, keepdims=True)).astype(hu.dtype), hu, 1)
        back = np.array([np.interp(slices, centers, unit) for unit in np.eye(len(centers))], hu.dtype)
        np.dot(back.T, slabs.reshape(len(slabs), -1), out=hu.reshape(len(hu), -1))


def _sharpen(hu: np.ndarray, spacing: np.ndarray, amount: float, random: np.random.Generator) -> None:
    """An unsharp mask within each slice, as a lung kernel gives."""
    for plane in hu:
        plane += amount * (plane - ndimage.gaussian_filter(plane, _SHARPENED_MM / spacing[1:]))


def _add_noise(hu: np.ndarray, spacing: np.ndarray, deviation_hu: float, random: np.random.Generator) -> None:
    for plane in hu:
        noise = ndimage.gaussian_filter(random.standard_normal(plane.shape, np.float32), _NOISE_GRAIN_MM / spacing[1:])
        plane += noise * (deviation_hu / noise.std())


_CHANGES: dict[str, tuple[Change, float, float]] = {
    "thick": (_thicken, 5, 20),
    "sharp": (_sharpen, 1.5, 10),
    "noise": (_add_noise, 60, 1000),
}
"""In the order in which they apply, each with its usual and its greatest amount."""


def parse(wishes: Sequence[str]) -> dict[str, float]:
    """From texts such as "noise" and "thick=3"."""
    amounts = {}
    for wish in wishes:
        kind, given, text = wish.partition("=")
        if kind not in _CHANGES:
            raise LungNoduleError(f"'{kind}' cannot be simulated. Choose from: {', '.join(_CHANGES)}.")
        _, usual, most = _CHANGES[kind]
        try:
            amounts[kind] = float(text) if given else usual
        except ValueError:
            amounts[kind] = np.nan
        if not 0 < amounts[kind] <= most:
            raise LungNoduleError(f"The amount in '{wish}' must be a number above 0 and up to {most}.")
    return {kind: amounts[kind] for kind in _CHANGES if kind in amounts}


def simulated(scan: Volume, amounts: dict[str, float], random: np.random.Generator) -> Volume:
    hu = scan.array.astype(np.float32, order="C")
    for kind, amount in amounts.items():
        _CHANGES[kind][0](hu, scan.geometry.spacing, amount, random)
    return replace(scan, array=np.rint(hu.clip(AIR_HU, 3071, out=hu), out=hu).astype(np.int16))
