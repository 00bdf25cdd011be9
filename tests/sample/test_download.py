import sys
from pathlib import Path

import psutil
import pytest

import napari_lungnodule as ln
from napari_lungnodule.cli import main
from napari_lungnodule.core.errors import Cancelled
from napari_lungnodule.io.truth import find_truth
from napari_lungnodule.sample import download

STAND_IN = Path(__file__).with_name("stand_in")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and a stand-in for the client, so that nothing reaches the network."""
    monkeypatch.syspath_prepend(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN))
    monkeypatch.setenv("STAND_IN_FAULT", "offline")
    monkeypatch.setenv("STAND_IN_FILES", str(tmp_path))
    monkeypatch.setattr(download, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def archive(cache, tmp_path, monkeypatch, real_data, lidc_folder):
    extras = real_data / "reference" / "dicom-seg"
    sources = {"CT": lidc_folder.glob("*.dcm"), "SEG": extras.rglob("SEG*.dcm"), "SR": extras.rglob("SR*.dcm")}
    for modality, files in sources.items():
        (tmp_path / "archive" / modality).mkdir(parents=True)
        for number, file in enumerate(files):
            (tmp_path / "archive" / modality / f"{number:x}.dcm").write_bytes(file.read_bytes())
    monkeypatch.setenv("STAND_IN_FILES", str(tmp_path / "archive"))
    monkeypatch.setenv("STAND_IN_FAULT", "none")


def test_the_case_opens_with_the_radiologists_own_outlines_and_ratings(
    archive, tmp_path, lidc_truth, monkeypatch, capsys
):
    with pytest.raises(SystemExit, match="0"):
        main(["sample", str(tmp_path / "out"), "--real"])
    printed = capsys.readouterr()
    assert "CC BY 3.0" in printed.err
    scan = ln.read_scan(printed.out.strip())
    truth = ln.read_truth(find_truth(scan), scan)

    def contents(findings):
        return [(n.mask, n.readers, {r.name: (r.mask, dict(r.ratings)) for r in n.readings}) for n in findings.nodules]

    assert contents(truth) == contents(lidc_truth)
    monkeypatch.setenv("STAND_IN_FAULT", "crash")
    assert (download.lidc_folder() / "CREDIT.txt").is_file(), "the second call comes from the cache"


@pytest.mark.parametrize(("fault", "message"), [("short", "165 of 166"), ("CT", "damaged"), ("SEG", "damaged")])
def test_a_broken_download_leaves_nothing(archive, cache, monkeypatch, fault, message):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    with pytest.raises(ln.LungNoduleError, match=message):
        download.lidc_folder()
    assert not cache.exists()


@pytest.mark.parametrize(("fault", "message"), [("offline", "internet"), ("hang", "internet"), ("crash", "disk space")])
def test_failures_are_explained(cache, monkeypatch, fault, message):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    if fault == "hang":
        monkeypatch.setattr(download, "_STALLED_AFTER_S", 0.5)
    with pytest.raises(ln.LungNoduleError, match=message):
        download.lidc_folder()
    assert not cache.exists()


def test_cancelling_ends_the_transfer(cache, tmp_path, monkeypatch):
    def cancel_once_running(fraction, step):
        if (tmp_path / "pid").exists():
            raise Cancelled

    monkeypatch.setenv("STAND_IN_FAULT", "hang")
    with pytest.raises(Cancelled):
        download.lidc_folder(cancel_once_running)
    transfer = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(transfer) or psutil.Process(transfer).status() == psutil.STATUS_ZOMBIE
    assert not cache.exists()


def test_a_missing_client_says_how_to_get_it(cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "idc_index", None)
    with pytest.raises(ln.LungNoduleError, match=r"napari-lungnodule\[sample\]"):
        download.lidc_folder()
