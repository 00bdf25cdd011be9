"""One labelled image, whatever data set it comes from."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from ..core.findings import Findings
from ..core.geometry import Point


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


@dataclass(frozen=True)
class Sphere:
    center: Point
    radius_mm: float


@dataclass(frozen=True, eq=False)
class Truth:
    findings: Findings
    """A nodule without readings counts as agreed on. `lungs` is set where the data set has lung masks."""
    subjects: tuple[int, ...]
    """The labels to learn from and score. A crop's other nodules are neighbours, which have crops of their own."""
    ignored: tuple[Sphere, ...] = ()
    """Places that are neither a nodule nor free of one."""
    rejected: tuple[Sphere, ...] = ()
    """Marks that a person turned down."""
    outlined: bool = True
    """False where the masks are only balls of the given diameter."""


@dataclass(frozen=True, eq=False)
class Case:
    """Cheap to hold: nothing is read until `load`."""

    name: str
    patient: str
    whole: bool
    """A whole scan, and not a crop around one nodule."""
    files: tuple[Path, ...]
    """When one of these changes, the case is prepared for training again."""
    load: Callable[[], Truth]
    split: Split | None = None
    """What the data set states, until `find_cases` has given every case its split."""
    credit: str = ""
