"""The model for each stage, the papers' presets, and the device."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QComboBox, QGridLayout, QWidget

from ...models.catalog import DEVICES, PIPELINES, Stage, cards, find_card
from .. import dialogs
from ..analysis import Analysis
from ..sources import Sources
from ..workspace import Workspace
from .widgets import column, combo, label, tooltip

_WITHOUT = {
    Stage.LUNGS: "none: search everywhere",
    Stage.DETECTOR: "none: segmenter searches",
    Stage.CLASSIFIER: "none",
}
_BROWSE = "Model folder…"


class ModelsPanel(QWidget):
    def __init__(self, workspace: Workspace, analysis: Analysis, sources: Sources) -> None:
        super().__init__()
        self._analysis, self._sources = analysis, sources
        self.preset = combo("The default models, or the system of one of the papers")
        self.preset.setPlaceholderText("own choice")
        self.preset.activated.connect(workspace.handler(self._use_preset))
        self.device = combo("auto takes CUDA, then MPS, then the CPU", DEVICES)
        self.device.activated.connect(workspace.handler(lambda: self._choose({})))
        self.stages = {stage: combo("") for stage in Stage}
        for stage, widget in self.stages.items():
            widget.activated.connect(workspace.handler(partial(self._use_model, stage)))
        fields = {"Preset": self.preset, "Device": self.device, **{s.capitalize(): w for s, w in self.stages.items()}}
        grid = QGridLayout()
        grid.setVerticalSpacing(4)
        for index, (title, widget) in enumerate(fields.items()):
            line, side = divmod(index, 2)
            grid.addWidget(label(title, quiet=True), line, 2 * side)
            grid.addWidget(widget, line, 2 * side + 1)
        hint = label("Press Analyze to run these. Each run is kept under Compare.", quiet=True, wrap=True)
        column(grid, hint, None, parent=self, margin=5)
        self._list()

    def showEvent(self, event: QShowEvent | None) -> None:
        """A model may have been trained since the dock opened."""
        self._list()

    def _list(self) -> None:
        trained, chosen = cards(), self._analysis.models
        names = {None, *(card.name for card in trained)}
        self.preset.clear()
        self.preset.addItems([name for name, models in PIPELINES.items() if names.issuperset(models.values())])
        self.preset.setCurrentIndex(self.preset.findText(next((n for n, m in PIPELINES.items() if m == chosen), "")))
        for stage, widget in self.stages.items():
            widget.clear()
            for card in trained:
                if card.stage is stage:
                    _add(widget, card.name, card.name, card.summary)
            if chosen[stage] not in names:
                _add(
                    widget, str(chosen[stage]).replace("\\", "/").rpartition("/")[2], chosen[stage], str(chosen[stage])
                )
            if stage in _WITHOUT:
                _add(widget, _WITHOUT[stage], "", "Skip this stage")
            _add(widget, _BROWSE, _BROWSE, "A model that you trained")
            widget.setCurrentIndex(widget.findData(chosen[stage] or ""))
            widget.setToolTip(widget.currentData(Qt.ItemDataRole.ToolTipRole))

    def _use_preset(self) -> None:
        self._choose(PIPELINES[self.preset.currentText()])

    def _use_model(self, stage: Stage) -> None:
        model = self.stages[stage].currentData() or None
        if model == _BROWSE:
            self._list()
            if (folder := dialogs.choose_folder(self, "Choose a model folder", self._sources.folder)) is None:
                return
            find_card(model := str(folder), stage)
        self._choose({stage: model})

    def _choose(self, models: dict[Stage, str | None]) -> None:
        self._analysis.choose(self._analysis.models | models, self.device.currentText())
        self._list()


def _add(widget: QComboBox, text: str, value: str | None, tip: str) -> None:
    widget.addItem(text, value)
    widget.setItemData(widget.count() - 1, tooltip(tip), Qt.ItemDataRole.ToolTipRole)
