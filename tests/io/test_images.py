"""NIfTI, MetaImage and NRRD, as other programs write them."""

import gzip
import struct

import numpy as np
import pytest
import SimpleITK as sitk

import napari_lungnodule as ln
from napari_lungnodule.core.errors import ReadError
from napari_lungnodule.core.geometry import Geometry
from napari_lungnodule.io.scan import scan_from_array

from .scans import block, chest, findings, save, save_image, slices, stored

SUFFIXES = [".nii", ".nii.gz", ".mhd", ".mha", ".nrrd", ".nhdr"]


def assert_is_chest(scan):
    np.testing.assert_array_equal(stored(scan), chest())
    np.testing.assert_allclose(scan.source.geometry.to_patient((1, 2, 3)), (-7.9, -18.4, -97.5), atol=1e-4)


def patch(path, offset, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, offset, *values)
    path.write_bytes(data)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_letter_case_and_any_folder_name(tmp_path, suffix, packed):
    save_image(tmp_path / f"ct{suffix}", packed=packed)
    files, folder = list(tmp_path.iterdir()), tmp_path / "肺 ü"
    folder.mkdir()
    for file in files:
        file.rename(folder / file.name.upper())
    for path in (folder / f"ct{suffix}".upper(), folder):
        assert_is_chest(ln.read_scan(path))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_is_refused(tmp_path, suffix, packed):
    path = save_image(tmp_path / f"ct{suffix}", packed=packed)
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    data.write_bytes(data.read_bytes()[:-500])
    with pytest.raises(ReadError, match=data.name):
        ln.read_scan(path)


def test_whole_values_are_int16_and_others_float32(tmp_path):
    assert ln.read_scan(save_image(tmp_path / "a.nii", chest().astype(float))).array.dtype == np.int16
    values = chest() + 0.25
    values[0, 0, :2] = np.nan, -3000
    scan = ln.read_scan(save_image(tmp_path / "b.mha", values))
    assert scan.array.dtype == np.float32 and stored(scan)[0, 0, :3].tolist() == [-1024, -1024, values[0, 0, 2]]


def test_nifti_scaling_units_and_misleading_suffix(tmp_path):
    path = save_image(
        tmp_path / "ct.nii", (chest() + 1024).astype(np.uint16) * 2, (7e-4, 8e-4, 2.5e-3), (-0.01, -0.02, -0.1)
    )
    patch(path, 112, "<2f", 0.5, -1024)
    patch(path, 123, "B", 1)
    assert_is_chest(ln.read_scan(path))
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert_is_chest(ln.read_scan(path))


def test_nifti_forms(tmp_path):
    path = save_image(tmp_path / "ct.nii")
    patch(path, 292, "<f", 55)
    patch(path, 252, "<2h", 1, 2)
    assert_is_chest(scan := ln.read_scan(path))
    assert "differently" in scan.notices[0]
    patch(path, 252, "<2h", 0, 0)
    assert "no orientation" in ln.read_scan(path).notices[0]


def test_slightly_skewed_axes_are_kept_and_their_masks_open_in_itk(tmp_path):
    path = save_image(tmp_path / "ct.nii")
    patch(path, 284, "<2f", 0.002, 0.01)
    patch(path, 252, "<2h", 0, 2)
    scan = ln.read_scan(path)
    np.testing.assert_array_equal(stored(scan), chest())
    np.testing.assert_allclose(scan.source.geometry.to_patient((5, 0, 0)), (-10.05, -20, -87.5), atol=1e-4)
    found = findings(scan, block(scan))
    for suffix in (".nii", ".mha", ".nrrd"):
        ln.write(found, tmp_path / f"mask{suffix}")
        image = sitk.ReadImage(tmp_path / f"mask{suffix}")
        np.testing.assert_allclose(image.TransformIndexToPhysicalPoint((0, 0, 5)), (-10.05, -20, -87.5), atol=0.05)
        assert ln.read_findings(tmp_path / f"mask{suffix}", scan).nodules[0].mask == found.nodules[0].mask


