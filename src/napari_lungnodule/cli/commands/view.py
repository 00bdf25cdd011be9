"""`lungnodule view`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ...core.errors import ReadError
from ..display import open_viewer


def command(
    paths: Annotated[
        list[Path] | None,
        Argument(help="A scan, then any XML, masks or review of it. Or the output folder of a batch."),
    ] = None,
) -> None:
    """Open napari with the Nodules dock."""
    for path in paths or ():
        if not path.exists():
            raise ReadError(f"{path} does not exist.")
    open_viewer(paths or ())
