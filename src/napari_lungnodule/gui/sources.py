"""Opening files from the dock, in the background, and offering back unsaved work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, Signal

from ..core.errors import LungNoduleError, ReadError
from ..core.findings import LEFT_LUNG, Findings, Origin, State
from ..core.progress import Progress, part
from ..core.volume import Source
from ..io.files import close_archives, is_folder, list_files
from ..io.review_file import review_header, same_scan
from ..io.scan import list_series
from ..review.autosave import unsaved
from ..review.opening import Opened, open_path
from ..review.sides import by_side
from ..review.worklist import batch_at
from .adoption import Adoption
from .foreign import scan_from_layer
from .jobs import Job, Lane
from .layers import layer_findings, layers_of, scan_layer, truth_layers
from .links import KEY, Role, link_of
from .workspace import Message, Workspace

if TYPE_CHECKING:
    from ..io.dicom.series import Series


class Sources(QObject):
    series_found = Signal(object, object)
    """A path, and the several series in it."""
    batch_found = Signal(object)

    def __init__(self, workspace: Workspace, adoption: Adoption) -> None:
        super().__init__(workspace)
        self.folder = Path.home()
        """Where file dialogs start."""
        self._workspace, self._adoption = workspace, adoption
        self._opening: Job | None = None
        self._listed: Path | None = None
        adoption.mask_arrived.connect(self._offer_mask)
        workspace.case_changed.connect(self._follow_case)

    def open(self, paths: Sequence[Path], series: str | None = None) -> None:
        """One after another, so that a mask finds the scan before it."""
        workspace = self._workspace
        if not paths:
            return
        path, rest = paths[0], paths[1:]
        if batch := batch_at(path):
            self.batch_found.emit(batch.absolute())
            return
        scans = [workspace.case.scan] if workspace.case else []

        def work(progress: Progress) -> Opened | list[Series]:
            from ..io.dicom.choice import SeveralScans

            try:
                return open_path(path, scans, series, progress)
            except SeveralScans:
                return list_series(path, progress)

        def done(opened: Opened | list[Series]) -> None:
            if isinstance(opened, list):
                self._listed = path
                self.series_found.emit(path, opened)
                workspace.say("This folder holds several scans. Choose one above.")
                return
            self.show(opened)
            self.open([other for other in rest if other.absolute() not in opened.scan.source.files])

        self.begin(workspace.jobs.start(work, done, "Opening", Lane.FILES))

    def open_sample(self, make: Callable[[Progress], Path], credit: str = "") -> None:
        def work(progress: Progress) -> Opened:
            return open_path(make(part(progress, 0, 0.9)), progress=part(progress, 0.9, 1))

        def done(opened: Opened) -> None:
            self.show(opened)
            self._workspace.say(credit)

        self.begin(self._workspace.jobs.start(work, done, "Opening the sample", Lane.FILES))

    def begin(self, job: Job | None) -> None:
        """The latest request to open something wins."""
        if self._opening and self._opening is not job:
            self._opening.cancel()
        self._opening = job

    def show(self, opened: Opened) -> None:
        recovered = opened.path in unsaved()
        layers = layers_of(opened, with_lungs=False)
        if recovered:
            layers[-1][1]["metadata"][KEY].path = None
        self._adoption.add(layers)
        case = self._workspace.case
        if recovered and case and same_scan(case.scan, opened.scan) and case.autosave.flush():
            opened.path.unlink(missing_ok=True)
            self.offer_unsaved()
        if opened.notices:
            self._workspace.say(" ".join(opened.notices))

    def use_image(self, layer: Layer) -> None:
        """Go to one of the open scans, or make a scan of another plugin's image."""
        if link_of(layer):
            self._adoption.switch_to(layer)
            return
        scan = scan_from_layer(layer)
        layer.visible = False
        self._adoption.add([scan_layer(scan)])

    def use_as_truth(self, layer: Layer | None) -> None:
        layer, findings = self._take(layer)
        link = link_of(layer)
        unchanged = link and link.role is Role.MASK and link.findings and link.findings.nodules == findings.nodules
        self._adoption.add(truth_layers(findings.shown(), link.path if link and unchanged else None))

    def use_as_prediction(self, layer: Layer | None) -> None:
        layer, findings = self._take(layer)
        nodules = [replace(n, origin=Origin.FILE, state=State.PENDING, outlines={}) for n in findings.shown().nodules]
        assert self._workspace.case
        self._workspace.case.take_results(
            layer.name, Findings(self._workspace.case.scan, tuple(nodules), models={"segmenter": "another tool"})
        )

    def use_as_lungs(self, layer: Layer) -> None:
        review = self._workspace.review
        scan = review.findings.scan
        review.paint_lungs(scan.geometry.box, by_side(np.asarray(layer.data), scan))
        layer.visible = False

    def offer_unsaved(self) -> None:
        workspace, case = self._workspace, self._workspace.case
        workspace.offered.emit(Message(""))
        for path in unsaved(case.scan if case else None):
            if (title := describe_unsaved(path)) and not (case and path == case.autosave.path):
                actions = [("Restore", partial(self.open, [path])), ("Discard", partial(self._discard, path))]
                workspace.offered.emit(Message(f"Unsaved work on {title}.", False, actions))
                return

    def _discard(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self.offer_unsaved()

    def _take(self, layer: Layer | None) -> tuple[Layer, Findings]:
        """The findings of a labels layer of this scan. The layer is hidden, since another will show them."""
        scan = self._workspace.review.findings.scan
        if not isinstance(layer, Labels) or layer in self._workspace.layers.values():
            raise LungNoduleError("Open a mask file, or select another labels layer in the layer list, first.")
        findings = layer_findings(*layer.as_layer_data_tuple()[:2])
        if not same_scan(findings.scan, scan):
            raise LungNoduleError(f"Layer '{layer.name}' belongs to another scan.")
        layer.visible = False
        return layer, findings

    def _offer_mask(self, layer: Layer) -> None:
        actions = [("Truth", lambda: self.use_as_truth(layer)), ("Prediction", lambda: self.use_as_prediction(layer))]
        link = link_of(layer)
        nodules = link.findings.nodules if link and link.findings else ()
        if nodules and all(n.label <= LEFT_LUNG and n.volume_mm3 > 200_000 for n in nodules):
            actions.append(("Lungs", lambda: self.use_as_lungs(layer)))
        self._workspace.offered.emit(Message(f"Use {layer.name} as", False, actions))

    def _follow_case(self) -> None:
        workspace = self._workspace
        if workspace.case is None:
            return
        self.offer_unsaved()
        workspace.say(" ".join(workspace.case.scan.notices))
        source = workspace.case.scan.source
        if source.path is None:
            return
        self.folder = source.path.parent
        if source.path != self._listed:
            self._listed = path = source.path
            self.series_found.emit(path, [])
            workspace.run(lambda _: _several_series(source), partial(self.series_found.emit, path), "", Lane.AHEAD)


def _several_series(source: Source) -> list[Series]:
    """Reading every header again is worth it only where there are other files than the scan's."""
    if not (source.is_dicom and source.path and is_folder(source.path)):
        return []
    with suppress(ReadError, OSError):
        others = set(list_files(source.path)) - {each.file for each in source.slices}
        close_archives()
        if any(file.suffix.lower() != ".xml" for file in others):
            return list_series(source.path)
    return []


def describe_unsaved(path: Path) -> str | None:
    try:
        return f"{review_header(path).name}, {datetime.fromtimestamp(path.stat().st_mtime):%d %b %H:%M}"
    except (ReadError, OSError):
        return None
