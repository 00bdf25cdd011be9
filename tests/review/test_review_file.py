import json
import shutil
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_lungnodule import LungNoduleError, read_findings, read_scan, write
from napari_lungnodule.core.findings import Findings, Mark, NoduleType, Reading, State
from napari_lungnodule.io.review_file import read_review, review_scan, write_review
from napari_lungnodule.review import Review
from napari_lungnodule.review.autosave import unsaved
from napari_lungnodule.review.case import Case


@pytest.fixture
def work(scene):
    """Findings in which every field is in use."""
    balls = [scene.ball(center, 5) for center in [(10, 30, 30), (24, 90, 90), (38, 30, 90)]]
    lungs = np.zeros(scene.grid.shape, np.uint8)
    lungs[2:40, 10:100, 5:60], lungs[5:44, 10:100, 70:120] = 1, 2
    found = scene.findings(*balls, lungs=lungs, models={"segmenter": "unet"}, notices=("Resampled.",))
    first = replace(
        found.nodules[0],
        malignancy=np.float32(0.25),
        ratings={"texture": 4.5},
        readings=(Reading(2, balls[0], {"margin": 3}, "Nodule 001"),),
    )
    review = Review(replace(found, nodules=(first, *found.nodules[1:]), marks=(Mark("non-nodule", (1.5, 2, 3), 1),)))
    review.grow(1)
    review.set_ratings(1, {"spiculation": 4})
    review.set_type(1, NoduleType.PART_SOLID)
    review.set_note(1, '=1+1 <b>"größer"</b>\n肺')
    review.set_state([3], State.REJECTED)
    review.delete([2])
    review.paint_lungs(balls[0].box, np.full(balls[0].box.shape, 2))
    return review.findings


def plain(item):
    if isinstance(item, np.ndarray):
        return item.tobytes()
    if isinstance(item, tuple):
        return [plain(each) for each in item]
    is_ours = type(item).__name__ in ("Findings", "Nodule", "Reading")
    return {field.name: plain(getattr(item, field.name)) for field in fields(item)} if is_ours else item


def test_a_review_reopens_whole(work, tmp_path):
    write(work, path := tmp_path / "a.lungreview")
    assert plain(read_findings(path, work.scan)) == plain(work)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    assert plain(read_review(path, work.scan)) == plain(work)


def test_empty_findings_reopen(scene, tmp_path):
    write_review(empty := Findings(scene.scan()), tmp_path / "a.lungreview")
    assert plain(read_review(tmp_path / "a.lungreview", empty.scan)) == plain(empty)


def test_another_patient_on_the_same_grid_is_refused(work, scene, tmp_path):
    write_review(work, tmp_path / "a.lungreview")
    with pytest.raises(LungNoduleError, match=r"a\.lungreview is a review of another scan"):
        read_review(tmp_path / "a.lungreview", scene.scan(seed=1))


def test_a_review_finds_its_scan_after_both_have_moved(chest, tmp_path):
    write(chest, tmp_path / "here" / "scans" / "ct.nii")
    write_review(Findings(read_scan(tmp_path / "here" / "scans" / "ct.nii")), tmp_path / "here" / "a.lungreview")
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    assert np.array_equal(review_scan(moved / "a.lungreview").array, chest.array)
    shutil.rmtree(moved / "scans")
    with pytest.raises(LungNoduleError, match="Open that scan first"):
        review_scan(moved / "a.lungreview")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda review: review.update(version=2), "newer"),
        (lambda review: review.pop("format"), "not a review"),
        (lambda review: review["nodules"][0].update(own_ratings={"margin": 9}), "nodules.0.own_ratings"),
        (lambda review: review["nodules"][0].update(label=3), "shares its label"),
        (lambda review: review["nodules"][0]["mask"].update(stop=[10**6] * 3), "do not fit"),
        (lambda review: review["nodules"][0]["mask"].update(bits=review["lungs"]["1"]["bits"]), "damaged"),
    ],
)
def test_a_damaged_review_names_the_cause(work, tmp_path, spoil, cause):
    write_review(work, path := tmp_path / "a.lungreview")
    spoil(review := json.loads(path.read_text()))
    path.write_text(json.dumps(review))
    with pytest.raises(LungNoduleError, match=rf"a\.lungreview.*{cause}"):
        read_review(path, work.scan)


def test_no_damage_gets_past_as_anything_but_a_message(work, tmp_path):
    write_review(work, path := tmp_path / "a.lungreview")
    whole = path.read_bytes()

    @given(st.integers(0, len(whole)), st.integers(0, 9), st.sampled_from([b"", b"-", b"9" * 30, b"null", b"\xff"]))
    def check(start, length, instead):
        path.write_bytes(whole[:start] + instead + whole[start + length :])
        try:
            assert all(nodule.mask for nodule in read_review(path, work.scan).nodules)
        except LungNoduleError as error:
            assert "a.lungreview" in str(error)

    check()


def test_only_unsaved_hand_work_is_kept(scene, tmp_path):
    found = scene.findings(scene.ball((24, 60, 60), 5))
    case = Case(found.scan)

    def kept():
        assert case.autosave.flush()
        return len(unsaved(found.scan))

    case.take_results("default", found)
    assert kept() == 0
    case.review.grow(1)
    assert (kept(), unsaved(scene.scan(seed=1))) == (1, [])
    earlier = case.snapshot()
    case.review.grow(1)
    case.saved(earlier, tmp_path / "a.lungreview")
    assert kept() == 1
    case.saved(case.snapshot(), tmp_path / "a.lungreview")
    assert kept() == 0


def test_undo_stops_at_an_opened_review_which_saving_would_else_replace(work, tmp_path):
    write_review(work, path := tmp_path / "a.lungreview")
    case = Case(work.scan)
    case.load(work, path)
    case.review.shrink(1)
    for _ in range(3):
        case.review.undo()
    assert (case.path, plain(case.snapshot().findings)) == (path, plain(work))


def test_edits_survive_a_kill(work, tmp_path):
    np.save(tmp_path / "hu.npy", work.scan.array)
    write_review(work, tmp_path / "a.lungreview")
    script = """
import sys, time, numpy as np
from napari_lungnodule.core.geometry import Geometry
from napari_lungnodule.core.volume import Source, Volume
from napari_lungnodule.io.review_file import read_review
from napari_lungnodule.review.autosave import unsaved
from napari_lungnodule.review.case import Case
hu = np.load("hu.npy")
grid = Geometry.from_axes(hu.shape, (1.5, 0.7, 0.7))
case = Case(Volume(hu, grid, Source(grid)))
case.take_results("default", read_review("a.lungreview", case.scan))
case.review.set_note(1, "before the crash")
while not any(b"before the crash" in path.read_bytes() for path in unsaved()):
    time.sleep(0.02)
print("edited", flush=True)
while True:
    case.review.set_note(1, f"before the crash {time.time()}")
    case.autosave.flush()
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"edited"
        finally:
            process.kill()
    (path,) = unsaved(work.scan)
    assert read_review(path, work.scan).nodules[0].note.startswith("before the crash")
