"""What must not be overwritten: scans, and results that someone has corrected."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import ReadError, WriteError
from ..core.formats import check_version
from ..core.volume import Volume
from ..io.kinds import Kind, kind_of

RECORD = ".lungnodule.json"
"""Lists what a run wrote into a folder, so that the next run can tell it from corrected work."""
_RECORD_VERSION = 1


class CorrectedWork(WriteError):
    """Writing would replace files that were corrected, or that this program did not write."""


def protect_source(paths: Iterable[Path], scan: Volume) -> None:
    for path in filter(Path.exists, paths):
        if any(file.exists() and file.samefile(path) for file in scan.source.files):
            raise WriteError(f"{path} is part of the source scan, which is never overwritten. Choose another name.")


def protect_scans(paths: Iterable[Path], scan: Volume | None = None) -> None:
    """Findings replace no scan at all, their own or another."""
    paths = list(paths)
    if scan is not None:
        protect_source(paths, scan)
    for path in filter(Path.is_file, paths):
        try:
            is_scan = kind_of(path) is Kind.SCAN
        except ReadError:
            continue
        if is_scan:
            raise WriteError(f"{path} holds a scan, which is never overwritten. Choose another name.")


def write_record(folder: Path, corrected: bool) -> None:
    files = {entry.name: _digest(entry) for entry in sorted(folder.iterdir())}
    record = {"version": _RECORD_VERSION, "corrected": corrected, "files": files}
    (folder / RECORD).write_text(json.dumps(record, indent=1), "utf-8")


def recorded(folder: Path, names: Iterable[str]) -> tuple[set[str], bool]:
    """Which of these entries are as the last run wrote them, and whether that run's findings were corrected."""
    try:
        record = json.loads((folder / RECORD).read_text("utf-8"))
        check_version(folder / RECORD, record, "version", _RECORD_VERSION)
        listed = [name for name in names if name in record["files"] and (folder / name).exists()]
        return {name for name in listed if record["files"][name] == _digest(folder / name)}, bool(record["corrected"])
    except (OSError, ValueError, KeyError, TypeError):
        return set(), False


def _digest(entry: Path) -> str:
    digest = hashlib.sha256()
    for file in filter(Path.is_file, [entry, *sorted(entry.rglob("[!.]*"))]):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
