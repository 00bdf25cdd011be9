"""DICOM SEG and SR, checked by dciodvfy and highdicom."""

import shutil
import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.coding import Code

import napari_lungnodule as ln
from napari_lungnodule.core.errors import ReadError, WriteError
from napari_lungnodule.export import write_results
from napari_lungnodule.io.kinds import belongs_to
from napari_lungnodule.measure.sizes import measure

from ..io.scans import NODULE, block, chest, enhanced, findings, save, save_image, slices

BLANK = {"PatientName": "", "PatientID": "", "FrameOfReferenceUID": "", "StudyInstanceUID": ""}
INVALID = {
    "PatientSex": "U",
    "PatientBirthDate": "00000000",
    "PatientName": "Müller^山田",
    "SpecificCharacterSet": "ISO_IR 192",
}
SOURCES = {
    "plain": slices,
    "flipped": lambda: slices(orientation=(-1, 0, 0, 0, -1, 0)),
    "sagittal": lambda: slices(orientation=(0, 1, 0, 0, 0, -1)),
    "blank tags": lambda: slices(**BLANK),
    "invalid tags": lambda: slices(**INVALID),
    "lossy": lambda: slices(
        LossyImageCompression="01", LossyImageCompressionRatio=4, LossyImageCompressionMethod="ISO_15444_1"
    ),
    "enhanced": lambda: [enhanced(slices())],
    "gap": lambda: slices(heights=np.array([0, 1, 2, 3, 5, 6, 7, 8, 9, 10]) * 2.5),
    "tilt": lambda: slices(orientation=(1, 0, 0, 0, 0.9659258, -0.258819), GantryDetectorTilt=15),
}


def two_nodules(scan):
    return findings(
        scan, block(scan), block(scan, np.s_[7:9, 7:9, 6:9]), labels=[3, 300], confidence=0.9, malignancy=0.25
    )


def by_highdicom(items, labels, kind="BINARY", **options):
    for item in items:
        item.update(
            dict.fromkeys(["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"])
        )
    code = Code("27925004", "SCT", "Nodule")
    segments = [hd.seg.SegmentDescription(number, "x", code, code, "MANUAL") for number in range(1, labels.max() + 1)]
    return hd.seg.Segmentation(items, labels, kind, segments, hd.UID(), 1, hd.UID(), 1, *"abcd", **options)


