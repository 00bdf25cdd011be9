"""The one owner of a scan's edited findings, and of their history."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.box import Box, Index
from ..core.findings import Findings, Nodule, NoduleType, State
from ..core.mask import Mask
from . import clicks, edits, shapes

_STEPS_KEPT = 500


@dataclass(frozen=True)
class Change:
    """What listeners are told. `lungs` is the box in which the lung mask changed, if it did."""

    lungs: Box | None = None


@dataclass(frozen=True)
class _Lungs:
    """Values for one box of the lung mask or, without a box, another mask altogether."""

    values: np.ndarray | None
    box: Box | None = None


@dataclass(frozen=True)
class _Step:
    """A state to go to. Its findings hold no lung mask, so that a stroke on the lungs costs only its box."""

    name: str
    findings: Findings
    lungs: _Lungs | None = None
    moves_threshold: bool = False


class Review:
    """Every edit goes through here, and is one step of a single undo history."""

    def __init__(self, findings: Findings) -> None:
        self.listeners: list[Callable[[Change], None]] = []
        self._findings = findings
        self._lungs_shared = True
        self._undo: deque[_Step] = deque(maxlen=_STEPS_KEPT)
        self._redo: deque[_Step] = deque()

    @property
    def findings(self) -> Findings:
        """The present state. Its lung mask may change under a later edit; `snapshot` never does."""
        return self._findings

    def snapshot(self) -> Findings:
        self._lungs_shared = True
        return self._findings

    def nodule(self, label: int) -> Nodule:
        return edits.nodule_of(self._findings, label)

    def nodule_at(self, index: Index) -> Nodule | None:
        """The nodule that holds a voxel: a shown one before a hidden one, then the smallest."""
        holders = [nodule for nodule in self._findings.nodules if shapes.holds(nodule.mask, index)]
        return min(holders, key=lambda nodule: (not self._findings.shows(nodule), nodule.mask.count), default=None)

    # History

    @property
    def undo_name(self) -> str | None:
        return self._undo[-1].name if self._undo else None

    @property
    def redo_name(self) -> str | None:
        return self._redo[-1].name if self._redo else None

    def undo(self) -> None:
        if self._undo:
            self._go_to(self._undo.pop(), self._redo)

    def redo(self) -> None:
        if self._redo:
            self._go_to(self._redo.pop(), self._undo)

    def forget_history(self) -> None:
        self._undo.clear()

    # Decisions

    def set_state(self, labels: Sequence[int], state: State) -> None:
        name = {State.ACCEPTED: "accept", State.REJECTED: "reject", State.PENDING: "reopen"}[state]
        self._set(name, labels, state=state)

    def set_ratings(self, label: int, ratings: Mapping[str, int]) -> None:
        self._set("rate", [label], own_ratings=dict(ratings))

    def set_type(self, label: int, kind: NoduleType | None) -> None:
        self._set("set type", [label], own_type=kind)

    def set_note(self, label: int, note: str) -> None:
        """Typing on in the same note is one step."""
        name = f"note on nodule {label}"
        typing = self.undo_name == name and not self._redo
        if typing and note != self.nodule(label).note:
            self._amend(edits.with_nodules(self._findings, [replace(self.nodule(label), note=note)]))
        else:
            self._set(name, [label], note=note)

    def set_min_confidence(self, value: float) -> None:
        if value != self._findings.min_confidence:
            self._amend(replace(self._findings, min_confidence=value))

    # Outlines

    def paint(self, box: Box, labels: np.ndarray) -> dict[int, int]:
        """Make the shown nodules in `box` what `labels` says. Returns the label that each painted value got."""
        findings, given = edits.painted(self._findings, box, labels)
        if findings is not self._findings:
            self._do("paint", findings)
        return given

    def add(self, nodule: Nodule) -> int:
        findings, label = edits.added(self._findings, nodule)
        self._do("add", findings)
        return label

    def delete(self, labels: Sequence[int]) -> None:
        self._do("delete", edits.deleted(self._findings, labels))

    def grow(self, label: int) -> None:
        self._reshape("grow", label, lambda nodule: shapes.grown(nodule.mask, nodule.geometry))

    def shrink(self, label: int) -> None:
        self._reshape("shrink", label, lambda nodule: shapes.shrunk(nodule.mask, nodule.geometry))

    def fill_between(self, label: int, axis: int = 0) -> None:
        self._reshape("fill", label, lambda nodule: shapes.filled_between(nodule.mask, nodule.geometry, axis))

    def include(self, label: int, click: Index) -> None:
        self._reshape("include", label, lambda nodule: clicks.included(nodule.mask, self._findings.scan, click))

    def exclude(self, label: int, click: Index) -> None:
        self._reshape("exclude", label, lambda nodule: clicks.excluded(nodule.mask, self._findings.scan, click))

    def revert(self, label: int) -> None:
        """Go back to the model's outline."""
        if not self.nodule(label).corrected:
            raise shapes.EditError("This nodule has no earlier outline from a model.")
        self._reshape("revert", label, lambda nodule: nodule.outlines["model"])

    def split(self, label: int) -> None:
        self._do("split", edits.split(self._findings, label))

    def merge(self, labels: Sequence[int]) -> None:
        self._do("merge", edits.merged(self._findings, labels))

    def paint_lungs(self, box: Box, values: np.ndarray) -> None:
        lungs = self._findings.lungs
        differs = Box.bounding(values if lungs is None else values != lungs[box.slices])
        if not differs.is_empty:
            patch = _Lungs(values[differs.slices].astype(np.uint8), differs.shifted(box.start))
            self._do("paint lungs", replace(self._findings, lungs_corrected=True), patch)

    # Whole results

    def take_results(self, results: Findings) -> None:
        """Take a model's results in place of the earlier ones. Hand work stays, on the lungs too."""
        keep_lungs = self._findings.lungs_corrected or results.lungs is None
        findings = edits.with_results(self._findings, results)
        self._do("analyze", findings, None if keep_lungs else _Lungs(results.lungs), moves_threshold=True)

    def load(self, findings: Findings) -> None:
        """Replace everything, as opening a saved review does."""
        self._do("open", replace(findings, scan=self._findings.scan), _Lungs(findings.lungs), moves_threshold=True)

    def take_ratings(self, rated: Sequence[Nodule]) -> None:
        """Take a classifier's ratings for the outlines that have not changed since it saw them. Not a step."""
        seen = {(nodule.label, nodule.mask): nodule for nodule in rated}
        pairs = [(old, seen.get((old.label, old.mask))) for old in self._findings.nodules]
        updated = [replace(old, malignancy=new.malignancy, ratings=new.ratings) for old, new in pairs if new]
        if updated:
            self._amend(edits.with_nodules(self._findings, updated))

    def _set(self, name: str, labels: Sequence[int], **fields: Any) -> None:
        nodules = map(self.nodule, labels)
        changed = [replace(n, **fields) for n in nodules if any(getattr(n, key) != fields[key] for key in fields)]
        if changed:
            self._do(name, edits.with_nodules(self._findings, changed))

    def _reshape(self, name: str, label: int, outline: Callable[[Nodule], Mask]) -> None:
        findings = edits.reshaped(self._findings, label, outline(self.nodule(label)))
        if findings is not self._findings:
            self._do(name, findings)

    def _do(self, name: str, findings: Findings, lungs: _Lungs | None = None, moves_threshold: bool = False) -> None:
        self._redo.clear()
        self._go_to(_Step(name, findings, lungs, moves_threshold), self._undo)

    def _go_to(self, step: _Step, way_back: deque[_Step]) -> None:
        now = self._findings
        lungs, restore = (now.lungs, None) if step.lungs is None else self._swap_lungs(step.lungs)
        way_back.append(_Step(step.name, replace(now, lungs=None), restore, step.moves_threshold))
        threshold = (step.findings if step.moves_threshold else now).min_confidence
        changed = None if step.lungs is None else step.lungs.box or now.scan.geometry.box
        self._amend(replace(step.findings, lungs=lungs, min_confidence=threshold), changed)

    def _swap_lungs(self, new: _Lungs) -> tuple[np.ndarray | None, _Lungs]:
        """The mask with `new` put in, and what would take it out again."""
        lungs = self._findings.lungs
        if new.box is None:
            self._lungs_shared = True
            return new.values, _Lungs(lungs)
        if lungs is None:
            lungs, restore = np.zeros(self._findings.scan.geometry.shape, np.uint8), _Lungs(None)
        else:
            # A new array object either way, since measurements are cached by the mask's identity.
            lungs = lungs.copy() if self._lungs_shared else lungs.view()
            restore = _Lungs(lungs[new.box.slices].copy(), new.box)
        self._lungs_shared = False
        lungs[new.box.slices] = new.values
        return lungs, restore

    def _amend(self, findings: Findings, lungs: Box | None = None) -> None:
        self._findings = findings
        for listener in list(self.listeners):
            listener(Change(lungs))
