"""Oversized and damaged input gets a `ReadError`, quickly and in little memory."""

import gzip
import os
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from pydicom import uid

import napari_lungnodule as ln
from napari_lungnodule.core.errors import ReadError
from napari_lungnodule.io import limits

from .scans import block, chest, enhanced, findings, pack, save, save_image, save_xml, slices


def assert_refused_in_little_memory(read, cause):
    tracemalloc.start()
    try:
        with pytest.raises(ReadError, match=cause):
            read()
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("side", "cause"), [(30_000, "limit"), (1000, "cut short")])
def test_headers_that_promise_too_much(tmp_path, side, cause):
    header, nifti = save_image(tmp_path / "ct.mhd", packed=True), save_image(tmp_path / "ct.nii")
    header.write_text(header.read_text().replace("25 22 10", f"{side} {side} {side}"))
    data = bytearray(nifti.read_bytes())
    struct.pack_into("<3h", data, 42, side, side, side)
    nifti.write_bytes(gzip.compress(data))
    for path in (header, nifti):
        assert_refused_in_little_memory(lambda path=path: ln.read_scan(path), cause)


def test_dicom_that_promises_too_much(tmp_path):
    for side, cause in [(65_535, "limit"), (8000, "does not fit")]:
        items = slices()
        for item in items:
            item.Rows = item.Columns = side
        save(items, tmp_path)
        assert_refused_in_little_memory(lambda: ln.read_scan(tmp_path), cause)


def test_a_stray_position_cannot_blow_up_the_grid(tmp_path):
    items = slices()
    items[9].ImagePositionPatient = [-10, -20, 900_000]
    save(items, tmp_path)
    assert_refused_in_little_memory(lambda: ln.read_scan(tmp_path), "gap of")


def test_zips_are_limited_and_never_unpacked(tmp_path, monkeypatch):
    folder = save(slices(), tmp_path / "ct")
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in" / "scan.zip", "w") as archive:
        for file in folder.iterdir():
            archive.writestr(f"../../{file.name}", file.read_bytes())
    before = sorted(tmp_path.rglob("*"))
    assert ln.read_scan(tmp_path / "in" / "scan.zip").array.shape == chest().shape
    assert sorted(tmp_path.rglob("*")) == before
    monkeypatch.setattr(limits, "MAX_ZIP_BYTES", 1000)
    with pytest.raises(ReadError, match="expands to"):
        ln.read_scan(tmp_path / "in" / "scan.zip")


def test_limits_on_files_xml_and_deflated_dicom(tmp_path, monkeypatch):
    items = slices()
    items[3].file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    scan, xml = ln.read_scan(save(items, tmp_path)), save_xml(tmp_path / "a.xml", items)
    for name, read in [
        ("MAX_XML_BYTES", lambda: ln.read_truth(xml, scan)),
        ("MAX_INFLATED_BYTES", lambda: ln.read_scan(tmp_path)),
        ("MAX_FILES", lambda: ln.read_scan(tmp_path)),
    ]:
        monkeypatch.setattr(limits, name, 5)
        with pytest.raises(ReadError, match="limit"):
            read()


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_under_a_memory_cap_and_without_heavy_imports(tmp_path):
    header = save_image(tmp_path / "large.mhd")
    header.write_text(header.read_text().replace("25 22 10", "1024 1024 2000"))
    with (tmp_path / "large.raw").open("wb") as file:
        file.truncate(2 * 1024 * 1024 * 2000)
    script = """if True:
        import os, resource, sys
        import napari_lungnodule as ln
        ln.write(ln.read_scan(sys.argv[1]), sys.argv[1] + ".nii.gz")
        print(sorted({"pydicom", "SimpleITK", "scipy", "pandas", "torch"} & set(sys.modules)))
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, -1))
        try:
            ln.read_scan(sys.argv[2])
        except ln.LungNoduleError as error:
            print(error)
    """
    command = [sys.executable, "-c", script, save(slices(), tmp_path / "ct"), header]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines == ["[]", f"There is not enough memory to open {header}."]


def mutations(data, seed, count):
    """Changes where the headers are: bytes replaced by awkward ones, dropped, repeated or cut off."""
    random = np.random.default_rng(seed)
    awkward = [
        b"\0",
        b"\xff",
        b"\xff\xff\xff\xff",
        b"\xff\xff\xff\x7f",
        b"-",
        b"9e99",
        b"nan",
        b"0",
        b"\n",
        b"\\",
        b" ",
    ]
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(random.integers(1, 4)):
            at, kind = random.integers(min(len(changed) + 1, 1200)), random.integers(10)
            piece = awkward[random.integers(len(awkward))] if kind < 5 else random.bytes(1)
            changed[at : {7: at, 8: at + 5, 9: None}.get(kind, at + len(piece))] = piece
        yield bytes(changed)


def sample(name, folder):
    """A sound file, and how it is opened."""
    items = slices(chest((6, 22, 25)))
    if name in ("rle", "jpeg-ls"):
        items[0].compress(uid.RLELossless if name == "rle" else uid.JPEGLSLossless)
    elif name == "jpeg-2000":
        pack(items[0], uid.JPEG2000Lossless, [imagecodecs.jpeg2k_encode(items[0].pixel_array, reversible=True)])
    elif name == "enhanced":
        items = [enhanced(items)]
    elif name.startswith("ct."):
        return save_image(folder / name), ln.read_scan
    scan = ln.read_scan(save(items, folder / "ct"))
    if name == "xml":
        return save_xml(folder / "a.xml", items), lambda path: ln.read_truth(path, scan)
    if name in ("mask.dcm", "mask.nii"):
        ln.write(findings(scan, block(scan)), folder / name)
        return folder / name, lambda path: ln.read_findings(path, scan)
    if name == "zip":
        return Path(shutil.make_archive(folder / "ct", "zip", folder / "ct")), ln.read_scan
    return folder / "ct" / "000.dcm", lambda path: ln.read_scan(path.parent)


@pytest.mark.parametrize(
    "name",
    [
        "dicom",
        "enhanced",
        "rle",
        "jpeg-ls",
        "jpeg-2000",
        "zip",
        "xml",
        "mask.dcm",
        "mask.nii",
        "ct.nii",
        "ct.mhd",
        "ct.nrrd",
    ],
)
@pytest.mark.filterwarnings("error")
def test_fuzzed_files_open_or_are_refused_in_one_line(tmp_path, capfd, name):
    path, read = sample(name, tmp_path)
    refusals = 0
    for data in mutations(path.read_bytes(), seed=len(name), count=int(os.environ.get("LUNGNODULE_FUZZ_RUNS", 40))):
        path.write_bytes(data)
        try:
            read(path)
        except ReadError as error:
            assert "\n" not in str(error) and str(tmp_path) in str(error)
            refusals += 1
    assert refusals and not capfd.readouterr().err
