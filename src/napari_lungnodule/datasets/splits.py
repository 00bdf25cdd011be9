"""The split by patient. A patient's split follows from the ID alone, so it holds as data is added."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from .case import Case, Split

TEST_SHARE, VALIDATION_SHARE = 0.15, 0.11


def lot(patient: str, purpose: str) -> float:
    """A number from 0 to 1 that is fixed for a patient."""
    return int.from_bytes(sha256(f"{purpose}:{patient}".encode()).digest()[:4]) / 2**32


def assign_splits(cases: Sequence[Case]) -> list[Case]:
    """A split that any data set states for a patient holds for all their cases. Validation is a part of `train`."""
    stated = {case.patient: case.split for case in sorted(cases, key=lambda c: c.split is Split.TEST) if case.split}

    def split_of(patient: str) -> Split:
        split = stated.get(patient, Split.TEST if lot(patient, "test") < TEST_SHARE else Split.TRAIN)
        return Split.VALIDATION if split is Split.TRAIN and lot(patient, "held out") < VALIDATION_SHARE else split

    return [replace(case, split=split_of(case.patient)) for case in cases]
