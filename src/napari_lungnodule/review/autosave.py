"""Hand work is written to the user's data folder as it is done, and stays there until it is saved elsewhere."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from platformdirs import user_data_path

from ..core.errors import LungNoduleError
from ..core.findings import Findings
from ..core.formats import REVIEW_SUFFIX
from ..core.volume import Volume
from ..io.files import absolute
from ..io.review_file import ReviewWriter, fingerprint
from .review import Change, Review

_DELAY_S = 0.3
_DIGIT = "[0-9a-f]"


def autosave_folder() -> Path:
    chosen = os.environ.get("LUNGNODULE_AUTOSAVE")
    return absolute(chosen) if chosen else user_data_path("napari-lungnodule", appauthor=False) / "autosave"


def unsaved(scan: Volume | None = None) -> list[Path]:
    """The autosaved reviews of one scan or of all, the newest first. The folder may hold the user's own files too."""
    written = {}
    for path in autosave_folder().glob(f"{fingerprint(scan) if scan else _DIGIT * 24}-{_DIGIT * 8}{REVIEW_SUFFIX}"):
        with suppress(OSError):
            written[path] = path.stat().st_mtime
    return sorted(written, key=written.__getitem__, reverse=True)


class Autosave:
    """Each sitting has a file of its own, so new work on a scan never replaces work that awaits recovery."""

    def __init__(self, review: Review, truth_path: Callable[[], Path | None] = lambda: None) -> None:
        self.failed: Callable[[str], None] | None = None
        """Told, on another thread, when the work could not be written."""
        self.path: Path | None = None
        self._review, self._truth_path = review, truth_path
        self._written = review.findings
        self._timer: threading.Timer | None = None
        self._writer = ReviewWriter()
        self._lock = threading.Lock()
        review.listeners.append(self._schedule)

    def flush(self) -> bool:
        """Write now. Returns whether the work is safe."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
            # A stroke on the lungs may land while they are written, but then another write follows.
            findings = self._review.findings
            if findings is self._written:
                return True
            try:
                self._write(findings)
            except (LungNoduleError, OSError) as error:
                if self.failed:
                    self.failed(f"Your edits could not be saved automatically, so save the review yourself. {error}")
                return False
            self._written = findings
            return True

    def was_saved(self, findings: Findings) -> None:
        """The user has saved this state, so no copy is needed unless there were edits since."""
        with self._lock, suppress(OSError):
            if findings is self._review.findings:
                self._written = findings
                self._remove()

    def start_afresh(self) -> bool:
        """Leave the work so far in its file, and write to another from now on. Returns whether that work is safe."""
        is_safe, self.path = self.flush(), None
        return is_safe

    def _schedule(self, change: Change) -> None:
        if self._timer is None:
            # No daemon: quitting waits for it.
            self._timer = timer = threading.Timer(_DELAY_S, self.flush)
            timer.start()

    def _write(self, findings: Findings) -> None:
        if not findings.reviewed:
            self._remove()
            return
        folder = autosave_folder()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self.path = self.path or folder / f"{fingerprint(findings.scan)}-{uuid4().hex[:8]}{REVIEW_SUFFIX}"
        self._writer.write(findings, self.path, self._truth_path())

    def _remove(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
