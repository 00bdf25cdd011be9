"""The Nodules dock: puts the parts together, and takes them down again."""

from __future__ import annotations

from typing import Any

from napari import Viewer
from qtpy.QtCore import QEvent, QSize
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QWidget

from ..core.findings import State
from .adoption import Adoption
from .analysis import Analysis
from .canvases import canvas_of, make_removal_safe
from .commands import Commands
from .drops import Drops
from .painting import Painting
from .panels.compare import ComparePanel
from .panels.correct import CorrectPanel
from .panels.export import ExportPanel
from .panels.findings import FindingsPanel
from .panels.measure import MeasurePanel
from .panels.models import ModelsPanel
from .panels.rate import RatePanel
from .panels.run import RunPanel
from .panels.source import SourcePanel
from .panels.view import ViewPanel
from .panels.widgets import Banner, column, stylesheet
from .panels.worklist import WorklistPanel
from .panes import SideBySide
from .saving import Saving
from .solid import Solid
from .sources import Sources
from .tools import Tools
from .workspace import Workspace

_WIDEST = 710
_TAB_LINES = 11


class NoduleDock(QWidget):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari may hand over a proxy, which makes a new wrapper at each access: layers would lose their identity.
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        for other in list(viewer.window.dock_widgets.values()):
            if isinstance(other, NoduleDock):  # Two would each own the same layers.
                viewer.window.remove_dock_widget(other)
        canvas = canvas_of(viewer)
        make_removal_safe(canvas)
        self.workspace = workspace = Workspace(viewer, self)
        self.adoption = adoption = Adoption(workspace)
        self.painting = painting = Painting(workspace)
        self.analysis = analysis = Analysis(workspace)
        self.sources = sources = Sources(workspace, adoption)
        self.saving = saving = Saving(workspace, painting, self)
        self.tools = tools = Tools(workspace, painting, analysis)
        self.commands = commands = Commands(workspace)
        self.panes = panes = SideBySide(workspace, canvas)
        self.solid = Solid(workspace)

        self.source = SourcePanel(workspace, adoption, sources)
        self.worklist = WorklistPanel(workspace, commands, sources, saving)
        self.run = RunPanel(workspace, self._analyze)
        self.offer, self.message = Banner(workspace), Banner(workspace)
        self.view = ViewPanel(workspace, commands, adoption, painting, analysis, tools, panes, self.solid)
        self.findings = FindingsPanel(workspace, commands, self.message)
        self.correct, self.measure = CorrectPanel(workspace, commands, tools), MeasurePanel(workspace)
        self.rate, self.models = RatePanel(workspace), ModelsPanel(workspace, analysis, sources)
        self.compare = ComparePanel(workspace, commands, adoption, sources, panes)
        self.export = ExportPanel(workspace, saving)
        self.tabs = QTabWidget()
        for name in "correct", "measure", "rate", "compare", "models":
            self.tabs.addTab(getattr(self, name), name.capitalize())
        self.tabs.setFixedHeight(_TAB_LINES * self.fontMetrics().height() + 20)
        parts = self.source, self.worklist, self.offer, self.run, self.view, self.findings, self.tabs, self.export
        column(*parts, parent=self, margin=5).setStretchFactor(self.findings, 1)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        Drops(workspace, sources, self, canvas)

        workspace.said.connect(self.message.show_message)
        workspace.offered.connect(self.offer.show_message)
        workspace.changed.connect(self._enable)
        workspace.case_shown.connect(self._show_first)
        analysis.finished.connect(self._show_first)
        commands.bind_keys(viewer)
        panes.pane_added.connect(commands.bind_keys)
        panes.pane_added.connect(tools.watch)
        workspace.listen(viewer.events.theme, self._restyle)
        self.destroyed.connect(workspace.cleanup.close)
        self._restyle()
        self._enable()
        workspace.attempt(sources.offer_unsaved)

    def sizeHint(self) -> QSize:
        """A third of the screen, up to the width at which every column shows."""
        screen = self.screen()
        return QSize(min(screen.geometry().width() // 3 if screen else 0, _WIDEST), super().sizeHint().height())

    def event(self, event: QEvent | None) -> bool:
        # napari closes a dock by taking its widget out, and tells it nothing.
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._leave()
        return super().event(event)

    def _analyze(self) -> None:
        if self.workspace.case is None:
            self.source.use_chosen()
        self.analysis.analyze()

    def _show_first(self) -> None:
        found = [pair.found for pair in self.commands.order() if pair.found]
        if found and not self.workspace.selection:
            self.commands.go_to(min(found, key=lambda nodule: nodule.state is not State.PENDING).label)

    def _enable(self) -> None:
        for panel in self.view, self.correct, self.compare, self.export.save, self.export.export:
            panel.setEnabled(self.workspace.case is not None)

    def _restyle(self, *_: Any) -> None:
        self.setStyleSheet(stylesheet(self.workspace.viewer.theme))

    def _leave(self) -> None:
        workspace = self.workspace
        workspace.attempt(self.painting.take_strokes)
        workspace.closing.emit()
        workspace.cleanup.close()
        self.deleteLater()
