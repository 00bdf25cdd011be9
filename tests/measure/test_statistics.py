from functools import partial

import numpy as np
import pytest

from napari_lungnodule.measure.statistics import Bootstrap, paired_test, weighted_mean

PATIENTS = [f"p{number}" for number in range(200)]
VALUES = np.random.default_rng(1).normal(size=200)


def mean_of(values, patients=PATIENTS, **options):
    return Bootstrap(patients, **options).estimate(partial(weighted_mean, values), patients)


def test_the_interval_of_a_mean_agrees_with_its_standard_error():
    estimate = mean_of(VALUES)
    margin = 1.96 * VALUES.std() / np.sqrt(200)
    assert estimate.value == pytest.approx(VALUES.mean())
    assert estimate.interval == pytest.approx((VALUES.mean() - margin, VALUES.mean() + margin), abs=0.02)


def test_more_nodules_of_the_same_patients_do_not_narrow_the_interval():
    assert mean_of(np.tile(VALUES, 10), PATIENTS * 10).interval == pytest.approx(mean_of(VALUES).interval)


def test_the_seed_alone_decides_the_resamples():
    assert mean_of(VALUES[::-1], PATIENTS[::-1]).interval == pytest.approx(mean_of(VALUES).interval)
    assert mean_of(VALUES, seed=1).interval != mean_of(VALUES).interval


def test_one_patient_gives_no_interval_and_missing_values_are_left_out():
    estimate = mean_of([1, np.nan, 2], ["a"] * 3)
    assert (estimate.value, estimate.interval) == (1.5, None)


def test_three_of_three_claims_no_certainty():
    assert mean_of([1, 1, 1], PATIENTS[:3]).interval is None


def test_a_stratum_keeps_its_size():
    drawn = Bootstrap(PATIENTS[:3], PATIENTS).estimate(lambda weights: weights.sum(axis=1), PATIENTS[:3])
    assert set(drawn.resampled) == {3}


def test_pairing_finds_a_gain_far_smaller_than_the_spread():
    noise = np.random.default_rng(2).normal(0, 0.01, 200)
    gain, p = paired_test(mean_of(VALUES + 0.01 + noise), mean_of(VALUES))
    assert gain.interval == pytest.approx((0.01, 0.01), abs=0.002)
    assert p < 0.01
    assert paired_test(mean_of(VALUES + noise - noise.mean()), mean_of(VALUES))[1] > 0.8
    assert paired_test(mean_of(VALUES), mean_of(VALUES))[1] == 1


def test_three_patients_cannot_show_a_difference():
    assert paired_test(mean_of([2, 3, 4], PATIENTS[:3]), mean_of([1, 2, 3], PATIENTS[:3]))[1] == 0.25
