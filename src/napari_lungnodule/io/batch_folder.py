"""A batch's output folder.

OUT/batch.json                     which scan each folder belongs to
OUT/scans.csv, nodules.csv         all scans with their status, and all nodules
OUT/summary.html
OUT/scans/NAME/                    the outputs of `analyze`
OUT/scans/NAME/status.json         written last, so a folder without it is unfinished
OUT/scans/NAME/review.lungreview   saved by the viewer's worklist
"""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from ..core.errors import ReadError
from ..core.formats import REVIEW_SUFFIX, check_version

INDEX_FILE, RECORD_FILE, REVIEW_FILE = "batch.json", "status.json", f"review{REVIEW_SUFFIX}"
SCANS_FOLDER, SUMMARY_FILE = "scans", "summary.html"
TABLES = SCANS_TABLE, NODULES_TABLE = "scans.csv", "nodules.csv"


class Status(StrEnum):
    WAITING = "waiting"
    DONE = "done"
    CORRECTED = "corrected"
    """A person's work is in the folder, and the batch leaves it alone."""
    FAILED = "failed"
    SKIPPED = "skipped"
    """The file is a mask, or the series no CT volume."""


class _Stored(BaseModel):
    format: Literal[1] = 1

    @classmethod
    def _load(cls, path: Path) -> Self:
        check_version(path, document := json.loads(path.read_bytes()), "format", 1)
        return cls.model_validate(document)

    def to_json(self) -> str:
        # Pydantic's own writer refuses a file name that is not valid Unicode.
        return json.dumps(self.model_dump())


class Entry(BaseModel):
    """A name stays with its scan for good, even once the scan has left the input."""

    name: str
    key: str
    """The scan's place within the input."""
    source: str
    series: str | None = None
    truth: str | None = None
    """The file of its true outlines, unless that is an XML file beside it."""
    part: str = ""
    """Tells apart the scans of one source."""
    size: str = ""
    listed: bool = True


class Index(_Stored):
    scans: list[Entry] = []
    mixed: list[str] = []
    """Folders and zips that turned out to hold several scans."""

    @classmethod
    def read(cls, output: Path) -> Index:
        path = output / INDEX_FILE
        try:
            return cls._load(path)
        except FileNotFoundError as error:
            raise ReadError(f"{output} is not the output of a batch: it has no {INDEX_FILE}.") from error
        except (OSError, ValueError) as error:
            raise ReadError(f"{path} is damaged, or cannot be read.") from error


class Record(_Stored):
    """What became of one scan, with its rows of the cohort's tables."""

    status: Status = Status.WAITING
    message: str = ""
    within: str = ""
    """The way from the entry's source to the series that was chosen there."""
    series: str | None = None
    stamp: str = ""
    """A digest of the settings and of the scan's files."""
    results: dict[str, str] = {}
    """The size and time of each result, by which a later correction shows."""
    models: dict[str, str] = {}
    min_confidence: float = 0.0
    facts: dict[str, Any] = {}
    nodules: list[dict[str, Any]] = []
    scored: list[dict[str, Any]] = []

    @classmethod
    def read(cls, folder: Path) -> Record:
        with suppress(OSError, ValueError):
            return cls._load(folder / RECORD_FILE)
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
    truth: Path | None = None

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
            source, series = Path(entry.source, record.within), record.series or entry.series
            truth = Path(entry.truth) if entry.truth else None
            scans.append(BatchScan(entry.name, source, series, folder, record.status, record.message, truth))
    return scans
