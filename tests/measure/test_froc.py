import numpy as np
import pandas as pd
import pytest

from napari_lungnodule.measure.froc import CPM_RATES, MISSED, Froc, tally


def test_the_reference_submission_gets_its_published_counts(real_data):
    folder = real_data / "reference" / "luna16"
    tables = [
        {uid: rows.iloc[:, 1:].to_numpy() for uid, rows in pd.read_csv(folder / name).groupby("seriesuid")}
        for name in ["deeplung_submission.csv", "annotations.csv", "annotations_excluded.csv"]
    ]
    scans = (folder / "seriesuids.csv").read_text().split()
    tallies = [tally(*(table.get(uid, ()) for table in tables)) for uid in scans]
    hits = np.concatenate([each.hits for each in tallies])
    false = np.concatenate([each.false_marks[:, 3] for each in tallies])

    assert (np.count_nonzero(hits != MISSED), len(hits), len(false)) == (1109, 1186, 2648)
    assert sum(each.on_excluded for each in tallies) == 1882
    assert sum(each.doubles for each in tallies) == 47
    ranked = np.append(np.sort(false)[::-1], np.zeros(8 * len(scans)))
    by_counting = np.mean([np.mean(hits > ranked[int(rate * len(scans))]) for rate in CPM_RATES])
    assert Froc.of(hits, false, len(scans)).cpm == pytest.approx(by_counting, abs=1e-3)


def test_a_mark_hits_only_inside_the_radius():
    result = tally([(2.99, 0, 0, 0.4), (0, 0, 0, 0.7), (103, 0, 0, 0.9)], [(0, 0, 0, 6), (100, 0, 0, 6)])
    assert result.hits.tolist() == [0.7, MISSED]
    assert result.false_marks.tolist() == [[103, 0, 0, 0.9]]
    assert result.doubles == 1


def test_an_excluded_finding_without_a_size_reaches_five_millimetres():
    result = tally([(4.9, 0, 0, 0.5), (5.1, 0, 0, 0.6)], [], [(0, 0, 0, -1)])
    assert (result.on_excluded, result.false_marks[:, 3].tolist()) == (1, [0.6])


def test_only_the_hundred_surest_marks_count():
    marks = [(10 * i, 0, 0, (i + 1) / 200) for i in range(101)]
    result = tally(marks, [(0, 0, 0, 4)])
    assert (result.hits.tolist(), len(result.false_marks)) == ([MISSED], 100)


def test_sensitivity_is_read_at_each_rate_and_stays_level_after_the_last_mark():
    curve = Froc.of([0.95, 0.8, 0.5, MISSED], [0.9, 0.6], scans=4)
    assert curve.sensitivity_at(CPM_RATES).tolist() == [0.25, 0.5, 0.75, 0.75, 0.75, 0.75, 0.75]
    assert curve.cpm == pytest.approx(4.5 / 7)


def test_weights_score_as_repeated_items():
    weighted = Froc.of([0.95, 0.5], [0.9, 0.6], np.array([3]), np.array([[1.0, 3]]), np.array([[2.0, 0]]))
    assert weighted.cpm == pytest.approx([Froc.of([0.95, 0.5, 0.5, 0.5], [0.9, 0.9], 3).cpm])


def test_no_marks_score_zero_and_no_nodules_or_scans_score_nothing():
    assert Froc.of([MISSED], [], 1).cpm == 0
    assert Froc.of([0.2], [], 1).cpm == 1
    assert np.isnan([Froc.of([], [0.3], 1).cpm, Froc.of([], [], 1).cpm, Froc.of([0.5], [], 0).cpm]).all()
