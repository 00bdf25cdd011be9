"""What is written over a canvas: its title, orientation letters, the HU under the cursor, and calipers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.components import ViewerModel
from numpy.typing import ArrayLike
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from ..core.findings import Findings, Nodule
from ..core.mask import Mask
from ..measure.sizes import measure
from .links import to_voxel, to_world
from .navigation import scan_order
from .workspace import Workspace

Subject = tuple[Nodule, Findings] | None

# The letters at the low and the high end of each of a scan's axes.
_ENDS = ("SI", "AP", "RL")
_CALIPERS = "#5fd7ff"
_Align = Qt.AlignmentFlag


class Overlay(QWidget):
    """Painted by Qt over the canvas, which costs far less while scrolling than a Shapes layer would."""

    def __init__(
        self, workspace: Workspace, viewer: ViewerModel, canvas: QWidget, subject: Callable[[], Subject]
    ) -> None:
        super().__init__(canvas)
        self.title, self.title_colour = "", "white"
        self._workspace, self._viewer, self._subject = workspace, viewer, subject
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        canvas.installEventFilter(self)
        self.resize(canvas.size())
        self.lower()
        self.show()
        for emitter in viewer.dims.events, viewer.scene.camera.events, viewer.cursor.events.position:
            workspace.listen(emitter, self._repaint)
        workspace.changed.connect(self._repaint)
        workspace.selection_changed.connect(self._repaint)

    def set_title(self, title: str, colour: str = "white") -> None:
        self.title, self.title_colour = title, colour
        self.update()

    def letters(self) -> str:
        """The sides of the patient at the top, bottom, left and right."""
        _, down, along = scan_order(self._viewer)
        flips = self._flips()
        return _ENDS[down][:: flips[0]] + _ENDS[along][:: flips[1]]

    def readout(self) -> str:
        case = self._workspace.case
        index = to_voxel(case.scan, self._viewer.cursor.position) if case else None
        return f"{case.scan.array[index]:.0f} HU" if case and index else ""

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and isinstance(watched, QWidget):
            if event.type() == QEvent.Type.Resize:
                self.resize(watched.size())
            elif event.type() == QEvent.Type.Leave:
                self.update()
        return False

    def paintEvent(self, event: QPaintEvent | None) -> None:
        case, viewer = self._workspace.case, self._viewer
        if case is None:
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._write(painter, self.title, _Align.AlignTop | _Align.AlignLeft, self.title_colour)
        flat = viewer.dims.ndisplay == 2 and min(viewer.dims.displayed) >= viewer.dims.ndim - 3 >= 0
        if flat and not viewer.canvas.grid.enabled:
            across, down = _Align.AlignHCenter, _Align.AlignVCenter
            edges = _Align.AlignTop | across, _Align.AlignBottom | across, _Align.AlignLeft | down
            for letter, edge in zip(self.letters(), (*edges, _Align.AlignRight | down), strict=True):
                self._write(painter, letter, edge)
            if (canvas := self.parentWidget()) and canvas.underMouse():
                self._write(painter, self.readout(), _Align.AlignBottom | _Align.AlignLeft)
            if subject := self._subject():
                self._mark(painter, *subject)
        painter.end()

    def _repaint(self, *_: Any) -> None:
        self.update()

    def _flips(self) -> tuple[int, int]:
        vertical, horizontal = map(str, self._viewer.scene.camera.orientation2d)
        return 1 if vertical == "down" else -1, 1 if horizontal == "right" else -1

    def _on_canvas(self, findings: Findings, index: ArrayLike) -> QPointF:
        camera = self._viewer.scene.camera
        world = to_world(findings.scan, index)[list(scan_order(self._viewer)[1:])]
        y, x = (world - camera.center[-2:]) * self._flips() * camera.zoom
        return QPointF(x + self.width() / 2, y + self.height() / 2)

    def _mark(self, painter: QPainter, nodule: Nodule, findings: Findings) -> None:
        axis, box = scan_order(self._viewer)[0], nodule.mask.box
        here = to_voxel(findings.scan, self._viewer.dims.point)
        if here is None:
            return
        if nodule.corrected:
            self._trace(painter, findings, nodule.outlines["model"], axis, here[axis])
        if not box.start[axis] <= here[axis] < box.stop[axis]:
            return
        corners = (self._on_canvas(findings, np.subtract(corner, 0.5)) for corner in (box.start, box.stop))
        frame = QRectF(*corners).normalized().adjusted(-9, -9, 9, 9)
        painter.setPen(QPen(QColor(255, 255, 255, 200), 1.5))
        for x, inward_x in (frame.left(), 7), (frame.right(), -7):
            for y, inward_y in (frame.top(), 7), (frame.bottom(), -7):
                painter.drawLine(QPointF(x, y), QPointF(x + inward_x, y))
                painter.drawLine(QPointF(x, y), QPointF(x, y + inward_y))
        axes = measure(nodule, findings).axes
        if axis == 0 and here[0] == axes.slice_index:
            painter.setPen(QPen(QColor(_CALIPERS), 1.2))
            for line in axes.long, axes.short:
                start, end = nodule.geometry.to_index([line.start, line.end])
                painter.drawLine(self._on_canvas(findings, start), self._on_canvas(findings, end))
            below = QRectF(frame.center().x() - 100, frame.bottom(), 200, 40)
            text = f"{axes.long_mm:.1f} × {axes.short_mm:.1f} mm"
            self._write(painter, text, _Align.AlignTop | _Align.AlignHCenter, _CALIPERS, below)

    def _trace(self, painter: QPainter, findings: Findings, mask: Mask, axis: int, position: int) -> None:
        """The model's outline of a corrected nodule, dashed."""
        from skimage.measure import find_contours

        if mask.box.start[axis] <= position < mask.box.stop[axis]:
            plane = np.pad(mask.array.take(position - mask.box.start[axis], axis), 1)
            painter.setPen(QPen(QColor(255, 255, 255, 190), 1, Qt.PenStyle.DashLine))
            for contour in find_contours(plane, 0.5):
                indices = np.insert(contour - 1, axis, 0, axis=1) + mask.box.start
                painter.drawPolyline(*(self._on_canvas(findings, index) for index in indices))

    def _write(
        self, painter: QPainter, text: str, where: Any, colour: str = "white", within: QRectF | None = None
    ) -> None:
        if not text:
            return
        area = (within or QRectF(self.rect())).adjusted(9, 6, -9, -6)
        text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(area.width()))
        place = painter.boundingRect(area, int(where), text)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(0, 0, 0, 170))
        painter.drawRoundedRect(place.adjusted(-4, -1, 4, 1), 3, 3)
        painter.setPen(QColor(colour))
        painter.drawText(place, int(_Align.AlignCenter), text)