def test_a_skew_of_more_than_a_voxel_is_told(tmp_path):
    path = save_image(tmp_path / "ct.nii")
    patch(path, 284, "<f", 0.06)
    scan = ln.read_scan(path)
    assert "skewed" in scan.notices[0]
    ln.write(scan, tmp_path / "copy.nii")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "copy.nii")), chest())
    assert ln.read_scan(tmp_path / "copy.nii").geometry.matches(scan.geometry, 1e-3)


def test_a_sheared_nifti_is_resampled_and_its_mask_follows(tmp_path):
    paths = save_image(tmp_path / "ct.nii"), save_image(tmp_path / "mask.nii", (chest() > -400).astype(np.uint8))
    for path in paths:
        patch(path, 304, "<f", -0.8)
    scan = ln.read_scan(paths[0])
    assert "tilted" in scan.notices[0]
    assert np.array_equal(ln.read_findings(paths[1], scan).labels() > 0, scan.array > -400)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("ct.mhd", "TransformMatrix", "Other"), ("ct.nhdr", "left-posterior-superior", "scanner-xyz")],
)
def test_a_header_without_an_orientation_gets_a_notice(tmp_path, name, old, new):
    path = save_image(tmp_path / name)
    assert not ln.read_scan(path).notices
    path.write_text(path.read_text().replace(old, new))
    assert_is_chest(scan := ln.read_scan(path))
    assert "no orientation" in scan.notices[0]


def test_nrrd_in_ras_space_with_big_endian_voxels(tmp_path):
    header = (
        "NRRD0005\ntype: short\ndimension: 4\nspace: right-anterior-superior\nsizes: 1 25 22 10\nendian: big\n"
        "space directions: none (-0.7,0,0) (0,-0.8,0) (0,0,2.5)\nencoding: raw\nspace origin: (10,20,-100)\n\n"
    )
    (tmp_path / "ct.nrrd").write_bytes(header.encode() + chest().astype(">i2").tobytes())
    assert_is_chest(ln.read_scan(tmp_path / "ct.nrrd"))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" = ", "\t=").replace("Offset", "Origin").replace("TransformMatrix", "Orientation"),
        lambda text: text.replace("ct.raw", "C:\\old place\\ct.raw"),
        lambda text: "\n".join(reversed(text.splitlines())),
    ],
)
def test_mhd_headers_edited_by_hand(tmp_path, change):
    path = save_image(tmp_path / "ct.mhd")
    path.write_bytes(change(path.read_text()).encode())
    assert_is_chest(ln.read_scan(path))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ct.raw", "gone.raw", r"gone\.raw, which is not in the same folder"),
        ("ct.raw", "../outside.raw", "not in the same folder"),
        (" 2.5", " 2,5", "ElementSpacing"),
        ("ElementSpacing", "Spacing", "no ElementSpacing"),
        ("25 22 10", "20 22 10", "longer than"),
        ("NDims", "Modality = MET_MOD_MR\nNDims", "MR scan"),
    ],
)
def test_bad_mhd_headers_name_their_fault(tmp_path, old, new, cause):
    (tmp_path / "in").mkdir()
    (tmp_path / "outside.raw").write_bytes(chest().tobytes())
    path = save_image(tmp_path / "in" / "ct.mhd")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ReadError, match=cause):
        ln.read_scan(path)


