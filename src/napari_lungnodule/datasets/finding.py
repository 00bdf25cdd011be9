"""Which data sets lie in the folders that a user names."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from ..core.errors import ReadError
from .case import Case
from .crops import crop_cases
from .splits import assign_splits
from .tcia import tcia_cases

_LAYOUTS = crop_cases, tcia_cases


def find_cases(folders: Iterable[str | PathLike[str]]) -> list[Case]:
    """The cases in each folder, each with its split."""
    cases: dict[str, Case] = {}
    for folder in map(Path, folders):
        found = next(filter(None, (layout(folder) for layout in _LAYOUTS)), None)
        if not found:
            raise ReadError(f"{folder} holds no labelled scans.")
        cases |= {case.name: case for case in found}
    return assign_splits(list(cases.values()))
