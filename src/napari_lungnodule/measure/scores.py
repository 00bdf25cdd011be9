"""Scores of outlines and of classifiers, by their standard definitions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.mask import Mask
from .statistics import ratio, running_totals


class Overlap(NamedTuple):
    dsc: float
    iou: float
    sensitivity: float
    ppv: float

    @classmethod
    def of_counts(cls, shared: int, found: int, true: int) -> Overlap:
        """With nothing shared every score is 0, so a missed nodule scores 0."""
        if not shared:
            return cls(0.0, 0.0, 0.0, 0.0)
        return cls(2 * shared / (found + true), shared / (found + true - shared), shared / true, shared / found)


def overlap(found: Mask, truth: Mask) -> Overlap:
    return Overlap.of_counts(found.overlap(truth), found.count, truth.count)


def slice_overlaps(found: Mask, truth: Mask) -> list[Overlap]:
    """The overlap in each axial slice that holds some of `truth`."""
    box = found.box | truth.box
    ours, theirs = found.within(box), truth.within(box)
    counts = np.count_nonzero([ours & theirs, ours, theirs], axis=(2, 3)).T
    return [Overlap.of_counts(*each) for each in counts.tolist() if each[2]]


def hd95(found: Mask, truth: Mask, spacing: np.ndarray) -> float:
    """The larger of the two directed 95th percentiles of the distance between surface voxels, in mm."""
    from scipy.spatial import KDTree

    if not found or not truth:
        return np.nan
    ours, theirs = _surface(found) * spacing, _surface(truth) * spacing
    return float(max(np.percentile(KDTree(to).query(start)[0], 95) for start, to in [(ours, theirs), (theirs, ours)]))


def _surface(mask: Mask) -> np.ndarray:
    from scipy.ndimage import binary_erosion

    return np.argwhere(mask.array & ~binary_erosion(mask.array)) + mask.box.start


def volume_error(found: Mask, truth: Mask) -> float:
    """Signed, as a fraction of the true volume."""
    return found.count / truth.count - 1


class Confusion(NamedTuple):
    """The weighted counts of a yes-or-no decision. A score with nothing to divide by is NaN."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    tn: np.ndarray

    @classmethod
    def of(cls, positive: ArrayLike, called: ArrayLike, weights: np.ndarray | None = None) -> Confusion:
        truth, call = np.asarray(positive, bool), np.asarray(called, bool)
        counted = _or_ones(weights, truth)
        return cls(*(counted @ cell for cell in [truth & call, ~truth & call, truth & ~call, ~truth & ~call]))

    @property
    def accuracy(self) -> np.ndarray:
        return ratio(self.tp + self.tn, sum(self))

    @property
    def precision(self) -> np.ndarray:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> np.ndarray:
        return ratio(self.tn, self.tn + self.fp)

    @property
    def f1(self) -> np.ndarray:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)


def roc(positive: ArrayLike, scores: ArrayLike, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The false and the true positive rate at every threshold."""
    truth = np.asarray(positive, bool)
    counted = _or_ones(weights, truth)
    _, false, true = running_totals(np.asarray(scores, float), counted * ~truth, counted * truth)
    return ratio(false, false[..., -1:]), ratio(true, true[..., -1:])


def auc(positive: ArrayLike, scores: ArrayLike, weights: np.ndarray | None = None) -> np.ndarray:
    """The area under the ROC curve; ties count half. NaN unless both classes are present."""
    false, true = roc(positive, scores, weights)
    return np.where(np.isnan(false + true)[..., 0], np.nan, np.trapezoid(true, false))


class Reliability(NamedTuple):
    """A reliability curve: per bin of equal width, the mean prediction, the share of positives and the count."""

    predicted: np.ndarray
    observed: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(
        cls, positive: ArrayLike, probabilities: ArrayLike, weights: np.ndarray | None = None, bins: int = 10
    ) -> Reliability:
        truth, chance = np.asarray(positive, float), np.asarray(probabilities, float)
        counted = _or_ones(weights, truth)
        member = np.eye(bins)[np.clip(chance * bins, 0, bins - 1).astype(int)]
        count = counted @ member
        return cls(ratio((counted * chance) @ member, count), ratio((counted * truth) @ member, count), count)

    @property
    def error(self) -> np.ndarray:
        """The expected calibration error."""
        return ratio(np.nansum(self.sizes * abs(self.predicted - self.observed), axis=-1), self.sizes.sum(axis=-1))


def _or_ones(weights: np.ndarray | None, items: np.ndarray) -> np.ndarray:
    return np.ones(len(items)) if weights is None else weights
