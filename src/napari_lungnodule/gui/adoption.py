"""Keeps the workspace in step with the viewer's layers, however they came and went. One patient shows at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any
from weakref import WeakSet

from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, Signal

from ..core.errors import LungNoduleError
from ..core.volume import Volume
from ..io.review_file import same_scan
from ..review.case import Case
from .jobs import one_shot
from .layers import LayerData
from .links import KEY, Link, Role, link_of, scan_under
from .painting import share_history
from .workspace import Workspace

_ONE_EACH = {Role.SCAN, Role.TRUTH, Role.MARKS, Role.NODULES, Role.LUNGS}
_MADE_AGAIN = _ONE_EACH | {Role.DERIVED}


class Adoption(QObject):
    layers_changed = Signal()
    mask_arrived = Signal(object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace, self._viewer = workspace, workspace.viewer
        self._seen: WeakSet[Layer] = WeakSet()
        self._truth_lock = ExitStack()
        self._busy = False
        # Layers come one by one, and none may be removed from within napari's own event.
        self._soon = one_shot(self, lambda: workspace.attempt(lambda: None))
        workspace.listen(self._viewer.layers.events.inserted, self._schedule)
        workspace.listen(self._viewer.layers.events.removed, self._schedule)
        workspace.settling.connect(self.settle)
        workspace.cleanup.callback(self._truth_lock.close)

    def add(self, layers: Iterable[LayerData]) -> None:
        for data in layers:
            self._viewer.add_layer(Layer.create(*data))
        self.settle()

    def switch_to(self, scan_layer: Layer) -> None:
        """Show another of the open scans. The present one stays open, hidden."""
        self._seen -= set(self._layers_on(_link(scan_layer).scan))
        self._settle(self._layers_on(_link(scan_layer).scan), keep=True)

    def settle(self) -> None:
        if not self._busy:
            self._soon.stop()
            self._settle([layer for layer in self._viewer.layers if layer not in self._seen], keep=False)

    def _schedule(self, *_: Any) -> None:
        self._soon.start(0)

    def _settle(self, new: list[Layer], keep: bool) -> None:
        workspace = self._workspace
        gone = [role for role, layer in workspace.layers.items() if layer not in self._viewer.layers]
        self._busy = True
        try:
            self._seen.update(new)
            # A duplicate shares its original's metadata, and belongs to the user.
            fresh = [layer for layer in new if layer not in workspace.layers.values() and not layer.source.parent]
            for layer in set(new) - set(workspace.layers.values()):
                if isinstance(layer, Labels) and (layer.source.parent or not link_of(layer)):
                    _claim(layer)
            scans = [layer for layer in fresh if _role(layer) is Role.SCAN]
            if scans or Role.SCAN in gone:
                self._change_patient(scans[-1] if scans else None, fresh, keep)
            elif workspace.case and (gone or fresh):
                self._take_in(workspace.case, fresh, gone)
        finally:
            self._busy = False
        if new or gone:
            self.layers_changed.emit()

    def _change_patient(self, scan_layer: Layer | None, fresh: list[Layer], keep: bool) -> None:
        workspace, old = self._workspace, self._workspace.case
        leaving = [layer for layer in self._layers_on(old.scan) if layer not in fresh] if old else []
        at_risk = old is not None and not old.autosave.flush()
        keep = keep or at_risk  # Work that is on no disk stays open.
        if old and not keep and (link := link_of(workspace.layers[Role.SCAN])):
            link.forget()
        workspace.leave_case()
        self._truth_lock.close()
        if not keep:
            self._remove(layer for layer in leaving if _role(layer) in _MADE_AGAIN or _is_as_read(layer))
        for layer in self._viewer.layers:
            link = link_of(layer)
            if link and not (scan_layer and same_scan(link.scan, _link(scan_layer).scan)):
                layer.visible = False
        if scan_layer is not None:
            link = _link(scan_layer)
            link.case = link.case or Case(link.scan)
            for layer in self._layers_on(link.scan):
                layer.visible |= _role(layer) in (Role.SCAN, Role.TRUTH, Role.NODULES)
            self._take_in(link.case, [layer for layer in fresh if _role(layer) is not Role.SCAN], [], scan_layer)
        else:
            workspace.set_case(None, {})
        if old and at_risk:
            workspace.warn(f"The work on {old.scan.name} could not be saved automatically, so it stays open.")

    def _take_in(self, case: Case, fresh: list[Layer], gone: list[Role], scan_layer: Layer | None = None) -> None:
        workspace = self._workspace
        strangers = [layer for layer in fresh if (link := link_of(layer)) and not same_scan(link.scan, case.scan)]
        for layer in strangers:
            layer.visible = False
        fresh = [layer for layer in fresh if link_of(layer) and layer not in strangers]
        arrived = {_link(layer).role: layer for layer in fresh if _role(layer) in _ONE_EACH}
        for role in gone:
            del workspace.layers[role]
        if Role.TRUTH in gone:
            case.truth = case.truth_path = None
        if Role.TRUTH in arrived:
            link = _link(arrived[Role.TRUTH])
            case.truth, case.truth_path = link.findings, link.path
            self._lock(arrived[Role.TRUTH])
        follows = {Role.TRUTH: Role.MARKS, Role.NODULES: Role.LUNGS}
        outdated = arrived.keys() | {follows[role] for role in arrived.keys() & follows}
        replaced = [workspace.layers.pop(role) for role in outdated & workspace.layers.keys()]
        layers = workspace.layers | arrived | ({} if scan_layer is None else {Role.SCAN: scan_layer})
        if scan_layer is not None or Role.NODULES in arrived:
            workspace.leave_case()
            link = _link(layers.get(Role.NODULES, layers[Role.SCAN]))
            if link.findings and link.findings is not case.review.findings:
                case.load(link.findings, link.path)
                link.findings = case.review.findings
            workspace.set_case(case, layers)
        else:
            workspace.layers = layers
            workspace.refresh()
        self._remove(replaced)
        if arrived or scan_layer is not None:
            self._viewer.layers.selection.active = layers.get(Role.NODULES, layers[Role.SCAN])
        for layer in fresh:
            if _role(layer) is Role.MASK:
                self.mask_arrived.emit(layer)

    def _lock(self, truth: Layer) -> None:
        def lock(*_: Any) -> None:
            truth.editable = False

        self._truth_lock.close()
        lock()
        self._workspace.listen(truth.events.editable, lock, self._truth_lock)
        share_history(truth, self._workspace, self._truth_lock)

    def _layers_on(self, scan: Volume) -> list[Layer]:
        return [layer for layer in self._viewer.layers if (link := link_of(layer)) and same_scan(link.scan, scan)]

    def _remove(self, layers: Iterable[Layer]) -> None:
        everything = self._viewer.layers
        if not (leaving := [layer for layer in layers if layer in everything]):
            return
        # Left to itself, napari would collect garbage and change the active layer after each one.
        everything.selection.difference_update(leaving)
        with everything.batched_update():
            for layer in leaving:
                everything.remove(layer)
        for layer in everything:
            if _role(layer) in _ONE_EACH:  # It was numbered when it arrived beside the one that it replaces.
                layer.name = re.sub(r" \[\d+\]$", "", layer.name)


def _link(layer: Layer) -> Link:
    return layer.metadata[KEY]


def _role(layer: Layer) -> Role | None:
    return link.role if (link := link_of(layer)) else None


def _is_as_read(layer: Layer) -> bool:
    """Whether a mask's layer holds nothing that its file lacks."""
    link = _link(layer)
    return link.role is Role.MASK and bool(link.findings and (layer.data == link.findings.labels()).all())


def _claim(layer: Labels) -> None:
    """Tie a user's labels layer to its scan, so that it can still be saved when the next patient is open."""
    with suppress(LungNoduleError):
        scan = scan_under(layer.data.shape, layer.as_layer_data_tuple()[1])
        layer.metadata = {**layer.metadata, KEY: Link(scan, Role.OWN)}
