import numpy as np
import pytest

from napari_lungnodule.measure.average_precision import FALSE, IGNORED, average_precision, box_iou, match_boxes

TRUE_BOX = (0, 0, 10, 10)


def test_box_iou():
    assert box_iou([TRUE_BOX], [(0, 0, 10, 5), (20, 20, 30, 30), (5, 5, 15, 15)])[0] == pytest.approx([0.5, 0, 1 / 7])


def test_the_surest_box_takes_the_truth_where_it_overlaps_enough():
    exact, loose = match_boxes([TRUE_BOX, (0, 0, 10, 6)], [0.5, 0.9], [TRUE_BOX])
    assert loose.tolist() == [0] * 3 + [FALSE] * 7
    assert exact.tolist() == [FALSE] * 3 + [0] * 7


def test_boxes_on_an_ignored_finding_count_neither_way():
    matches = match_boxes([TRUE_BOX, (30, 30, 40, 40)], [0.9, 0.8], [], ignored=[TRUE_BOX])
    assert matches[:, 0].tolist() == [IGNORED, FALSE]
    assert average_precision([0.9, 0.8], np.array([IGNORED, 0]), 1) == 1


def test_average_precision_over_101_recalls():
    # Precision is 1 up to recall 0.25, then 3/4 up to 0.75; the fourth true box is never found.
    score = average_precision([0.9, 0.8, 0.7, 0.6], np.array([0, FALSE, 0, 0]), 4)
    assert score == pytest.approx((26 * 1 + 50 * 0.75) / 101)


def test_weights_score_as_repeated_boxes():
    weighted = average_precision([0.9, 0.8], np.array([FALSE, 0]), np.array([2, 0]), np.array([[3.0, 1], [1, 0]]))
    assert weighted == pytest.approx([51 * 0.25 / 101, np.nan], nan_ok=True)


def test_no_boxes_score_zero():
    assert match_boxes([], [], [TRUE_BOX]).shape == (0, 10)
    assert average_precision([], np.empty(0, int), 3) == 0
