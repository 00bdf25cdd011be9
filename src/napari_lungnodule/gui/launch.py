"""Start napari with the dock open."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import LungNoduleError

if TYPE_CHECKING:
    from napari import Viewer

    from .dock import NoduleDock

_DOCK_NAME = "Nodules (Lung Nodule)"
_ROOMY = 1300


def view(paths: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Open scans, their outlines, a review or a batch's output, and return when the window closes."""
    _, dock = open_window(paths)
    import napari

    napari.run()
    dock.workspace.cleanup.close()


def open_window(paths: Iterable[str | os.PathLike[str]] = ()) -> tuple[Viewer, NoduleDock]:
    files = [Path(path).expanduser() for path in paths]
    if missing := next((file for file in files if not file.exists()), None):
        raise LungNoduleError(f"{missing} does not exist.")
    _prepare()
    import napari

    viewer = napari.Viewer(title="Lung Nodule")
    dock = nodule_dock(viewer)
    if (window := dock.window()) is not None and window.width() < _ROOMY:
        window.showMaximized()
    dock.sources.open(files)
    return viewer, dock


def nodule_dock(viewer: Viewer) -> NoduleDock:
    """The window's dock, opened under the name that the Plugins menu knows it by."""
    from .dock import NoduleDock

    for widget in viewer.window.dock_widgets.values():
        if isinstance(widget, NoduleDock):
            return widget
    dock = NoduleDock(viewer)
    viewer.window.add_dock_widget(dock, name=_DOCK_NAME)
    return dock


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _prepare() -> None:
    if not has_display():
        raise LungNoduleError("There is no display to open a window on. `lungnodule analyze` needs none.")
    # Without a name for its windows Qt reads the command line, which PyQt5 5.15.13 has left dangling.
    os.environ.setdefault("RESOURCE_NAME", "napari")
    if sys.platform == "win32":  # torch's libraries are reported not to load after PyQt5's.
        import_module("torch")
    try:
        import_module("napari.qt")
    except ImportError as error:
        cause = str(error).strip().partition("\n")[0]
        raise LungNoduleError(f'The window needs Qt: pip install "napari-lungnodule[all]". {cause}') from error
