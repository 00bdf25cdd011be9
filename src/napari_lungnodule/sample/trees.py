"""The phantom's arteries, veins and airways: trees that halve a lung again and again until they fill it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .canvas import Canvas
from .chest import lung_distance

_BLOOD, _WALL, _AIR = 35, -60, -1000
_ROOT_MM = 5.5
_TAPER = 2.7
"""A parent's radius to this power is the sum of its children's."""
_AIRWAY_LEVELS = 6
_CARINA = np.array([92.0, 8, 0])


@dataclass(frozen=True)
class _Level:
    """The branches of one generation: a curve through three places each, and the radius at each of those."""

    places: np.ndarray
    radii: np.ndarray


def draw_trees(canvas: Canvas, random: np.random.Generator, generations: int) -> None:
    bronchi = [_Level(np.array([[(-10, -6, 0), (45, 0, 0), _CARINA]]), np.array([[8.5, 8.5, 8]]))]
    for side in (-1, 1):
        arteries = _grow(np.array([116.0, -2, side * 18 + 3]), _fill_lung(side, 2**generations, random), random)
        veins = _grow(np.array([146.0, 6, side * 18 + 3]), _fill_lung(side, 2**generations, random), random)
        for root in (arteries[0], veins[0]):
            canvas.draw_tube(root.places[0, 0] * (1, 1, 0) + (4, -10, 0), root.places[0, 0], (8, _ROOT_MM), _BLOOD)
        for level in arteries + veins:
            _draw_vessels(canvas, level)
        # Each bronchus runs beside its artery.
        beside = [
            _Level(level.places + level.radii[..., None] * (0.6, 1.75, 0), level.radii * 0.72)
            for level in arteries[:_AIRWAY_LEVELS]
        ]
        end = beside[0].places[0, 0]
        bronchi += [_Level(np.array([[_CARINA, (_CARINA + end) / 2, end]]), np.array([[7, 6, 5]])), *beside]
    for level in bronchi:
        _draw_tubes(canvas, level.places, level.radii * 1.05 + 0.6, _WALL)
    for level in bronchi:
        _draw_tubes(canvas, level.places, level.radii, _AIR)


def _fill_lung(side: int, count: int, random: np.random.Generator) -> np.ndarray:
    places = random.uniform((8, -80, 0), (270, 90, 130), (count * 6, 3)) * (1, 1, side)
    return places[lung_distance(*places.T) < -2][:count]


def _grow(root: np.ndarray, targets: np.ndarray, random: np.random.Generator) -> list[_Level]:
    """Each branch runs part of the way to the middle of the places that it feeds, and then shares them out."""
    groups, starts, radii = targets[None], root[None], np.array([_ROOT_MM])
    levels: list[_Level] = []
    while True:
        is_last = groups.shape[1] == 1
        # Early forks make the branches fan out from the hilum, rather than turn at right angles.
        reach = np.interp(len(levels), (0, 3, 7), (0.16, 0.24, 0.42))
        step = (groups.mean(axis=1) - starts) * (1 if is_last else random.uniform(0.8, 1.2, (len(starts), 1)) * reach)
        if 2 <= len(levels) <= _AIRWAY_LEVELS:  # Go round the heart.
            step[:, 2] += np.sign(root[2]) * np.maximum(lung_distance(*(starts + step).T) + 2 * radii, 0)
        bend = random.normal(0, 0.045, step.shape) * np.linalg.norm(step, axis=1, keepdims=True)
        taper = np.array([1.08, 0.98, 0.8 if is_last else 0.92])
        levels.append(_Level(np.stack([starts, starts + step / 2 + bend, starts + step], 1), radii[:, None] * taper))
        if is_last:
            return levels
        groups, starts = _halve(groups, step, random), np.repeat(starts + step, 2, axis=0)
        share = random.uniform(0.35, 0.65, len(radii))
        radii = (radii[:, None] * np.c_[share, 1 - share] ** (1 / _TAPER)).ravel()


def _halve(groups: np.ndarray, heading: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Cut each group of places across its widest spread, favouring cuts that make the branch fork sideways."""
    centred = groups - groups.mean(axis=1, keepdims=True)
    heading = heading / np.linalg.norm(heading, axis=1, keepdims=True)
    centred -= 0.5 * (centred @ heading[..., None]) * heading[:, None]
    widest = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)[1][..., -1:]
    widest = widest + random.normal(0, 0.25, widest.shape)
    return np.take_along_axis(groups, (centred @ widest).argsort(axis=1), 1).reshape(2 * len(groups), -1, 3)


def _draw_vessels(canvas: Canvas, level: _Level) -> None:
    is_wide = level.radii[:, 1] > 1.35 * canvas.spacing[1]
    _draw_tubes(canvas, level.places[is_wide], level.radii[is_wide], _BLOOD)
    places, radii = level.places[~is_wide], level.radii[~is_wide]
    if not len(places):
        return
    lengths = np.linalg.norm(places[:, 2] - places[:, 0], axis=1)
    counts = np.ceil(lengths / canvas.spacing[1]).astype(int)
    branch = np.repeat(np.arange(len(places)), counts)
    along = (np.arange(len(branch)) - (counts.cumsum() - counts)[branch] + 0.5) / counts[branch]
    # The parabola through a branch's three places.
    weights = np.c_[(1 - along) * (1 - 2 * along), 4 * along * (1 - along), along * (2 * along - 1)]
    mm3 = np.pi * (weights * radii[branch]).sum(axis=1) ** 2 * (lengths / counts)[branch]
    canvas.deposit(np.einsum("ij,ijk->ik", weights, places[branch]), mm3 * 0.8, _BLOOD)


def _draw_tubes(canvas: Canvas, places: np.ndarray, radii: np.ndarray, hu: float) -> None:
    for curve, widths in zip(places, radii, strict=True):
        for (start, end), ends in zip(pairwise(curve), pairwise(widths), strict=True):
            canvas.draw_tube(start, end, ends, hu)