def padded(values):
    return np.where(np.hypot(*np.indices(values.shape[1:]) - 11) > 9, -2000, values).astype(np.int16)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (((chest() + 1000) // 5).astype(np.uint8), r"0\.\.255"),
        ((chest() + 1000) / 1100, "normalised"),
        ((chest() - chest().mean()) / chest().std(), "normalised"),
        (chest() + 1024, "intercept is missing"),
        (padded(np.roll(chest(), 5, axis=1) + 1024), "intercept is missing"),
        (chest() // 2 + 450, "MR or PET"),
        (chest() - 1024 + 50, "applied twice"),
        (chest().clip(-160, 240), "windowed"),
        (np.roll(chest(), 5, axis=1) * 1000.0, "slope"),
        ((chest() > 0).astype(np.uint8), "mask"),
        (chest() * 0, "blank"),
        (chest()[:1], "2D image"),
    ],
)
def test_what_is_not_in_hu_names_the_cause(tmp_path, values, cause):
    with pytest.raises(ReadError, match=rf"ct\.mha .*{cause}"):
        ln.read_scan(save_image(tmp_path / "ct.mha", values))


@pytest.mark.parametrize("factor", [0.001, 0.1, 1000])
def test_spacing_in_the_wrong_unit(tmp_path, factor):
    with pytest.raises(ReadError, match="another unit"):
        ln.read_scan(save_image(tmp_path / "ct.nrrd", spacing=np.multiply((0.7, 0.8, 2.5), factor)))


def test_centimetres_are_told_from_a_fine_crop(tmp_path, lidc_scan):
    values = stored(lidc_scan)
    with pytest.raises(ReadError, match="another unit"):
        ln.read_scan(save_image(tmp_path / "cm.nii", values[::8, ::4, ::4], spacing=(0.328, 0.328, 2)))
    crop = values[70:80, 290:400, 310:420]
    assert np.array_equal(stored(ln.read_scan(save_image(tmp_path / "crop.nii", crop, (0.2, 0.2, 0.2)))), crop)


@pytest.mark.parametrize(("shift", "cause"), [(1024, "intercept is missing"), (-1024, "applied twice")])
def test_a_real_scan_with_a_wrong_intercept(tmp_path, lidc_scan, shift, cause):
    with pytest.raises(ReadError, match=cause):
        ln.read_scan(save_image(tmp_path / "ct.nii", stored(lidc_scan)[::4, ::4, ::4] + np.int16(shift), (3, 3, 10)))


@pytest.mark.parametrize("level", [-1024, -850])
def test_plain_air_or_lung_is_in_hu(tmp_path, level):
    assert (ln.read_scan(save_image(tmp_path / "ct.nii", chest() * 0 + level)).array == level).all()


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "DX"}, "radiograph"),
        ({"Modality": "MR"}, "MR scan"),
        ({"Modality": "PT"}, "PET scan"),
        ({"RescaleIntercept": None}, "intercept is missing"),
    ],
)
def test_dicom_that_is_not_a_ct_in_hu(tmp_path, tags, cause):
    with pytest.raises(ReadError, match=cause):
        ln.read_scan(save(slices(chest() + 1024, **tags), tmp_path))


def test_real_crops_and_another_vendors_scan_open(real_data):
    crops = sorted((real_data / "crops" / "images").glob("LIDC-IDRI-0003_*.nii"))
    for path in [*crops, real_data / "reference" / "lungs" / "LUNG1-001_ct.nii"]:
        expected = np.maximum(sitk.GetArrayFromImage(sitk.ReadImage(path)), -1024)
        np.testing.assert_allclose(stored(ln.read_scan(path)), expected, atol=0.01)


def test_an_array_with_a_known_geometry_becomes_a_scan():
    geometry = Geometry.from_axes(chest().shape, (2.5, 0.8, 0.7), (-10, -20, -100), np.eye(3)[:, ::-1])
    assert_is_chest(scan_from_array(chest().astype(float), geometry))
    with pytest.raises(ReadError, match="layer is not a CT"):
        scan_from_array(chest() + 1024, geometry, "layer")


def test_missing_and_foreign_paths(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for name, cause in [("gone", "does not exist"), ("notes.txt", "is not a DICOM"), ("", "holds no DICOM")]:
        with pytest.raises(ReadError, match=cause):
            ln.read_scan(tmp_path / name)
