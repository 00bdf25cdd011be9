"""A public LIDC case from the NCI Imaging Data Commons, through its own client, idc-index."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ..core.errors import LungNoduleError, ReadError
from ..core.progress import Progress, part, silent
from ..io.atomic import replacing_in
from .places import LIDC_CASE, cache_folder, is_whole

CREDIT = (
    f"{LIDC_CASE}: scan, outlines and ratings from LIDC-IDRI (Armato et al. 2011; The Cancer Imaging Archive, "
    "doi:10.7937/K9/TCIA.2015.LO9QL9SX), with the outlines as converted to DICOM by Fedorov et al. 2020 "
    "(doi:10.7937/TCIA.2018.h7umfurq). Both are under CC BY 3.0, and come from the NCI Imaging Data Commons."
)

_STUDY_UID = "1.3.6.1.4.1.14519.5.2.1.6279.6001.101370605276577556143013894866"
_FILES = {"CT": 140, "SEG": 13, "SR": 13}
_BYTES = 77_500_000
_STALLED_AFTER_S = 90
# The client cannot be cancelled, takes over logging and keeps its whole index in memory, so it gets its own process.
_CLIENT = """
import sys
from idc_index import IDCClient

client = IDCClient()
series = client.sql_query(
    f"SELECT SeriesInstanceUID FROM index WHERE StudyInstanceUID = '{sys.argv[1]}' AND lower(source_DOI) IN "
    "('10.7937/k9/tcia.2015.lo9ql9sx', '10.7937/tcia.2018.h7umfurq')"
)
uids = list(series["SeriesInstanceUID"])
client.download_dicom_series(uids, sys.argv[2], show_progress_bar=False, dirTemplate="%Modality")
"""


def lidc_folder(progress: Progress = silent) -> Path:
    """The case in the user's cache, with its outlines and ratings. Only the first call uses the network."""
    folder = cache_folder() / LIDC_CASE
    if is_whole(folder, _FILES["CT"]):
        return folder
    if importlib.util.find_spec("idc_index") is None:
        raise LungNoduleError('The real sample needs the download client: pip install "napari-lungnodule[sample]"')
    from .qiicr import convert_outlines

    with replacing_in(folder) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        fetched = Path(scratch)
        _fetch(fetched, part(progress, 0, 0.9))
        progress(0.9, "Checking the download")
        for file in (fetched / "CT").glob("*.dcm"):
            file.replace(draft / file.name)
        try:
            convert_outlines(fetched / "SEG", fetched / "SR", draft, _FILES["CT"], CREDIT)
        except ReadError as error:
            raise LungNoduleError(
                f"The download of {LIDC_CASE} was damaged, and nothing was kept. Try again."
            ) from error
        (draft / "CREDIT.txt").write_text(f"{CREDIT}\n", "utf-8")
    return folder


def copy_lidc(folder: Path, progress: Progress = silent) -> Path:
    """Copy the case from the cache to its own folder in `folder`."""
    cached, target = lidc_folder(progress), folder.expanduser() / LIDC_CASE
    with replacing_in(target) as draft:
        shutil.copytree(cached, draft, dirs_exist_ok=True)
    return target


def _fetch(folder: Path, progress: Progress) -> None:
    # -P keeps a stray Python file in the working folder from being imported.
    command = [sys.executable, "-P", "-c", _CLIENT, _STUDY_UID, str(folder)]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        client = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            _watch(client, folder, progress)
        finally:
            stalled = client.poll() is None
            if stalled:
                _stop(client)
        log.seek(0)
        if client.returncode and not stalled:
            raise LungNoduleError(
                f"The download client, idc-index, failed: {log.read().strip().rpartition(chr(10))[2]}"
            )
    # The client logs a failed transfer, and returns as if all were well.
    arrived = {modality: len(list((folder / modality).glob("*.dcm"))) for modality in _FILES}
    if not any(arrived.values()):
        raise LungNoduleError(
            f"The Imaging Data Commons could not be reached to download {LIDC_CASE}. Check the internet connection. "
            "The synthetic phantom needs none."
        )
    if arrived != _FILES:
        raise LungNoduleError(
            f"The download of {LIDC_CASE} broke off after {sum(arrived.values())} of {sum(_FILES.values())} files, "
            "and nothing was kept. Try again."
        )


def _watch(client: subprocess.Popen[bytes], folder: Path, progress: Progress) -> None:
    """Return when the client ends, or when nothing has arrived for a long time."""
    size, grown = 0, time.monotonic()
    while client.poll() is None and time.monotonic() - grown < _STALLED_AFTER_S:
        progress(min(size / _BYTES, 1), f"Downloading {LIDC_CASE}, {size / 1e6:.0f} of {_BYTES / 1e6:.0f} MB")
        time.sleep(0.1)
        with suppress(FileNotFoundError):  # A finished file is renamed.
            if (now := sum(file.stat().st_size for file in folder.glob("*/*"))) != size:
                size, grown = now, time.monotonic()


def _stop(client: subprocess.Popen[bytes]) -> None:
    """End the client, and the transfer program that it started."""
    import psutil

    with suppress(psutil.Error):
        transfers = psutil.Process(client.pid).children(recursive=True)
        client.kill()
        for transfer in transfers:
            transfer.kill()
        psutil.wait_procs(transfers, timeout=1)
    client.wait()
