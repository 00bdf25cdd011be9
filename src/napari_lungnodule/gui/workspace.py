"""What all parts of the dock share: the viewer, the scan being worked on, the selection and the messages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from ..core.errors import LungNoduleError
from ..core.findings import Nodule, State
from ..core.progress import Progress
from ..measure.comparison import Pair, match
from ..review import EditError, Review
from ..review.case import Case
from .jobs import Job, Jobs, Lane, Result, plain_message
from .links import Role


class Message(NamedTuple):
    text: str
    is_error: bool = False
    actions: Sequence[tuple[str, Callable[[], object]]] = ()


def key_of(pair: Pair) -> int:
    """What a row is selected by: its nodule's label, or minus the true label where the nodule was missed."""
    return pair.found.label if pair.found else -pair.nodule.label


class Workspace(QObject):
    case_changed = Signal()
    case_shown = Signal()
    """Follows `case_changed` and `changed`, once all parts have caught up with a new case."""
    changed = Signal()
    """The findings, the truth or the runs are not what they were."""
    selection_changed = Signal()
    said = Signal(Message)
    offered = Signal(Message)
    """A question that stays until it is answered or the scan changes."""
    settling = Signal()
    """Asks that whatever has happened to the layers be taken in now."""
    closing = Signal()
    """The dock is leaving a window that stays."""

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.case: Case | None = None
        self.layers: dict[Role, Layer] = {}
        """The layers that show the case."""
        self.pairs: list[Pair] = []
        """The shown nodules, the missed ones and then the rejected ones."""
        self.selection: list[int] = []
        self.jobs = Jobs(self)
        self.jobs.failed.connect(self.warn)
        self.cleanup = ExitStack()
        self.cleanup.callback(self._let_go)
        self.cleanup.callback(self.jobs.cancel_lane, Lane.MODELS)
        self.cleanup.callback(self.jobs.cancel_lane, Lane.AHEAD)

    @property
    def review(self) -> Review:
        if self.case is None:
            raise LungNoduleError("Open a chest CT first.")
        return self.case.review

    @property
    def selected(self) -> Pair | None:
        return next((pair for pair in self.pairs if self.selection[:1] == [key_of(pair)]), None)

    @property
    def nodule(self) -> Nodule | None:
        """The selected nodule, unless the row is a missed one."""
        return pair.found if (pair := self.selected) else None

    def labels(self) -> list[int]:
        labels = [key for key in self.selection if key > 0]
        if not labels:
            raise EditError("Select a found nodule first." if self.selection else "Select a nodule first.")
        return labels

    def label(self) -> int:
        return self.labels()[0]

    def select(self, keys: Sequence[int]) -> None:
        known = set(map(key_of, self.pairs))
        if (keys := [key for key in keys if key in known]) != self.selection:
            self.selection = keys
            self.selection_changed.emit()

    def leave_case(self) -> None:
        """Save the work and let go of it. `set_case` must follow, and only then is the window redrawn."""
        self.jobs.cancel_lane(Lane.MODELS)
        self._let_go()
        self.say("")
        self.offered.emit(Message(""))
        self.case_changed.emit()

    def set_case(self, case: Case | None, layers: dict[Role, Layer]) -> None:
        self.case, self.layers = case, layers
        if case:
            case.autosave.failed = self._autosave_failed
            self.case_changed.emit()
        self.refresh()
        self.selection_changed.emit()
        if case:
            self.case_shown.emit()

    def add_above_scan(self, layer: Layer) -> None:
        """Under the outlines, and without becoming the layer that tools act on."""
        layers = self.viewer.layers
        active = layers.selection.active
        layers.insert(layers.index(self.layers[Role.SCAN]) + 1, layer)
        layers.selection.active = active

    def refresh(self) -> None:
        self.pairs = self._pairs(self.case) if self.case else []
        self.changed.emit()
        self.select(self.selection)

    def attempt(self, action: Callable[[], object]) -> None:
        """Do what the user asked. A failure becomes a plain message."""
        try:
            self.settling.emit()
            action()
        except Exception as error:
            self.warn(plain_message(error))

    def run(
        self,
        work: Callable[[Progress], Result],
        done: Callable[[Result], object],
        step: str = "",
        lane: Lane = Lane.MODELS,
    ) -> Job:
        """Start a job for the present scan. Its result is dropped if another scan is shown by then."""
        case = self.case

        def deliver(result: Result) -> None:
            self.settling.emit()
            if self.case is case:
                done(result)

        return self.jobs.start(work, deliver, step, lane)

    def handler(self, action: Callable[[], object]) -> Callable[..., None]:
        """`action` as a slot or key binding, whatever arguments those bring."""

        def handle(*_: Any) -> None:
            self.say("")
            self.attempt(action)

        return handle

    def say(self, text: str) -> None:
        self.said.emit(Message(text))

    def warn(self, text: str) -> None:
        self.said.emit(Message(text, True))

    def listen(self, emitter: Any, callback: Callable[..., object], until: ExitStack | None = None) -> None:
        """Connect to one of napari's events, for as long as the dock or `until` lasts."""
        emitter.connect(callback)
        (until or self.cleanup).callback(emitter.disconnect, callback)

    @staticmethod
    def _pairs(case: Case) -> list[Pair]:
        findings = case.review.findings
        rejected = [Pair(nodule, None) for nodule in findings.nodules if nodule.state is State.REJECTED]
        return match(findings, case.truth) + rejected

    def _autosave_failed(self, text: str) -> None:
        with suppress(RuntimeError):  # The dock may be gone.
            self.warn(text)

    def _let_go(self) -> None:
        if self.case:
            self.case.autosave.flush()
            self.case.autosave.failed = None
        self.case, self.layers, self.pairs, self.selection = None, {}, [], []
