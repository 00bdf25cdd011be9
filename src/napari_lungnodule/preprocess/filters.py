"""Filters of a stack of slices. Each is written once, for numpy on the CPU and for torch on a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import torch

_RATE = 0.2
"""Diffusion among four neighbours is stable up to 0.25."""


def median(slices: np.ndarray, radius: int, gpu: torch.device | None = None) -> np.ndarray:
    size = 2 * radius + 1
    padded, library = _placed(np.pad(slices, [(0, 0), (radius, radius), (radius, radius)], mode="edge"), gpu)
    if radius == 1:
        return _fetched(_median_of_nine(padded, library))
    if gpu is not None:
        return _fetched(padded.unfold(1, size, 1).unfold(2, size, 1).flatten(3).median(3).values)
    squares = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
    return np.stack([np.sort(plane.reshape(*plane.shape[:2], -1))[..., size**2 // 2] for plane in squares])


def _median_of_nine(padded: Any, library: Any) -> Any:
    """Sort each column of three once. That is ten times as quick as sorting each square."""
    least, most = library.minimum, library.maximum

    def middle(a: Any, b: Any, c: Any) -> Any:
        return most(least(a, b), least(most(a, b), c))

    def thirds(rows: Any) -> tuple[Any, Any, Any]:
        return rows[..., :-2], rows[..., 1:-1], rows[..., 2:]

    above, level, below = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    lows, highs = thirds(least(least(above, level), below)), thirds(most(most(above, level), below))
    return middle(
        most(most(*lows[:2]), lows[2]), middle(*thirds(middle(above, level, below))), least(least(*highs[:2]), highs[2])
    )


def diffuse(slices: np.ndarray, iterations: int, edge: np.ndarray, gpu: torch.device | None = None) -> np.ndarray:
    """`edge` is the difference that flows most, in the units of each slice."""
    scaled, _ = _placed(slices / edge, gpu)
    for _ in range(iterations):
        down, right = scaled[:, 1:] - scaled[:, :-1], scaled[..., 1:] - scaled[..., :-1]
        down, right = (_RATE * step / (1 + step * step) for step in (down, right))
        scaled[:, :-1] += down
        scaled[:, 1:] -= down
        scaled[..., :-1] += right
        scaled[..., 1:] -= right
    return _fetched(scaled) * edge


def _placed(array: np.ndarray, gpu: torch.device | None) -> tuple[Any, Any]:
    if gpu is None:
        return array, np
    import torch

    return torch.from_numpy(array).to(gpu), torch


def _fetched(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def kmeans_threshold(image: np.ndarray, clusters: int) -> float:
    """Halfway between the two darkest centres. They start evenly spread, so that every run agrees."""
    every = max(min(image.shape) // 128, 1)
    values = np.sort(image[::every, ::every], axis=None).astype(float)
    # The brightest hundredth is metal and bone, which would take a cluster for itself.
    values = np.minimum(values, values[int(0.99 * (len(values) - 1))])
    totals, centres = np.r_[0, values.cumsum()], np.linspace(values[0], values[-1], clusters)
    for _ in range(100):
        bounds = np.r_[0, values.searchsorted((centres[:-1] + centres[1:]) / 2), len(values)]
        counts, before = np.diff(bounds), centres
        centres = np.where(counts, np.diff(totals[bounds]) / np.maximum(counts, 1), centres)
        if np.array_equal(centres, before):
            break
    return float(centres[:2].mean())
