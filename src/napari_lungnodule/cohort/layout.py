"""A batch's output folder.

OUT/batch.json                     which scan each folder belongs to
OUT/scans.csv, nodules.csv         all scans with their status, and all nodules
OUT/summary.html
OUT/scans/NAME/                    the outputs of `analyze`
OUT/scans/NAME/status.json         written last, so a folder without it is unfinished
OUT/scans/NAME/review.lungreview   saved by the viewer's worklist
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from ..core.errors import ReadError
from ..core.formats import REVIEW_SUFFIX

INDEX_FILE, RECORD_FILE, REVIEW_FILE = "batch.json", "status.json", f"review{REVIEW_SUFFIX}"
SCANS_FOLDER = "scans"


class Status(StrEnum):
    WAITING = "waiting"
    DONE = "done"
    CORRECTED = "corrected"
    """A person's work is in the folder, and the batch leaves it alone."""
    FAILED = "failed"
    SKIPPED = "skipped"
    """The file is a mask, or the series no CT volume."""


class Entry(BaseModel):
    """A name stays with its scan for good, even once the scan has left the input."""

    name: str
    key: str
    """The scan's place within the input."""
    source: str
    series: str | None = None
    size: str = ""
    listed: bool = True


class Index(BaseModel):
    format: Literal[1] = 1
    scans: list[Entry] = []
    mixed: list[str] = []
    """Folders in which a sample of the files hid further studies."""

    @classmethod
    def read(cls, output: Path) -> Index:
        path = output / INDEX_FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError as error:
            raise ReadError(f"{output} is not the output of a batch: it has no {INDEX_FILE}.") from error
        except (OSError, ValidationError) as error:
            raise ReadError(f"{path} is damaged, or was made by a newer napari-lungnodule.") from error


class Record(BaseModel):
    """What became of one scan, with its rows of the cohort's tables."""

    format: Literal[1] = 1
    status: Status = Status.WAITING
    message: str = ""
    source: str | None = None
    series: str | None = None
    stamp: str = ""
    """A digest of the settings and of the scan's files."""
    results: str = ""
    """The sizes and times of the folder's masks and review, by which a later correction shows."""
    facts: dict[str, Any] = {}
    nodules: list[dict[str, Any]] = []
    scored: list[dict[str, Any]] = []

    @classmethod
    def read(cls, folder: Path) -> Record:
        with suppress(OSError, ValidationError):
            return cls.model_validate_json((folder / RECORD_FILE).read_bytes())
        return cls()


@dataclass(frozen=True)
class BatchScan:
    """`read_scan(source, series)` opens it. `message` holds the cause of a failure, or notices."""

    name: str
    source: Path
    series: str | None
    folder: Path
    status: Status
    message: str = ""

    @property
    def review(self) -> Path:
        return self.folder / REVIEW_FILE


def scan_folder(output: Path, name: str) -> Path:
    if name in ("", "..") or Path(name).name != name:
        raise ReadError(f"{output / INDEX_FILE} is damaged: {name!r} is not a folder's name.")
    return output / SCANS_FOLDER / name


def list_scans(output: str | PathLike[str]) -> list[BatchScan]:
    """The scans of a batch, finished or still running. Opens none of them."""
    scans = []
    for entry in Index.read(Path(output)).scans:
        if entry.listed:
            folder = scan_folder(Path(output), entry.name)
            record = Record.read(folder)
            source, series = (record.source, record.series) if record.source else (entry.source, entry.series)
            scans.append(BatchScan(entry.name, Path(source), series, folder, record.status, record.message))
    return scans
