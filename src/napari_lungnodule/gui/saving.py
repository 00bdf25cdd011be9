"""Saving the review and exporting what is shown, in the background."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from napari.layers import Labels
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QWidget

from .. import export
from ..core.errors import LungNoduleError
from ..core.formats import REVIEW_SUFFIX, Extra
from ..io.review_file import write_review
from ..review.case import Case, Snapshot
from ..review.results import write_reviewed
from . import dialogs
from .jobs import Lane
from .links import scan_under
from .painting import Painting
from .workspace import Workspace

MASK_FORMATS = {".nii.gz": "NIfTI", ".mhd": "MetaImage", ".nrrd": "NRRD"}


class Saving(QObject):
    def __init__(self, workspace: Workspace, painting: Painting, window: QWidget) -> None:
        super().__init__(workspace)
        self.folder = Path.home()
        """Where the last output went."""
        self.extras: set[Extra] = {Extra.REPORT}
        self.identify = False
        self._workspace, self._painting, self._window = workspace, painting, window

    def save_review(self, ask: bool = False) -> None:
        case, work = self._take()
        if path := (None if ask else case.path) or self._target("Save the review", "", {REVIEW_SUFFIX: "Review"}):
            self._write(
                path, lambda: write_review(work.findings, path, work.truth_path), lambda: case.saved(work, path)
            )

    def export_results(self) -> None:
        if parent := dialogs.choose_folder(self._window, "Export into a new folder in", self.folder):
            self.folder = parent
            scan = self._workspace.review.findings.scan
            extras = [
                extra for extra in Extra if extra in self.extras and (scan.source.is_dicom or not extra.needs_dicom)
            ]
            self.write_results(parent / _file_name(scan.name), extras)

    def write_results(self, folder: Path, extras: Collection[Extra], then: Callable[[], object] | None = None) -> None:
        """Asks before it replaces corrected work."""
        (case, work), identify = self._take(), self.identify

        def start(overwrite: bool) -> None:
            def write(_: object) -> Path | export.CorrectedWork:
                try:
                    return write_reviewed(work, folder, extras, overwrite, identify)
                except export.CorrectedWork as refusal:
                    return refusal.with_traceback(None)

            self._workspace.jobs.start(write, done, "Saving", Lane.FILES)

        def done(review: Path | export.CorrectedWork) -> None:
            if isinstance(review, Path):
                case.saved(work, review)
                (then or partial(self._workspace.say, f"Saved {folder}."))()
            elif dialogs.confirm(self._window, str(review), "Replace"):
                start(overwrite=True)

        start(overwrite=False)

    def export_findings(self, title: str, formats: dict[str, str]) -> None:
        work = self._take()[1]
        if path := self._target(title, "-nodules", formats):
            self._write(path, lambda: export.write(work.findings, path))

    def export_layer(self) -> None:
        layer = self._workspace.viewer.layers.selection.active
        if not isinstance(layer, Labels):
            raise LungNoduleError("Select a labels layer in the layer list first.")
        scan = scan_under(layer.data.shape, layer.as_layer_data_tuple()[1])
        if path := self._target("Export the layer", f"-{_file_name(layer.name).lower()}", MASK_FORMATS, scan.name):
            data = layer.data.copy()
            self._write(path, lambda: export.write_labels(data, scan, path))

    def export_comparison(self) -> None:
        from ..measure.comparison import comparison_table

        work = self._take()[1]
        if (truth := work.truth) and (path := self._target("Export the comparison", "-comparison", {".csv": "CSV"})):
            self._write(path, lambda: export.write_table(comparison_table(work.findings, truth), path))

    def export_report(self) -> None:
        from ..report.page import write_report

        work, identify = self._take()[1], self.identify
        if path := self._target("Export the report", "-report", {".html": "HTML"}):
            self._write(path, lambda: write_report(work.findings, path, work.truth, identify))

    def export_crops(self) -> None:
        work = self._take()[1]
        if parent := dialogs.choose_folder(self._window, "Export the crops into a new folder in", self.folder):
            self.folder, folder = parent, parent / f"{_file_name(work.findings.scan.name)}-crops"
            if not folder.exists() or dialogs.confirm(self._window, f"{folder} exists.", "Replace its crops"):
                self._write(folder, lambda: export.write(work.findings, f"{folder}/"))

    def _take(self) -> tuple[Case, Snapshot]:
        self._painting.take_everything()
        case = self._workspace.case
        if case is None or not (case.has_results or case.review.findings.reviewed):
            # An empty export would say that the scan has no nodules.
            raise LungNoduleError("There is nothing to save yet. Press Analyze first.")
        return case, case.snapshot()

    def _target(self, title: str, ending: str, formats: dict[str, str], scan_name: str | None = None) -> Path | None:
        name = _file_name(scan_name or self._workspace.review.findings.scan.name) + ending + next(iter(formats))
        if path := dialogs.choose_target(self._window, title, self.folder / name, formats):
            self.folder = path.parent
        return path

    def _write(self, path: Path, write: Callable[[], object], then: Callable[[], object] | None = None) -> None:
        def done(_: object) -> None:
            if then:
                then()
            self._workspace.say(f"Saved {path}.")

        self._workspace.jobs.start(lambda _: write(), done, "Saving", Lane.FILES)


def _file_name(text: str) -> str:
    return "".join(letter if letter.isalnum() or letter in "-_." else "-" for letter in text).strip(".") or "scan"
