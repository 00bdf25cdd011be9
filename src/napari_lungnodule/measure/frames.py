"""Rows of plain values as a pandas table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
"""A value that is not known is None."""

_DTYPES = {int: "Int64", float: "float64", bool: "bool", str: "object"}


def as_frame(rows: Sequence[Row], columns: Mapping[str, type]) -> pd.DataFrame:
    """The columns and their types are the same with no rows, and labels stay whole numbers beside blanks."""
    import pandas as pd

    return pd.DataFrame(
        {name: pd.Series([row.get(name) for row in rows], dtype=_DTYPES[kind]) for name, kind in columns.items()}
    )
