"""For any geometry, a marked point keeps its place in the patient through reading and every writer."""

import re

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import napari_lungnodule as ln
from napari_lungnodule.core.formats import IMAGE_SUFFIXES

from .scans import (
    MARK_HU,
    chest,
    findings,
    outline,
    pixel_position,
    ring,
    roi,
    save,
    save_image,
    save_xml,
    slices,
    stored,
)

voxels = st.tuples(st.integers(0, 9), st.integers(2, 19), st.integers(2, 22))
spacings = st.tuples(*[st.floats(0.5, 3)] * 3)
origins = st.tuples(*[st.floats(-500, 500)] * 3)


@st.composite
def directions(draw):
    """Any flips and axis order, square or oblique."""
    square = np.eye(3)[:, draw(st.permutations(range(3)))] * draw(st.tuples(*[st.sampled_from([1, -1])] * 3))
    angles = draw(st.just((0, 0, 0)) | st.tuples(*[st.floats(-40, 40)] * 3))
    return Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ square


def marked(voxel):
    values = chest()
    values[voxel] = MARK_HU
    return values


def brightest_point(path):
    image = sitk.ReadImage(path)
    values = sitk.GetArrayFromImage(image)
    return image.TransformIndexToPhysicalPoint([int(i) for i in np.unravel_index(values.argmax(), values.shape)[::-1]])


def assert_keeps_its_place(scan, point, folder, tolerance=2e-3):
    found = findings(scan, scan.array == scan.array.max())
    np.testing.assert_allclose(found.nodules[0].center, point, atol=tolerance)
    for suffix in IMAGE_SUFFIXES:
        for name, item in (("ct", scan), ("mask", found)):
            ln.write(item, folder / f"out-{name}{suffix}")
            np.testing.assert_allclose(brightest_point(folder / f"out-{name}{suffix}"), point, atol=tolerance)
        assert ln.read_findings(folder / f"out-mask{suffix}", scan).nodules[0].mask == found.nodules[0].mask
    ln.write(found, f"{folder}/crops/")
    for name in ("ct", "mask"):
        np.testing.assert_allclose(
            brightest_point(folder / "crops" / f"nodule-001-{name}.nii.gz"), point, atol=tolerance
        )
    if scan.source.is_dicom:
        ln.write(found, folder / "seg.dcm")
        volume = highdicom.seg.segread(folder / "seg.dcm").get_volume(combine_segments=True)
        np.testing.assert_allclose(volume.map_indices_to_reference(np.argwhere(volume.array))[0], point, atol=tolerance)
        assert ln.read_findings(folder / "seg.dcm", scan).nodules[0].mask == found.nodules[0].mask


@settings(max_examples=15)
@given(directions(), spacings, origins, voxels)
def test_dicom_in_any_orientation(tmp_path_factory, direction, spacing, origin, voxel):
    folder = tmp_path_factory.mktemp("dicom")
    items = slices(marked(voxel), np.arange(10) * spacing[0], direction.T[:2].ravel(), spacing[1:], origin)
    scan = ln.read_scan(save(items, folder / "source"))
    assert not scan.notices and scan.geometry.reorientation().flipped == ()
    np.testing.assert_array_equal(stored(scan), marked(voxel))
    assert_keeps_its_place(scan, pixel_position(items[voxel[0]], *voxel[1:]), folder)


@settings(max_examples=15)
@given(directions(), spacings, origins, voxels, st.sampled_from(IMAGE_SUFFIXES))
def test_image_files_in_any_orientation(tmp_path_factory, direction, spacing, origin, voxel, suffix):
    folder = tmp_path_factory.mktemp("image")
    path = save_image(folder / f"source{suffix}", marked(voxel), spacing, origin, direction)
    assert_keeps_its_place(ln.read_scan(path), brightest_point(path), folder)
    source, mask = sitk.ReadImage(path), sitk.ReadImage(folder / "out-mask.nii.gz")
    for getter in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(mask, getter)(), getattr(source, getter)(), atol=1e-4)


@settings(max_examples=10)
@given(
    st.sampled_from([(1.25, 2.5), (2.5, 7.5), (2, 3), (2.5, 3), (1, 1.25), (0.625, 1.25)]), st.integers(1, 510), voxels
)
def test_mixed_gaps_keep_every_acquired_slice(tmp_path_factory, gaps, pattern, voxel):
    folder = tmp_path_factory.mktemp("gaps")
    heights = np.cumsum([0] + [gaps[pattern >> bit & 1] for bit in range(9)])
    items = slices(marked(voxel), heights)
    scan = ln.read_scan(save(items, folder / "source"))
    assert "10 of its 10 slices lie on that grid" in scan.notices[0]
    np.testing.assert_array_equal(stored(scan)[np.rint(heights / scan.geometry.spacing[0]).astype(int)], marked(voxel))
    assert_keeps_its_place(scan, pixel_position(items[voxel[0]], *voxel[1:]), folder)


@settings(max_examples=10)
@given(st.floats(3, 30), st.sampled_from([1, -1]), voxels, st.booleans())
def test_tilt_moves_image_and_truth_together(tmp_path_factory, degrees, side, voxel, with_gap):
    folder, angle = tmp_path_factory.mktemp("tilt"), np.radians(degrees * side)
    heights = (np.arange(10) + with_gap * (np.arange(10) > 4)) * 2.5
    items = slices(marked(voxel), heights, (1, 0, 0, 0, np.cos(angle), np.sin(angle)), GantryDetectorTilt=1)
    scan = ln.read_scan(save(items, folder / "source"))
    assert float(re.search(r"by (.+)°", scan.notices[0])[1]) == pytest.approx(degrees, abs=0.2)
    index, row, column = voxel
    point = pixel_position(items[index], row, column)
    xml = save_xml(
        folder / "a.xml", items, outline([roi(items[index], ring(row - 1, column - 1, row + 1, column + 1))])
    )
    drawn = scan.geometry.to_patient(ln.read_truth(xml, scan).nodules[0].mask.indices())
    assert np.linalg.norm(drawn - point, axis=1).min() <= 0.45
    scan.array[np.unravel_index(scan.array.argmax(), scan.array.shape)] += 1
    assert_keeps_its_place(scan, point, folder, tolerance=0.45)


def test_gaps_that_no_grid_holds_are_interpolated_in_place(tmp_path):
    heights = np.array([0, 1.3, 3.8, 6.3, 8.8, 11.3, 13.8, 16.3, 18.8, 20.57])
    ramp = np.broadcast_to((heights * 40 - 900)[:, None, None], (10, 22, 25))
    scan = ln.read_scan(save(slices(ramp, heights), tmp_path))
    assert "8 of its 10 slices" in scan.notices[0]
    at = scan.geometry.to_patient([(k, 0, 0) for k in range(len(scan.array))])[:, 2] + 100
    assert at.min() <= 0 and at.max() >= heights[-1]
    np.testing.assert_allclose(scan.array[:, 5, 5], at.clip(0, heights[-1]) * 40 - 900, atol=1)


@pytest.mark.parametrize("gap", [0.625, 1.25])
def test_rounded_positions_are_not_resampled(tmp_path, gap):
    scan = ln.read_scan(save(slices(heights=np.round(np.arange(10) * gap + 0.04, 1)), tmp_path))
    assert not scan.notices and np.array_equal(stored(scan), chest())
