import pickle
import shutil

import numpy as np
import pytest

import napari_lungnodule as ln
from napari_lungnodule.core.errors import ReadError
from napari_lungnodule.io.dicom.choice import SeveralScans
from napari_lungnodule.io.discovery import find_scans
from napari_lungnodule.io.kinds import Kind, kind_of
from napari_lungnodule.io.scan import list_series

from .scans import chest, save, save_image, save_xml, slices


def series(number, gap, count=10, **tags):
    values = chest((count, 22, 25))
    return slices(values, np.arange(count) * gap, SeriesInstanceUID=f"1.2.3.{number}", SeriesNumber=number, **tags)


@pytest.fixture
def study(tmp_path):
    items = [
        *series(1, 5, SeriesDescription="Weichteil ü", SpecificCharacterSet="ISO_IR 192"),
        *series(2, 2),
        *series(3, 1.5, orientation=(1, 0, 0, 0, 0, -1)),
        *series(4, 1.5, ImageType=["DERIVED", "SECONDARY", "MIP"]),
        *series(5, 0.5, count=3),
        *series(6, 1, count=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
        *series(7, 1, Modality="PT"),
    ]
    return save(items, tmp_path / "study")


def test_the_thinnest_axial_series_of_the_whole_chest_is_taken(study):
    scan = ln.read_scan(study)
    assert scan.source.series_uid == "1.2.3.2"
    assert scan.notices == ("Opened series 2 (10 axial slices, 2 mm apart), out of 5 CT series.",)
    assert [item.uid[-1] for item in list_series(study)] == list("21354")


@pytest.mark.parametrize("kind", ["MAXIMUM", "MINIMUM", "MIP_THIN", "CT_SOM5 MIP"])
def test_a_thinner_projection_comes_last(tmp_path, kind):
    save(series(1, 2) + series(2, 1, SliceThickness=1, ImageType=["DERIVED", "PRIMARY", "AXIAL", kind]), tmp_path)
    assert ln.read_scan(tmp_path).source.series_uid == "1.2.3.1"


def test_a_series_is_chosen_by_uid_number_description_or_file(study):
    for wanted in ("1.2.3.1", 1, "Weichteil ü"):
        assert ln.read_scan(study, wanted).source.series_uid == "1.2.3.1"
    assert ln.read_scan(study / "003.dcm").source.series_uid == "1.2.3.1"
    with pytest.raises(ReadError, match=r"no series named 'x'.*1\.2\.3\.2"):
        ln.read_scan(study, "x")
    with pytest.raises(ReadError, match="PET"):
        ln.read_scan(study, 7)


def test_damage_blocks_only_a_series_that_might_be_the_best(tmp_path):
    save(series(1, 5, count=5) + series(2, 2), tmp_path)
    (tmp_path / "001.dcm").write_bytes((tmp_path / "001.dcm").read_bytes()[:-1112])
    assert ln.read_scan(tmp_path).source.series_uid == "1.2.3.2"
    (tmp_path / "007.dcm").write_bytes((tmp_path / "007.dcm").read_bytes()[:-1112])
    with pytest.raises(ReadError, match=r"cut short"):
        ln.read_scan(tmp_path)


@pytest.mark.parametrize("studies", [("1.1", "1.2"), ("", "")])
def test_several_studies_need_a_choice(tmp_path, studies):
    for number, study in enumerate(studies):
        save(series(number, 2, StudyInstanceUID=study), tmp_path / str(number))
    with pytest.raises(SeveralScans, match="2 studies"):
        ln.read_scan(tmp_path)
    assert ln.read_scan(tmp_path, "1.2.3.1").source.files[0].parent.name == "1"


def test_every_scan_under_a_tree_is_found(study, tmp_path):
    other = save(series(8, 2, StudyInstanceUID="1.8"), tmp_path / "deep" / "er")
    shutil.make_archive(tmp_path / "packed", "zip", save(series(9, 2, StudyInstanceUID="1.9"), tmp_path / "loose"))
    shutil.rmtree(tmp_path / "loose")
    save_image(tmp_path / "ct.nii.gz")
    save_image(tmp_path / "mask.nii.gz", (chest() > 0).astype(np.uint8))
    (tmp_path / "broken.mhd").write_text("NDims = 3")
    entries = pickle.loads(pickle.dumps(find_scans(tmp_path)))
    assert [entry.name for entry in entries] == ["broken", "ct", other.name, "packed", "study"]
    assert [entry.read().source.series_uid for entry in entries[1:]] == [None, "1.2.3.8", "1.2.3.9", "1.2.3.2"]
    with pytest.raises(ReadError, match="DimSize"):
        entries[0].read()


def test_dropped_files_are_told_apart(tmp_path):
    items = slices()
    scan = ln.read_scan(save(items, tmp_path / "ct"))
    ln.write(ln.read_truth(save_xml(tmp_path / "a.XML", items), scan), tmp_path / "seg.dcm")
    (tmp_path / "notes.txt").write_text("nothing")
    save_image(tmp_path / "ct.nrrd")
    save_image(tmp_path / "mask.mha", (chest() > 0) * np.float32(255))
    save_image(tmp_path / "scaled.nii", (chest((30, 40, 40)) % 256).astype(np.uint8))
    expected = {
        Kind.SCAN: ["ct", "ct/000.dcm", "ct.nrrd", "scaled.nii"],
        Kind.MASK: ["seg.dcm", "mask.mha"],
        Kind.TRUTH: ["a.XML"],
        None: ["notes.txt"],
    }
    assert all(kind_of(tmp_path / name) is kind for kind, names in expected.items() for name in names)
