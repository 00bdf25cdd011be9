import shutil
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

import napari_lungnodule as ln
from napari_lungnodule.core.errors import ReadError
from napari_lungnodule.io.kinds import belongs_to
from napari_lungnodule.io.lidc.outlines import rasterise
from napari_lungnodule.io.lidc.parse import Contour
from napari_lungnodule.io.truth import find_truth

from .scans import NODULE, chest, nodule_outline, outline, pixel_position, ring, roi, save, save_image, save_xml, slices

PRONE = (-1, 0, 0, 0, -1, 0)


def stored_labels(truth):
    return truth.scan.to_stored(truth.labels())


def nodule_voxels():
    voxels = np.zeros(chest().shape, bool)
    voxels[NODULE] = True
    return voxels


def test_the_real_scans_truth_equals_pylidcs(lidc_folder, lidc_scan, lidc_truth):
    assert find_truth(lidc_scan) == lidc_folder / "072.xml"
    assert [nodule.mask.count for nodule in lidc_truth.nodules] == [2542, 3241, 261, 704]
    first = lidc_truth.nodules[1].readings[0]
    assert (first.reader, first.name, first.mask.count, first.ratings["malignancy"]) == (1, "Nodule 001", 2821, 5)
    assert [mark.kind for mark in lidc_truth.marks] == ["non-nodule"] * 38


def test_consensus_reader_and_min_readers_keep_labels(lidc_folder, lidc_scan, lidc_truth):
    def counts(**options):
        truth = ln.read_truth(lidc_folder / "072.xml", lidc_scan, **options)
        return {nodule.label: nodule.mask.count for nodule in truth.nodules}

    assert counts(reader=1) == {2: 2821, 3: 211, 4: 658}
    assert list(counts(min_readers=3)) == [2, 3, 4]
    assert counts(consensus=1)[2] < counts()[2] < counts(consensus=0.25)[2] == counts(consensus=0)[2]
    for options in ({"reader": 5}, {"reader": 0}, {"consensus": 50}):
        with pytest.raises(ln.LungNoduleError):
            counts(**options)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=3, max_size=12))
def test_any_polygon_fills_as_in_matplotlib(points):
    expected = Polygon([*points, points[0]], closed=True).contains_points(np.argwhere(np.ones((13, 13))))
    expected = set(map(tuple, np.argwhere(expected.reshape(13, 13)).tolist())) - set(points)
    mask = rasterise([(0, Contour(0, "", np.array(points)))])
    assert set(map(tuple, mask.indices()[:, 1:].tolist())) == expected


@pytest.mark.parametrize("orientation", [(1, 0, 0, 0, 1, 0), PRONE])
def test_outlines_holes_and_marks_count_in_stored_pixels(tmp_path, orientation):
    items = slices(orientation=orientation)
    hole = roi(items[4], ring(7, 5, 9, 7), "FALSE")
    rois = [hole, *(roi(item, ring(5, 4, 11, 9)) for item in items[3:6]), roi(items[3], [(8, 6)], "FALSE")]
    session = outline(rois, "<malignancy>0</malignancy><texture>5</texture><margin>9</margin>") + outline(
        [roi(items[8], [(15, 3)])]
    )
    truth = ln.read_truth(save_xml(tmp_path / "a.xml", items, session), ln.read_scan(save(items, tmp_path)))
    expected = nodule_voxels()
    expected[4, 7:10, 5:8] = False
    assert np.array_equal(stored_labels(truth), expected)
    assert truth.nodules[0].readings[0].ratings == {"texture": 5}
    assert truth.marks[0].kind == "small nodule"
    np.testing.assert_allclose(truth.marks[0].point, pixel_position(items[8], 15, 3))


def test_slices_that_share_a_uid_are_found_by_position(tmp_path):
    items = slices()
    for item in items:
        item.SOPInstanceUID = "1.2"
    truth = ln.read_truth(save_xml(tmp_path / "a.xml", items), ln.read_scan(save(items, tmp_path)))
    assert np.array_equal(stored_labels(truth), nodule_voxels())


def test_an_outline_bridges_a_missing_slice_and_reports_it(tmp_path):
    items = slices()
    truth = ln.read_truth(save_xml(tmp_path / "a.xml", items), ln.read_scan(save(items[:4] + items[5:], tmp_path)))
    assert np.array_equal(stored_labels(truth), nodule_voxels())
    assert "1 of the 3 outlines" in truth.notices[0]


