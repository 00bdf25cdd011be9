"""The folder of results that an analysis leaves."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ..core.errors import WriteError
from ..core.findings import Findings
from ..core.formats import Extra
from ..core.volume import Volume
from ..io import atomic
from ..io.files import PathLike, absolute
from . import guard
from .images import write_crops, write_labels
from .tables import write_table

NODULES, LUNGS, TABLE, COMPARISON = "nodules.nii.gz", "lungs.nii.gz", "nodules.csv", "comparison.csv"
_ALL_NAMES = (NODULES, LUNGS, TABLE, COMPARISON, *(extra.file_name for extra in Extra))


def check_results(
    folder: PathLike, scan: Volume | None = None, extras: Iterable[str] = (), overwrite: bool = False
) -> None:
    """Raise what `write_results` would refuse, so that a command can stop before it analyses."""
    target, chosen = absolute(folder), _parse(extras)
    if target.is_file():
        raise WriteError(f"{target} could not be written: a file has that name.")
    names = [NODULES, LUNGS, TABLE, COMPARISON, *(extra.file_name for extra in chosen)]
    present = [name for name in names if (target / name).exists()]
    guard.protect_scans([target / name for name in present], scan)
    if scan is not None:
        if Extra.CROPS in chosen:
            guard.protect_source((target / Extra.CROPS.file_name).rglob("*"), scan)
        for extra in chosen:
            if extra.needs_dicom and not scan.source.is_dicom:
                raise WriteError(f"A {extra.summary} refers to DICOM slices, and {scan.name} was not read from DICOM.")
    unchanged, corrected = guard.recorded(target, present)
    at_risk = [name for name in present if corrected or name not in unchanged]
    if at_risk and not overwrite:
        raise guard.CorrectedWork(
            f"{target} holds corrected or other work ({', '.join(at_risk)}). Choose another folder, or overwrite it."
        )


def write_results(
    found: Findings,
    folder: PathLike,
    truth: Findings | None = None,
    extras: Iterable[str] = (),
    overwrite: bool = False,
    *,
    corrected: bool = False,
    identify: bool = False,
) -> list[Path]:
    """Write the masks, the tables and the `extras`, all or none, and return their paths.

    An earlier run's untouched results are replaced; anything else raises `CorrectedWork` unless `overwrite` is set.
    `corrected` marks hand work that the nodules do not show, such as a deletion. `identify` names the patient in
    the report.
    """
    target, chosen = absolute(folder), _parse(extras)
    check_results(target, found.scan, chosen, overwrite)
    # What an earlier run wrote and this one does not would describe other findings.
    unchanged, was_corrected = guard.recorded(target, _ALL_NAMES)
    stale = [name for name in unchanged if overwrite or not was_corrected]
    guard.protect_source([file for name in stale for file in (target / name).rglob("*")], found.scan)
    with atomic.replacing_in(target, remove=stale) as draft:
        _write_all(found, truth, draft, chosen, identify)
        names = [name for name in _ALL_NAMES if (draft / name).exists()]
        guard.write_record(draft, corrected or found.reviewed)
    return [target / name for name in names]


def _parse(extras: Iterable[str]) -> list[Extra]:
    try:
        return [Extra(name) for name in ([extras] if isinstance(extras, str) else extras)]
    except ValueError as error:
        raise WriteError(f"{error}. The extras are {', '.join(Extra)}.") from error


def _write_all(everything: Findings, truth: Findings | None, folder: Path, extras: list[Extra], identify: bool) -> None:
    from ..measure.table import nodule_table

    found = everything.shown()
    write_labels(found.labels(), found.scan, folder / NODULES)
    if found.lungs is not None:
        write_labels(found.lungs, found.scan, folder / LUNGS)
    write_table(nodule_table(found), folder / TABLE)
    if truth is not None:
        from ..measure.comparison import comparison_table

        write_table(comparison_table(found, truth), folder / COMPARISON)
    segmentation = None
    if Extra.SEG in extras:
        from .segmentation import write_segmentation

        segmentation = write_segmentation(found, folder / Extra.SEG.file_name)
    if Extra.SR in extras:
        from .measurements import write_measurements

        write_measurements(found, folder / Extra.SR.file_name, segmentation)
    if Extra.CROPS in extras:
        write_crops(found, folder / Extra.CROPS.file_name)
    if Extra.REPORT in extras:
        from ..report.page import write_report

        write_report(everything, folder / Extra.REPORT.file_name, truth=truth, identify=identify)
    if Extra.PICTURE in extras:
        from ..report.picture import write_overview

        write_overview(found, truth, folder / Extra.PICTURE.file_name)
