"""Opening the viewer from a command."""

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import LungNoduleError

QT_BINDINGS = "PyQt6", "PyQt5", "PySide6"


def why_no_window() -> str | None:
    """Asked beforehand, since Qt aborts the process when it finds no screen."""
    if not any(map(find_spec, QT_BINDINGS)):
        return "the viewer needs Qt, which the extra 'all' installs"
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "there is no display"
    return None


def open_viewer(paths: Sequence[Path]) -> None:
    if cause := why_no_window():
        raise LungNoduleError(f"The window cannot open: {cause}.")
    from ..gui.launch import view

    view(list(paths))
