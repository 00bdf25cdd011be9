import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from napari_lungnodule.core.mask import Mask
from napari_lungnodule.measure.scores import Confusion, Reliability, auc, hd95, overlap, slice_overlaps, volume_error

NOTHING = Mask.of(np.zeros((1, 1, 1)))


def block(shape, start=0):
    return Mask.of(np.ones(shape), start)


def test_overlap_of_two_blocks():
    found, truth = block((2, 4, 4), (1, 0, 0)), block((2, 4, 2))
    assert overlap(found, truth) == pytest.approx((16 / 48, 8 / 40, 8 / 16, 8 / 32))
    assert volume_error(found, truth) == 1


def test_slices_count_only_where_the_truth_is():
    missed, shared = slice_overlaps(block((2, 4, 4), (1, 0, 0)), block((2, 4, 2)))
    assert missed == (0, 0, 0, 0)
    assert shared == pytest.approx((2 / 3, 0.5, 1, 0.5))


def test_a_missed_nodule_scores_zero_and_has_no_distance():
    truth = block((2, 3, 3), 5)
    assert overlap(NOTHING, truth) == (0, 0, 0, 0)
    assert [each.dsc for each in slice_overlaps(NOTHING, truth)] == [0, 0]
    assert np.isnan(hd95(NOTHING, truth, np.ones(3)))


def test_hd95_is_in_millimetres_symmetric_and_ignores_one_stray_voxel():
    spacing, cube = np.array([2.5, 0.5, 0.5]), block((8, 8, 8))
    taller = block((10, 8, 8))
    assert hd95(taller, cube, spacing) == hd95(cube, taller, spacing) == 5
    assert hd95(cube | block((1, 1, 1), 40), cube, spacing) == 0


def test_confusion_scores():
    table = Confusion.of([1, 1, 1, 1, 0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1, 0, 0, 0, 0])
    scores = [table.accuracy, table.precision, table.recall, table.specificity, table.f1]
    assert scores == pytest.approx([0.7, 0.6, 0.75, 4 / 6, 2 / 3])
    assert np.isnan(Confusion.of([1, 0], [0, 0]).precision)


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_auc_is_the_mann_whitney_statistic(positives, negatives):
    expected = mannwhitneyu(positives, negatives, method="asymptotic").statistic / len(positives) / len(negatives)
    assert auc([1] * len(positives) + [0] * len(negatives), positives + negatives) == pytest.approx(expected)


def test_auc_needs_both_classes_in_a_resample():
    weights = np.array([[1.0, 2, 1], [1, 0, 1]])
    assert auc([1, 0, 1], [0.9, 0.5, 0.1], weights) == pytest.approx([0.5, np.nan], nan_ok=True)
    assert np.isnan(auc([], []))


def test_reliability_bins_and_error():
    curve = Reliability.of([0, 0, 1, 1, 0], [0.0, 0.2, 1.0, 0.8, 0.9], bins=2)
    assert np.array(curve) == pytest.approx(np.array([[0.1, 0.9], [0, 2 / 3], [2, 3]]))
    assert curve.error == pytest.approx((2 * 0.1 + 3 * (0.9 - 2 / 3)) / 5)
