"""Writing scans, masks, tables and whole result folders. Every output appears whole or not at all."""

from __future__ import annotations

from pathlib import Path

from ..core.errors import WriteError
from ..core.findings import Findings
from ..core.formats import FINDINGS_SUFFIXES, IMAGE_SUFFIXES, REVIEW_SUFFIX, suffix_of
from ..core.volume import Volume
from ..io.files import PathLike, absolute
from .guard import CorrectedWork, protect_scans
from .images import write_crops, write_labels, write_scan
from .results import check_results, write_results
from .tables import write_table

__all__ = ["CorrectedWork", "check_results", "write", "write_labels", "write_results", "write_table"]


def write(item: Volume | Findings, path: PathLike) -> None:
    """Write a scan or its findings in the format that the suffix names, replacing the target unless it is a scan.

    Images and masks (.nii.gz, .nii, .mhd, .mha, .nrrd, .nhdr) lie on the grid of the source. Findings also go to
    .dcm (DICOM SEG), .sr.dcm (DICOM SR), .csv, .html and .lungreview, or to a folder, named with a final slash or
    already there, as one mask and CT crop per nodule. Only a review keeps rejected and hidden nodules.
    """
    target = absolute(path)
    suffix = suffix_of(target)
    if isinstance(item, Volume):
        write_scan(item, target)
    elif not isinstance(item, Findings):
        raise WriteError(f"{target} could not be written: a {type(item).__name__} is neither a scan nor findings.")
    elif suffix in IMAGE_SUFFIXES:
        write_labels(item.shown().labels(), item.scan, target)
    elif suffix in FINDINGS_SUFFIXES:
        protect_scans([target], item.scan)
        _write_document(item, target, suffix)
    elif target.is_dir() or str(path).endswith(("/", "\\")):
        write_crops(item.shown(), target)
    else:
        raise WriteError(f"{target} has no known suffix. Use one of {', '.join(FINDINGS_SUFFIXES)}.")


def _write_document(findings: Findings, path: Path, suffix: str) -> None:
    if suffix == REVIEW_SUFFIX:
        from ..io.review_file import write_review

        write_review(findings, path)
    elif suffix == ".csv":
        from ..measure.table import nodule_table

        write_table(nodule_table(findings.shown()), path)
    elif suffix == ".html":
        from ..report.page import write_report

        write_report(findings, path)
    elif suffix == ".dcm":
        from .segmentation import write_segmentation

        write_segmentation(findings.shown(), path)
    else:
        from .measurements import write_measurements

        write_measurements(findings.shown(), path)
