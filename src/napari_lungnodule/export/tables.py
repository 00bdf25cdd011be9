"""Tables as CSV."""

from __future__ import annotations

from pathlib import PurePath
from typing import TYPE_CHECKING

from ..core.errors import WriteError
from ..io import atomic
from ..io.files import PathLike, absolute

if TYPE_CHECKING:
    from pandas import DataFrame


def write_table(frame: DataFrame, path: PathLike) -> None:
    """UTF-8, without the index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    target = absolute(path)
    if target.suffix.lower() != ".csv":
        raise WriteError(f"{target} could not be written: a table's name must end in .csv.")
    safe = frame.rename(columns=_as_text)
    for place, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "biufcmM":
            safe.isetitem(place, safe.iloc[:, place].astype(object).map(_as_text))
    atomic.write_text(target, safe.to_csv(index=False, lineterminator="\r\n"))


def _as_text(value: object) -> object:
    if not isinstance(value, str | PurePath):
        return value
    # A file's name need not be Unicode, which pandas refuses where pyarrow holds its text.
    text = str(value).encode(errors="replace").decode()
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")) else text
