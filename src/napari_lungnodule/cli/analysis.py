"""One scan from its file to its results folder, for the commands that do that."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.findings import Findings
from ..core.progress import part
from ..export import check_results, write_results
from ..io.findings import read_findings
from ..io.scan import read_scan
from ..io.truth import find_truth
from ..measure.comparison import Pair, match
from ..measure.lung_rads import nodule_category
from ..measure.sizes import measure
from ..report.wording import counted, score_summary
from .console import progress_bar, say, show_table


def analyze_file(
    path: Path,
    output: Path,
    settings: Mapping[str, Any],
    *,
    series: str | None = None,
    truth_path: Path | None = None,
    extras: Sequence[str] = (),
    overwrite: bool = False,
    identify: bool = False,
) -> None:
    """`settings` are keywords of `analyze`. All that can be refused is checked before the models run."""
    with progress_bar() as progress:
        scan = read_scan(path, series=series, progress=part(progress, 0, 0.15))
        check_results(output, scan, extras, overwrite)
        truth_path = truth_path or find_truth(scan)
        truth = read_findings(truth_path, scan) if truth_path else None
        progress(0.15, "Loading the models")
        found = _import_analyze()(scan, **settings, progress=part(progress, 0.3, 0.9))
        progress(0.9, "Writing the results")
        written = write_results(found, output, truth, extras, overwrite, identify=identify)
    for notice in dict.fromkeys([*scan.notices, *found.notices, *(truth.notices if truth else ())]):
        say(f"Note: {notice}", error=True)
    _summarise(found, truth)
    say(f"Wrote {', '.join(file.name for file in written)} in {output}")


def _import_analyze() -> Callable[..., Findings]:
    """Searching torch's objects for garbage, as it is imported and again at exit, would take most of a second."""
    gc.disable()
    try:
        from ..pipeline import analyze
    finally:
        gc.freeze()
        gc.enable()
    return analyze


def _summarise(found: Findings, truth: Findings | None) -> None:
    pairs = match(found, truth)
    say(f"{found.scan.name}: {counted(len(found.nodules), 'nodule').lower()} found.")
    headings = ["label", "x, y, z (mm)", "diameter", "confidence", "malignancy", "Lung-RADS", "truth", "readers", "DSC"]
    columns = len(headings) - 3 * (truth is None)
    if pairs:
        show_table(headings[:columns], [_row(pair, found)[:columns] for pair in pairs])
    if truth is not None:
        say(score_summary(pairs))


def _row(pair: Pair, found: Findings) -> list[object]:
    def share(value: float | None) -> str:
        return "" if value is None else f"{value:.2f}"

    nodule = pair.nodule
    return [
        nodule.label if pair.found else "",
        ", ".join(f"{mm:.0f}" for mm in nodule.center),
        f"{measure(nodule, found).mean_diameter_mm:.1f} mm",
        share(nodule.confidence if pair.found else None),
        share(nodule.malignancy if pair.found else None),
        nodule_category(nodule, found).name if pair.found else "",
        pair.match,
        pair.truth.readers or "" if pair.truth else "",
        share(pair.overlap.dsc if pair.truth else None),
    ]
