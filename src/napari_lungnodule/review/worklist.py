"""The scans of a batch, to be reviewed one by one. A scan is reviewed once its folder holds a review."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ..core.errors import ReadError
from ..core.progress import Progress, silent
from ..io.batch_folder import INDEX_FILE, BatchScan, Record, Status, list_scans
from ..io.review_file import read_review
from ..io.scan import read_scan
from ..io.truth import find_truth
from ..measure.lung_rads import scan_category
from .opening import Opened, with_truth
from .results import read_results


def batch_at(path: Path) -> Path | None:
    """The batch's output folder, if the path is one or its index."""
    folder = path.parent if path.name == INDEX_FILE else path
    return folder if (folder / INDEX_FILE).is_file() else None


def reviewable(output: Path) -> list[BatchScan]:
    scans = [scan for scan in list_scans(output) if scan.status in (Status.DONE, Status.CORRECTED)]
    if not scans:
        raise ReadError(f"{output} holds no finished scan yet.")
    return scans


def load(entry: BatchScan, progress: Progress = silent) -> Opened:
    """The scan with its review or, before there is one, with the batch's results."""
    scan = replace(read_scan(entry.source, entry.series, progress), name=entry.name)
    if entry.review.exists():
        path, findings = entry.review, read_review(entry.review, scan)
    else:
        path, record, findings = entry.folder, Record.read(entry.folder), read_results(entry.folder, scan)
        # All that the mask holds stays shown, such as a weak candidate that someone accepted.
        least = min([record.min_confidence, *(n.confidence for n in findings.nodules if n.confidence is not None)])
        findings = replace(findings, models=record.models or {"segmenter": "another tool"}, min_confidence=least)
    opened = with_truth(Opened(path, scan, True, review=findings), entry.truth or find_truth(scan))
    scan_category(findings)  # Measures every nodule now, so that the table need not.
    return opened
