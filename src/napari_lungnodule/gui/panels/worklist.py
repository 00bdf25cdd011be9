"""Stepping through a batch's scans, with the next one read ahead."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from ...core.errors import LungNoduleError
from ...core.formats import Extra
from ...core.volume import Volume
from ...io.batch_folder import BatchScan
from ...review import worklist
from ...review.opening import Opened
from ..commands import Commands, with_key
from ..jobs import Job, Lane
from ..saving import Saving
from ..sources import Sources
from ..workspace import Workspace
from .widgets import button, combo, label, row


class WorklistPanel(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands, sources: Sources, saving: Saving) -> None:
        super().__init__()
        self.entries: list[BatchScan] = []
        self.position: int | None = None
        """Which of the entries is shown, if one is."""
        self._workspace, self._sources, self._saving = workspace, sources, saving
        self._reviewed: set[int] = set()
        self._handed_in: set[int] = set()
        """Never read ahead, since their review may still be on its way to the disk."""
        self._wanted: int | None = None
        self._reading: tuple[int, Job] | None = None
        self._ahead: tuple[int, Opened] | None = None
        self.scans = combo("The scans of the batch. ✓ reviewed")
        self.scans.activated.connect(workspace.handler(lambda: self.go_to(self.scans.currentIndex())))
        self.count = label(quiet=True)
        commands.define("previous scan", partial(self.step, -1))
        commands.define("next scan", partial(self.step, 1))
        commands.define("reviewed", self.finish)
        back, on, self.done = (
            button(text, with_key(tip, command), commands.slot(command))
            for command, text, tip in (
                ("previous scan", " ‹ ", "Previous scan"),  # noqa: RUF001
                ("next scan", " › ", "Next scan"),  # noqa: RUF001
                ("reviewed", "✓ Reviewed", "Save this scan's review and results, and go to the next"),
            )
        )
        row(back, self.scans, on, self.count, self.done, parent=self)
        sources.batch_found.connect(self.open)
        workspace.case_changed.connect(self._follow_case)
        workspace.cleanup.callback(setattr, self, "_ahead", None)
        self.hide()

    def open(self, output: Path) -> None:
        def read(_: object) -> tuple[list[BatchScan], set[int]]:
            entries = worklist.reviewable(output)
            return entries, {index for index, entry in enumerate(entries) if entry.review.exists()}

        def done(listed: tuple[list[BatchScan], set[int]]) -> None:
            self._forget_ahead()
            (self.entries, self._reviewed), self.position = listed, None
            self._handed_in.clear()
            self.scans.clear()
            self.scans.addItems([self._title(index) for index in range(len(self.entries))])
            self._show_count()
            self.show()
            self.go_to(self._next_waiting(-1) or 0)

        self._sources.begin(self._workspace.jobs.start(read, done, "Reading the batch", Lane.FILES))

    def step(self, by: int) -> None:
        if self.entries:
            self.go_to((self.scans.currentIndex() + by) % len(self.entries))

    def go_to(self, index: int) -> None:
        self.scans.setCurrentIndex(index)
        self._wanted = index
        if self._ahead and self._ahead[0] == index:
            self._arrived(index, self._ahead[1])
            return
        if not (self._reading and self._reading[0] == index and not self._reading[1].cancelled):
            self._read(index, Lane.FILES)
        assert self._reading
        self._reading[1].step = "Opening"
        self._sources.begin(self._reading[1])

    def finish(self) -> None:
        if (index := self.position) is None:
            raise LungNoduleError("The scan that is shown is not one of a worklist.")
        entry = self.entries[index]

        def saved() -> None:
            if self.entries[index : index + 1] == [entry]:
                self._reviewed.add(index)
                self.scans.setItemText(index, self._title(index))
                self._show_count()
                if len(self._reviewed) == len(self.entries):
                    self._workspace.say("Every scan of this batch is reviewed.")

        extras = [extra for extra in Extra if (entry.folder / extra.file_name).exists()]
        self._saving.write_results(entry.folder, extras, saved)
        self._handed_in.add(index)
        if (following := self._next_waiting(index)) is not None:
            self.go_to(following)

    def _read(self, index: int, lane: Lane) -> None:
        def failed(message: str) -> None:
            self._reading = None
            if self._wanted == index:
                self._workspace.warn(message)

        self._forget_ahead()
        work, done = partial(worklist.load, self.entries[index]), partial(self._arrived, index)
        self._reading = index, self._workspace.jobs.start(work, done, "", lane, failed)

    def _arrived(self, index: int, opened: Opened) -> None:
        self._reading = self._ahead = None
        if index != self._wanted:
            self._ahead = index, opened
            return
        self._sources.begin(None)
        self._sources.show(opened)
        self.position, self._wanted = index, None
        self.done.setEnabled(True)
        following = self._next_waiting(index)
        following = index + 1 if following is None else following
        if following < len(self.entries) and following not in self._handed_in:
            self._read(following, Lane.AHEAD)

    def _forget_ahead(self) -> None:
        if self._reading:
            self._reading[1].cancel()
        self._reading = self._ahead = None

    def _follow_case(self) -> None:
        """Reviewed must never file another patient's work under this entry."""
        case = self._workspace.case
        if case and not (self.position is not None and _is_of(case.scan, self.entries[self.position])):
            self.position = None
        self.done.setEnabled(case is not None and self.position is not None)

    def _next_waiting(self, index: int) -> int | None:
        others = (*range(index + 1, len(self.entries)), *range(max(index, 0)))
        return next((other for other in others if other not in self._reviewed), None)

    def _title(self, index: int) -> str:
        return ("✓ " if index in self._reviewed else "") + self.entries[index].name

    def _show_count(self) -> None:
        self.count.setText(f"{len(self._reviewed)} of {len(self.entries)}")


def _is_of(scan: Volume, entry: BatchScan) -> bool:
    return scan.source.path == entry.source and scan.name == entry.name
