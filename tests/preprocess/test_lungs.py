import numpy as np
import pytest

import napari_lungnodule as ln
from napari_lungnodule.preprocess.kmeans_lungs import kmeans_lungs
from napari_lungnodule.preprocess.lungs import threshold_lungs
from napari_lungnodule.sample.canvas import Canvas
from napari_lungnodule.sample.chest import lung_distance

both = pytest.mark.parametrize("find", [threshold_lungs, kmeans_lungs])


@pytest.fixture(scope="module")
def true_lungs():
    canvas = Canvas(4, 2)
    z, y, x = canvas.places(canvas.geometry.box)
    return (lung_distance(z, y, x) < 0) * np.where(x < 3, 1, 2)


def worst_dice(found, true):
    return min(2 * np.sum((found == i) & (true == i)) / (np.sum(found == i) + np.sum(true == i)) for i in (1, 2))


@both
def test_lungs_hold_the_nodules_but_no_other_air(find, chest, phantom, true_lungs):
    lungs = find(chest)
    assert lungs.dtype == np.uint8
    assert worst_dice(lungs, true_lungs) > 0.97
    for reading in phantom.readings:
        assert lungs[tuple(np.rint(reading.mask.centroid).astype(int))]
    trachea, bronchus, stomach, above_table = (11, 80, 80), (26, 84, 76), (64, 69, 114), (30, 137, 80)
    for index in (trachea, bronchus, stomach, above_table):
        assert chest.array[index] < -800
        assert not lungs[index]


def test_lungs_that_touch_are_parted(chest, as_scan, true_lungs):
    hu = chest.array.copy()
    hu[15:28, 52:60, 70:92] = -880
    assert worst_dice(threshold_lungs(as_scan(hu)), true_lungs) > 0.96


def test_lungs_that_the_field_of_view_cuts_open(chest, as_scan, true_lungs):
    narrow = np.s_[:, :, 25:135]
    assert worst_dice(threshold_lungs(as_scan(chest.array[narrow])), true_lungs[narrow]) > 0.95


def test_emphysema_is_not_taken_for_gas(chest, as_scan, true_lungs):
    hu = np.where((true_lungs > 0) & (chest.array < -700), -975, chest.array)
    assert worst_dice(threshold_lungs(as_scan(hu)), true_lungs) > 0.96


@pytest.mark.parametrize("gone", [1, 2])
def test_a_single_lung_keeps_its_side(chest, as_scan, true_lungs, gone):
    lungs = threshold_lungs(as_scan(np.where(true_lungs == gone, 30, chest.array)))
    assert set(np.unique(lungs)) == {0, 3 - gone}


def test_a_mass_is_filled_but_not_the_diaphragm(chest, as_scan):
    z, y, x = np.ogrid[:68, :160, :160]
    mass = ((z - 32) * 2) ** 2 + (y - 82) ** 2 + (x - 42) ** 2 < 11**2
    lungs = threshold_lungs(as_scan(np.where(mass, 30, chest.array)))
    assert (lungs[mass] == 1).all()
    assert not lungs[53, 73, 51]


def test_a_vessel_that_enters_beside_a_bronchus_is_left_out_but_a_nodule_on_the_pleura_is_not(chest, as_scan):
    z, y, x = np.ogrid[:68, :160, :160]
    before = threshold_lungs(chest) == 1
    outer, inner = np.flatnonzero(before[26, 84])[[0, -1]]
    vessel = ((z - 26) ** 2 * 4 + (y - 84) ** 2 < 3**2) & (x > inner - 8) & (x < inner + 6)
    nodule = (z - 26) ** 2 * 4 + (y - 84) ** 2 + (x - outer - 2) ** 2 < 3**2
    lungs = threshold_lungs(as_scan(np.where(vessel | nodule, 30, chest.array)))
    assert lungs[vessel & before].mean() < 0.3
    assert lungs[nodule & before].mean() > 0.8


@both
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 3), (20, 60, 60)])
@pytest.mark.parametrize("hu", [-1000, 0])
def test_no_lungs_give_zeros(find, as_scan, shape, hu):
    assert np.array_equal(find(as_scan(np.full(shape, hu, np.int16), (1, 0.6, 0.6))), np.zeros(shape))


def test_a_grid_that_blocks_do_not_divide(chest, as_scan, true_lungs):
    fine, true = (array.repeat(2, 1).repeat(2, 2)[:40, :-1, :-1] for array in (chest.array, true_lungs))
    assert worst_dice(threshold_lungs(as_scan(fine, (4, 1, 1))), true) > 0.97


@both
def test_against_clinicians_masks(find, real_data):
    folder = real_data / "reference" / "lungs"
    scan = ln.read_scan(folder / "LUNG1-001_ct.nii")
    true, tumour = (ln.read_findings(folder / f"LUNG1-001_{name}.nii.gz", scan).labels() for name in ("lungs", "gtv"))
    assert worst_dice(find(scan)[tumour == 0], true[tumour == 0]) >= 0.95
