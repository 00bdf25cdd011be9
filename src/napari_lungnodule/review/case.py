"""Everything that belongs to the work on one scan."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ..core.findings import Findings
from ..core.volume import Volume
from ..measure.comparison import Pair
from .autosave import Autosave
from .review import Review


@dataclass(frozen=True)
class Snapshot:
    """The work at one moment, for writing in the background. `path` is where its review was last saved."""

    findings: Findings
    truth: Findings | None = None
    truth_path: Path | None = None
    path: Path | None = None


class Case:
    def __init__(self, scan: Volume) -> None:
        self.scan = scan
        self.review = Review(Findings(scan))
        self.truth: Findings | None = None
        self.truth_path: Path | None = None
        self.runs: dict[str, Findings] = {}
        """Each model's own results, uncorrected, by the name they are compared under."""
        self.path: Path | None = None
        """The file that the review is saved to."""
        self.autosave = Autosave(self.review, lambda: self.truth_path)

    @property
    def has_results(self) -> bool:
        """Whether anyone has looked. Until then nothing is missed, and the scan has no category."""
        findings = self.review.findings
        return bool(findings.nodules or findings.models or findings.deleted)

    def findings_of(self, pair: Pair) -> Findings:
        """Those that a row's nodule is from: the truth where it was missed."""
        return self.review.findings if pair.found or self.truth is None else self.truth

    def take_results(self, name: str, results: Findings) -> None:
        self.runs[name] = replace(results.shown(), lungs=None)
        self.review.take_results(results)

    def load(self, findings: Findings, path: Path | None) -> None:
        """Go on with a saved review. Work that it replaces stays in the autosave folder or, failing that, in undo."""
        is_safe = self.autosave.start_afresh()
        self.review.load(findings)
        if is_safe:  # Or one undo too many, and then Save, would replace the review with what came before it.
            self.review.forget_history()
        self.path = None
        if path and path.is_file():
            self.saved(self.snapshot(), path)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.review.snapshot(), self.truth, self.truth_path, self.path)

    def saved(self, work: Snapshot, path: Path) -> None:
        self.path = path
        self.autosave.was_saved(work.findings)