@pytest.mark.parametrize("orientation", [(1, 0, 0, 0, 1, 0), PRONE])
@pytest.mark.parametrize("converted_to", ["LPS", "RAS", "LAS", "PIR"])
@pytest.mark.parametrize("name", ["ct.mhd", "1.2.3.4.5.6.7.nii.gz"])
def test_an_xml_finds_its_converted_scan_however_it_was_turned(tmp_path, orientation, converted_to, name):
    items = slices(orientation=orientation, SeriesInstanceUID="1.2.3.4.5.6.7")
    source, xml = ln.read_scan(save(items, tmp_path / "dicom")), save_xml(tmp_path / "a.xml", items)
    ln.write(source, tmp_path / "dicom" / "ct.mha")
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(tmp_path / "dicom" / "ct.mha"), converted_to), tmp_path / name)
    scan = ln.read_scan(tmp_path / name)
    assert find_truth(scan) == xml
    assert ln.read_truth(xml, scan).nodules[0].mask == ln.read_truth(xml, source).nodules[0].mask


@pytest.mark.parametrize("sign", [1, -1])
def test_luna16s_files_are_trusted_to_lie_as_stored(tmp_path, sign):
    items = slices(SeriesInstanceUID="1.2.3.4.5.6.7")
    path = save_image(tmp_path / "1.2.3.4.5.6.7.mhd", chest()[:, ::-1, ::-1], direction=np.diag([sign, sign, 1]))
    truth = ln.read_truth(save_xml(tmp_path / "a.xml", items), ln.read_scan(path))
    assert np.array_equal(stored_labels(truth), nodule_voxels())


def test_an_xml_of_another_scan_is_refused_by_name(tmp_path):
    xml = save_xml(tmp_path / "other.xml", slices())
    no_nodule = np.broadcast_to(chest()[0], chest().shape).copy()
    for path in (
        save(slices(), tmp_path / "dicom"),
        save_image(tmp_path / "1.2.3.4.5.6.7.mhd"),
        save_image(tmp_path / "elsewhere.mhd", origin=(-10, -20, -101)),
        save_image(tmp_path / "same-grid.mhd", no_nodule),
    ):
        scan = ln.read_scan(path)
        assert not belongs_to(xml, scan) and find_truth(scan) is None
        with pytest.raises(ReadError, match=r"other\.xml belongs to another scan"):
            ln.read_truth(xml, scan)


def test_truth_is_found_in_a_zip_and_a_correction_wins(tmp_path):
    items = slices()
    folder = save(items, tmp_path / "ct")
    save_xml(folder / "161.xml", items, "")
    save_xml(folder / "161-resubmitted-correction.xml", items)
    scan = ln.read_scan(shutil.make_archive(tmp_path / "ct", "zip", tmp_path, "ct"))
    assert np.array_equal(stored_labels(ln.read_truth(find_truth(scan), scan)), nodule_voxels())
    assert zipfile.is_zipfile(scan.source.files[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        lambda text: ("\n\n" + text).encode(),
        lambda text: text.replace(' xmlns="http://www.nih.gov"', "").replace("TRUE", " true ").encode(),
    ],
)
def test_xml_as_editors_save_it(tmp_path, change):
    items = slices()
    xml, scan = save_xml(tmp_path / "a.XML", items), ln.read_scan(save(items, tmp_path))
    xml.write_bytes(change(xml.read_text()))
    assert np.array_equal(stored_labels(ln.read_truth(find_truth(scan), scan)), nodule_voxels())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("LidcReadMessage", "IdriReadMessage", "radiograph"),
        ("LidcReadMessage", "svg", "not an LIDC XML"),
        ("</LidcReadMessage>", "", "cannot be read"),
        ("-92.5", "-92,5", "'-92,5'"),
        ("<LidcReadMessage", '<!DOCTYPE a [<!ENTITY b "c">]><LidcReadMessage', "entities"),
    ],
)
def test_bad_xml_names_its_fault(tmp_path, old, new, cause):
    items = slices()
    xml = save_xml(tmp_path / "a.xml", items, nodule_outline(items))
    xml.write_text(xml.read_text().replace(old, new))
    with pytest.raises(ReadError, match=rf"a\.xml .*{cause}"):
        ln.read_truth(xml, ln.read_scan(save(items, tmp_path)))