def assert_valid(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy from dicom3tools")
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    assert not [line for line in report.splitlines() if "Error" in line]


@pytest.mark.filterwarnings("ignore:Invalid value for VR DA")
@pytest.mark.parametrize("source", SOURCES)
def test_seg_and_sr_are_valid_and_return_the_same_voxels(tmp_path, source):
    scan = ln.read_scan(save(SOURCES[source](), tmp_path / "source"))
    found = two_nodules(scan)
    write_results(found, tmp_path / "out", extras=["seg", "sr"])
    path = tmp_path / "out" / "nodules.seg.dcm"
    back = ln.read_findings(path, scan)
    assert [(n.label, n.mask) for n in back.nodules] == [(n.label, n.mask) for n in found.nodules]
    segmentation, expected = hd.seg.segread(path), np.searchsorted([0, 3, 300], scan.to_stored(found.labels()))
    uids = [item.uid for item in scan.source.slices]
    if source == "enhanced":
        options = {"combine_segments": True, "assert_missing_frames_are_empty": True}
        assert np.array_equal(segmentation.get_pixels_by_source_frame(uids[0], range(1, 11), **options), expected)
    elif source not in ("gap", "tilt"):
        assert np.array_equal(segmentation.get_pixels_by_source_instance(uids, combine_segments=True), expected)
    assert segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID == scan.source.series_uid
    assert segmentation.LossyImageCompression == ("01" if source == "lossy" else "00")
    assert segmentation.PatientName == pydicom.dcmread(scan.source.files[0]).PatientName
    for file in (path, tmp_path / "out" / "nodules.sr.dcm"):
        assert b"Street" not in file.read_bytes()
        assert_valid(file)


def test_no_findings(tmp_path):
    scan = ln.read_scan(save(slices(), tmp_path))
    for name in ("empty.dcm", "empty.sr.dcm"):
        ln.write(findings(scan), tmp_path / name)
    assert not ln.read_findings(tmp_path / "empty.dcm", scan).nodules
    assert not hd.seg.segread(tmp_path / "empty.dcm").pixel_array.any()
    assert np.array_equal(ln.read_scan(tmp_path).array, scan.array)
    for name in ("empty.dcm", "empty.sr.dcm"):
        assert_valid(tmp_path / name)


def test_overlapping_nodules_stay_whole(tmp_path):
    scan = ln.read_scan(save(slices(), tmp_path))
    found = findings(scan, block(scan), block(scan, np.s_[4, 7:13, 6]))
    ln.write(found, tmp_path / "seg.dcm")
    assert pydicom.dcmread(tmp_path / "seg.dcm").SegmentsOverlap == "YES"
    assert [nodule.mask.count for nodule in ln.read_findings(tmp_path / "seg.dcm", scan).nodules] == [60, 6]


def test_the_sr_holds_the_measurements_and_points_at_the_nodule(tmp_path):
    found = two_nodules(ln.read_scan(save(slices(), tmp_path / "source")))
    write_results(found, tmp_path, extras=["seg", "sr"])
    ln.write(found, tmp_path / "alone.sr.dcm")
    linked, alone = (
        hd.sr.srread(tmp_path / name).content.get_volumetric_roi_measurement_groups()
        for name in ("nodules.sr.dcm", "alone.sr.dcm")
    )
    segmentation = pydicom.dcmread(tmp_path / "nodules.seg.dcm")
    for number, nodule in enumerate(found.nodules):
        values = {item.name.meaning: item.value for item in linked[number].get_measurements()}
        assert values["Volume"] == pytest.approx(nodule.mask.count * 2.5 * 0.8 * 0.7)
        assert values["Long axis"] == pytest.approx(measure(nodule, found).axes.long_mm, abs=1e-3)
        assert linked[number].tracking_uid == segmentation.SegmentSequence[number].TrackingUID
        assert linked[number].referenced_segment.referenced_segment_numbers == [number + 1]
        np.testing.assert_allclose(np.ravel(alone[number].roi.graphic_data), nodule.center, atol=1e-3)
    assert_valid(tmp_path / "alone.sr.dcm")


def test_qiicrs_segmentations_equal_the_readers_outlines(real_data, lidc_scan, lidc_truth):
    files = list((real_data / "reference" / "dicom-seg").rglob("SEG_*.dcm"))
    masks = {nodule.mask for file in files for nodule in ln.read_findings(file, lidc_scan).nodules}
    assert len(masks) == 13 and masks == {item.mask for nodule in lidc_truth.nodules for item in nodule.readings}


@pytest.mark.parametrize(
    ("kind", "syntax", "source"),
    [
        ("BINARY", pydicom.uid.ImplicitVRLittleEndian, "flipped"),
        ("FRACTIONAL", pydicom.uid.RLELossless, "plain"),
        ("LABELMAP", pydicom.uid.ExplicitVRLittleEndian, "sagittal"),
        ("BINARY", pydicom.uid.ExplicitVRLittleEndian, "gap"),
    ],
)
def test_segmentations_made_by_highdicom(tmp_path, kind, syntax, source):
    items, labels = SOURCES[source](), np.zeros(chest().shape, np.uint8)
    labels[NODULE], labels[9, 3, 4] = 1, 2
    by_highdicom(items, labels, kind, transfer_syntax_uid=syntax).save_as(tmp_path / "seg.dcm")
    scan = ln.read_scan(save(items, tmp_path / "source"))
    expected = np.insert(labels, 4, labels[3], axis=0) if source == "gap" else labels
    assert np.array_equal(scan.to_stored(ln.read_findings(tmp_path / "seg.dcm", scan).labels()), expected)


@pytest.mark.parametrize(
    ("options", "planes"),
    [
        ({"SpacingBetweenSlices": 10}, [4]),
        ({"SpacingBetweenSlices": 5}, [2, 8]),
        ({"heights": np.round(np.arange(10) * 0.625, 1), "SliceThickness": 1.25}, [2, 6]),
    ],
)
def test_a_seg_on_the_scans_slices_stays_on_them_whatever_its_tags(tmp_path, options, planes):
    items, labels = slices(**options), np.zeros(chest().shape, np.uint8)
    labels[planes, 6:11, 5:9] = 1
    by_highdicom(items, labels).save_as(tmp_path / "seg.dcm")
    for path in save(items, tmp_path / "source"), tmp_path / "converted.nii":
        scan = ln.read_scan(path)
        ln.write(scan, tmp_path / "next.nii")
        (tmp_path / "next.nii").replace(tmp_path / "converted.nii")
        found = ln.read_findings(tmp_path / "seg.dcm", scan)
        assert np.array_equal(scan.to_stored(found.labels()) > 0, labels) and not found.notices


@pytest.mark.parametrize("states_spacing", [True, False])
@pytest.mark.parametrize(("drawn", "filled"), [(np.s_[3:6], np.s_[8:17]), (np.s_[4:5], np.s_[11:14])])
def test_a_seg_of_thicker_slices_fills_the_thin_ones(tmp_path, states_spacing, drawn, filled):
    labels, expected = np.zeros((10, 22, 25), np.uint8), np.zeros((30, 22, 25), np.uint8)
    labels[drawn, 6:11, 5:9] = expected[filled, 6:11, 5:9] = 1
    made = by_highdicom(slices(heights=np.arange(10) * 3, SliceThickness=3, FrameOfReferenceUID="1.5"), labels)
    if not states_spacing:
        del made.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices
    made.save_as(tmp_path / "seg.dcm")
    scan = ln.read_scan(
        save(slices(chest(expected.shape), np.arange(30), FrameOfReferenceUID="1.5"), tmp_path / "thin")
    )
    found = ln.read_findings(tmp_path / "seg.dcm", scan)
    assert np.array_equal(scan.to_stored(found.labels()), expected) and "resampled" in found.notices[0]


def test_a_seg_fits_its_own_scan_only(tmp_path):
    found = two_nodules(ln.read_scan(save(slices(), tmp_path / "source")))
    path = tmp_path / "seg.dcm"
    ln.write(found, path)
    converted = ln.read_scan(save_image(tmp_path / "ct.nii"))
    assert np.array_equal(ln.read_findings(path, converted).labels(), found.labels())
    for other in (save(slices(), tmp_path / "other"), save_image(tmp_path / "moved.nii", origin=(-10, -20, -99))):
        assert not belongs_to(path, ln.read_scan(other))
        with pytest.raises(ReadError, match=r"seg\.dcm belongs to another scan"):
            ln.read_findings(path, ln.read_scan(other))
    with pytest.raises(ReadError, match="a CT slice, not a DICOM segmentation"):
        ln.read_findings(tmp_path / "source" / "000.dcm", found.scan)
    with pytest.raises(WriteError, match="must refer to DICOM slices"):
        ln.write(replace(found, scan=converted), tmp_path / "none.dcm")


def test_a_seg_placed_beside_its_scan_is_refused(tmp_path):
    scan = ln.read_scan(save(SOURCES["flipped"](), tmp_path / "source"))
    ln.write(two_nodules(scan), tmp_path / "seg.dcm")
    wrong = pydicom.dcmread(tmp_path / "seg.dcm")
    wrong.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0].ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    wrong.save_as(tmp_path / "seg.dcm")
    with pytest.raises(ReadError, match="outside that scan"):
        ln.read_findings(tmp_path / "seg.dcm", scan)
