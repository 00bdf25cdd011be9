"""One scan, on a worker: from its files to its results folder and its record."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from ..core.errors import LungNoduleError, ReadError, WriteError
from ..core.findings import Findings
from ..core.formats import IMAGE_SUFFIXES, Extra, suffix_of
from ..core.progress import silent
from ..core.volume import Volume
from ..datasets import Truth
from ..datasets.tcia import lidc_truth
from ..evaluation.marks import FALSE_MARK, NODULE, mark_rows
from ..export import CorrectedWork, check_results, write_results
from ..export.results import NODULES, TABLE
from ..io import atomic
from ..io.batch_folder import INDEX_FILE, RECORD_FILE, REVIEW_FILE, Record, Status
from ..io.dicom.choice import SeveralScans
from ..io.dicom.series import NotAVolume
from ..io.discovery import find_scans, scans_among
from ..io.files import is_zip, list_files
from ..io.findings import read_findings
from ..io.kinds import Kind, kind_of
from ..io.review_file import read_review
from ..io.scan import read_scan
from ..io.truth import find_truth
from ..measure.comparison import match
from ..measure.lung_rads import scan_category
from ..measure.table import nodule_row
from ..review.results import read_results
from .plan import Job, Settings, result_stamps
from .sources import Source


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str = ""
    mixed: bool = False
    """The source holds several scans, and has to be planned anew."""


class _NoScan(ReadError):
    """A sound file that is something other than a CT volume."""


def process(job: Job, settings: Settings, settings_digest: str, device: str) -> Outcome:
    """Whatever goes wrong with the scan is recorded. Only a fault of the worker itself is raised."""
    if not (job.folder.parents[1] / INDEX_FILE).is_file():
        raise LungNoduleError(
            f"A worker cannot see {job.folder.parents[1]}. All need the same files at the same paths."
        )
    if settings.digest() != settings_digest:
        raise LungNoduleError("A worker has other models, or another version of napari-lungnodule, than this command.")
    try:
        record = _results(job, settings, device)
        _save(job, record)
        return Outcome(record.status, record.message)
    except LungNoduleError as error:
        found = not job.source.named
        if found and isinstance(error, SeveralScans) and not job.source.part:
            return Outcome(Status.FAILED, str(error), mixed=True)
        return give_up(
            job, str(error), Status.SKIPPED if found and isinstance(error, _NoScan | NotAVolume) else Status.FAILED
        )
    except Exception as error:
        return give_up(job, f"{job.source.path} could not be analysed: {type(error).__name__}: {error}")


def give_up(job: Job, message: str, status: Status = Status.FAILED) -> Outcome:
    message = " ".join(message.splitlines())
    with suppress(WriteError):  # On a full disk the outcome still reaches the command.
        _save(job, Record(status=status, message=message, stamp=job.stamp, results=result_stamps(job.folder, ())))
    return Outcome(status, message)


def _save(job: Job, record: Record) -> None:
    atomic.write_text(job.folder / RECORD_FILE, record.to_json())


def _results(job: Job, settings: Settings, device: str) -> Record:
    started = time.monotonic()
    scan, truth = _open(job.source)
    extras = [extra for extra in settings.extras if scan.source.is_dicom or not Extra(extra).needs_dicom]
    notices = ["The scan is not DICOM, so it gets no SEG or SR."] * (len(extras) < len(settings.extras))
    try:
        _check(job.folder, scan, extras)
        from ..pipeline import analyze

        found = analyze(scan, **settings.models, min_confidence=settings.min_confidence, device=device)  # type: ignore[arg-type]
        _check(job.folder, scan, extras)  # Someone may have saved a review meanwhile.
        # From here until the new record, the folder must not pass for finished under the old one.
        (job.folder / RECORD_FILE).unlink(missing_ok=True)
        outlines = truth.findings if truth and truth.outlined else None
        written = write_results(found, job.folder, outlines, extras, identify=settings.identify)
        status, results = Status.DONE, result_stamps(job.folder, [file.name for file in written])
    except CorrectedWork:
        status, results = Status.CORRECTED, result_stamps(job.folder, [NODULES, TABLE])
        found = _corrected(job.folder, scan)
    notices += [*scan.notices, *found.notices, *(truth.findings.notices if truth else ())]
    record = _describe(found.shown(), truth)
    record.facts["seconds"] = round(time.monotonic() - started, 2)
    assert scan.source.path is not None
    record.within, record.series = scan.source.path.relative_to(job.source.path).as_posix(), scan.source.series_uid
    record.status, record.message = status, " ".join(dict.fromkeys(notices))
    record.stamp, record.results = job.stamp, results
    record.models, record.min_confidence = dict(found.models), found.min_confidence
    return record


def _check(folder: Path, scan: Volume, extras: list[str]) -> None:
    if (folder / REVIEW_FILE).exists():
        raise CorrectedWork(f"{folder} holds a review.")
    check_results(folder, scan, extras)


def _corrected(folder: Path, scan: Volume) -> Findings:
    if (folder / REVIEW_FILE).exists():
        return read_review(folder / REVIEW_FILE, scan)
    with suppress(ReadError):  # The table may have been through a spreadsheet.
        return read_results(folder, scan)
    return read_findings(folder / NODULES, scan)


def _open(source: Source) -> tuple[Volume, Truth | None]:
    """A scan whose truth is broken fails, as it does in `analyze`: leaving it out of the scores would hide that."""
    if source.problem:
        raise ReadError(source.problem)
    if source.labelled:
        truth = source.labelled()
        return truth.findings.scan, truth
    scan = _read(source)
    path = source.truth or find_truth(scan)
    return scan, lidc_truth(read_findings(path, scan).shown(), source.patient) if path else None


def _read(source: Source) -> Volume:
    path = source.path
    if source.folders:
        files = [file for folder in source.folders for file in list_files(folder, deep=False)]
        entries = scans_among([file for file in files if suffix_of(file) not in IMAGE_SUFFIXES], silent)
    elif is_zip(path) and not source.named and not source.series:
        entries = find_scans(path)
    else:
        try:
            return read_scan(path, source.series)
        except ReadError:
            if path.is_file() and kind_of(path) is Kind.MASK:
                raise _NoScan(f"{path} is a mask, not a scan.") from None
            raise
    if not entries:
        raise _NoScan(f"{path} holds no CT volume.")
    if len(entries) > 1:
        raise SeveralScans(f"{path} holds several scans.")
    return entries[0].read()


def _describe(found: Findings, truth: Truth | None) -> Record:
    """The scan's rows of the cohort's tables."""
    nodules, grid = [nodule_row(nodule, found) for nodule in found.nodules], found.scan.geometry
    facts = {
        "slices": grid.shape[0],
        "slice_spacing_mm": float(grid.spacing[0]),
        "nodules": len(nodules),
        "largest_mm": max((row["mean_diameter_mm"] for row in nodules), default=None),
        "lung_rads": scan_category(found).name,
    }
    if truth is None:
        return Record(facts=facts, nodules=nodules)
    scored = mark_rows(found.nodules, truth)
    true = [row for row in scored if row["kind"] == NODULE]
    if truth.outlined:
        dsc = {pair.truth.label: pair.overlap.dsc for pair in match(found, truth.findings) if pair.truth}
        for row in true:
            row["dsc"] = dsc[row["label"]]
        facts["mean_dsc"] = fmean(row["dsc"] for row in true) if true else None
    facts |= {"true_nodules": len(true), "found": sum(row["confidence"] is not None for row in true)}
    facts["false_marks"] = sum(row["kind"] == FALSE_MARK for row in scored)
    return Record(facts=facts, nodules=nodules, scored=scored)
