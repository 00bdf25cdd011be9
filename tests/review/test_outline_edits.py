import numpy as np
import pytest

from napari_lungnodule.core.findings import Origin
from napari_lungnodule.core.mask import Mask
from napari_lungnodule.review import EditError, Review


def dice(one, other):
    return 2 * one.overlap(other) / (one.count + other.count)


def test_include_adds_a_missed_lobe_in_3d(scene):
    body, lobe = scene.ball((24, 60, 50), 7), scene.ball((24, 60, 65), 5)
    review = Review(scene.findings(body, scan=scene.scan(body | lobe)))
    review.include(1, (24, 60, 66))
    assert dice(review.nodule(1).mask, body | lobe) > 0.98
    assert dice(review.nodule(1).mask - body, lobe - body) > 0.93


def test_include_does_not_flood_the_chest_wall(scene):
    body, wall = scene.ball((24, 60, 60), 6), Mask.of(np.ones((48, 128, 60)), (0, 0, 68))
    review = Review(scene.findings(body, scan=scene.scan(body | wall)))
    review.include(1, (24, 60, 70))
    assert review.nodule_at((24, 60, 70))
    assert review.nodule(1).mask.count < 1.3 * body.count


def test_include_on_plain_lung_adds_little_and_stays_joined(scene):
    body = scene.ball((24, 60, 60), 6)
    review = Review(scene.findings(body))
    review.include(1, (24, 60, 74))
    assert all(review.nodule_at((24, 60, x)) for x in range(60, 75))
    assert review.nodule(1).mask.count < 1.1 * body.count


def test_exclude_takes_off_a_vessel_and_all_beyond_it(scene):
    body, vessel = scene.ball((24, 60, 40), 7), Mask.of(np.ones((2, 4, 70)), (24, 58, 45))
    review = Review(scene.findings(body | vessel))
    review.exclude(1, (24, 60, 58))
    assert dice(review.nodule(1).mask, body) > 0.98


def test_exclude_cuts_a_lobe_at_its_neck(scene):
    body, lobe = scene.ball((24, 60, 50), 8), scene.ball((24, 60, 67), 5)
    review = Review(scene.findings(body | lobe))
    review.exclude(1, (24, 60, 68))
    assert dice(review.nodule(1).mask, body) > 0.97


def test_exclude_at_the_rim_takes_a_small_bite(scene):
    body = scene.ball((24, 60, 50), 8)
    review = Review(scene.findings(body))
    review.exclude(1, (24, 60, 60))
    assert not review.nodule_at((24, 60, 60))
    assert 0.85 * body.count < review.nodule(1).mask.count


@pytest.mark.parametrize(
    ("edit", "click", "cause"),
    [
        ("include", (24, 60, 60), "already inside"),
        ("include", (24, 5, 5), "within 15 mm"),
        ("exclude", (24, 60, 80), "already outside"),
        ("exclude", (24, 60, 60), "middle"),
    ],
)
def test_a_senseless_click_says_why_and_changes_nothing(scene, edit, click, cause):
    review = Review(scene.findings(scene.ball((24, 60, 60), 6)))
    with pytest.raises(EditError, match=cause):
        getattr(review, edit)(1, click)
    assert review.undo_name is None


def test_edits_work_in_the_corner_of_a_scan(scene):
    review = Review(scene.findings(scene.ball((0, 0, 0), 5), scan=scene.scan(scene.ball((0, 0, 0), 8))))
    review.grow(1)
    review.include(1, (0, 0, 10))
    assert review.nodule(1).mask.box.start == (0, 0, 0)
    assert review.nodule_at((0, 0, 10))


def test_grow_and_shrink_move_one_pixel_and_spare_neighbours(scene):
    one, other = scene.ball((24, 60, 50), 5), Mask.of(np.ones((3, 5, 5)), (23, 58, 58))
    review = Review(scene.findings(one, other))
    review.grow(1)
    assert review.nodule(1).mask.box.shape[:2] == (one.box.shape[0], one.box.shape[1] + 2)
    assert review.nodule(1).mask.overlap(other) == 0
    review.shrink(2)
    assert review.nodule(2).mask.box.shape == (3, 3, 3)
    review.shrink(2)
    with pytest.raises(EditError, match="too small"):
        review.shrink(2)


def test_split_cuts_at_the_neck_and_merge_joins_again(scene):
    large, small = scene.ball((24, 60, 50), 8), scene.ball((24, 60, 67), 5)
    review = Review(scene.findings(large | small))
    review.split(1)
    assert dice(review.nodule(1).mask, large) > 0.97
    assert dice(review.nodule(2).mask, small) > 0.9
    assert review.nodule(2).origin is Origin.HAND
    review.set_note(2, "satellite")
    review.merge([1])
    (whole,) = review.findings.nodules
    assert (whole.mask, whole.note) == (large | small, "satellite")


def test_a_round_nodule_has_no_neck(scene):
    with pytest.raises(EditError, match="no neck"):
        Review(scene.findings(scene.ball((24, 60, 50), 8))).split(1)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_fill_between_slices_in_every_plane(scene, axis):
    ball = scene.ball((24, 60, 60), 9)
    sparse = ball.array.copy()
    planes = np.moveaxis(sparse, axis, 0)
    planes[[index for index in range(1, len(planes) - 1) if index % 3]] = False
    review = Review(scene.findings(Mask.of(sparse, ball.box.start)))
    review.fill_between(1, axis)
    assert dice(review.nodule(1).mask, ball) > 0.9
