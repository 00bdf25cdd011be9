"""Which scan is shown, and opening another."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari.layers import Layer
from qtpy.QtWidgets import QMenu, QWidget

from ...review.autosave import unsaved
from ...sample import phantom_folder
from ...sample.download import CREDIT, lidc_folder
from .. import dialogs
from ..adoption import Adoption
from ..foreign import could_be_a_scan
from ..links import Role, link_of
from ..sources import Sources, describe_unsaved
from ..workspace import Workspace
from .widgets import column, combo, menu_button, row

if TYPE_CHECKING:
    from ...io.dicom.series import Series

_UNSAVED_LISTED = 15


class SourcePanel(QWidget):
    def __init__(self, workspace: Workspace, adoption: Adoption, sources: Sources) -> None:
        super().__init__()
        self._workspace, self._sources = workspace, sources
        self._series_path: Path | None = None
        self.scans = combo("The scan to work on. Another plugin's image can be chosen too.")
        self.scans.activated.connect(workspace.handler(self.use_chosen))
        self.series = combo("The series of this folder")
        self.series.activated.connect(workspace.handler(self._open_series))
        self.series.hide()
        self.open = menu_button("Open", "A scan, LIDC XML file, mask, review or batch. Or drop it here.", self._fill)
        column(row(self.scans, self.open), self.series, parent=self)
        for signal in adoption.layers_changed, workspace.case_changed:
            signal.connect(self._list_scans)
        workspace.listen(workspace.viewer.layers.events.renamed, self._list_scans)
        sources.series_found.connect(self._list_series)
        self._list_scans()

    def use_chosen(self) -> None:
        layers, index = self._candidates(), self.scans.currentIndex()
        try:
            if 0 <= index < len(layers) and layers[index] is not self._workspace.layers.get(Role.SCAN):
                self._sources.use_image(layers[index])
        finally:
            self._list_scans()

    def _candidates(self) -> list[Layer]:
        links = [(layer, link_of(layer)) for layer in self._workspace.viewer.layers]
        return [layer for layer, link in links if (link.role is Role.SCAN if link else could_be_a_scan(layer))]

    def _list_scans(self, *_: object) -> None:
        layers, shown = self._candidates(), self._workspace.layers.get(Role.SCAN)
        self.scans.clear()
        self.scans.addItems([layer.name for layer in layers] or ["Drop a chest CT here"])
        self.scans.setEnabled(bool(layers))
        self.scans.setCurrentIndex(layers.index(shown) if shown in layers else self.scans.count() - 1)
        case = self._workspace.case
        self.series.setCurrentIndex(self.series.findData(case.scan.source.series_uid) if case else -1)

    def _list_series(self, path: Path, series: list[Series]) -> None:
        self._series_path = path
        self.series.clear()
        for name, each in zip(dialogs.series_names(series), series, strict=True):
            self.series.addItem(name, each.choice)
        self.series.setPlaceholderText("Choose a series")
        self.series.setVisible(len(series) > 1)
        self._list_scans()

    def _open_series(self) -> None:
        if self._series_path:
            self._sources.open([self._series_path], self.series.currentData())

    def _fill(self, menu: QMenu) -> None:
        handler, sources = self._workspace.handler, self._sources
        menu.addAction("Folder…", handler(partial(self._open_folder, "Open a DICOM folder")))
        menu.addAction("File…", handler(lambda: sources.open(dialogs.choose_files(self, sources.folder))))
        menu.addAction("Batch results as a worklist…", handler(partial(self._open_folder, "Open a batch's output")))
        menu.addAction("Chest phantom (synthetic)", handler(partial(sources.open_sample, phantom_folder)))
        menu.addAction("LIDC-IDRI-0003 (77 MB download)", handler(partial(sources.open_sample, lidc_folder, CREDIT)))
        own = case.autosave.path if (case := self._workspace.case) else None
        if paths := [path for path in unsaved() if path != own][:_UNSAVED_LISTED]:
            recover = menu.addMenu("Unsaved work")
            for path in paths:
                if recover and (title := describe_unsaved(path)):
                    recover.addAction(title.replace("&", "&&"), handler(partial(sources.open, [path])))

    def _open_folder(self, title: str) -> None:
        if folder := dialogs.choose_folder(self, title, self._sources.folder):
            self._sources.open([folder])
