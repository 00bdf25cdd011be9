"""What holds for LIDC-IDRI's patients in every form that their scans come in."""

import re
from functools import cache
from pathlib import Path

from .case import Sphere, Split

LIDC_CREDIT = "LIDC-IDRI (Armato et al. 2011, The Cancer Imaging Archive, CC BY 3.0)"

MASSES = {"LIDC-IDRI-0008": (Sphere((81, 44, -139), 30),)}
"""Real lesions that the readers did not outline, as they are larger than LIDC's limit of 30 mm."""

_UID_ROOT = "1.3.6.1.4.1.14519.5.2.1.6279.6001."
_UID_END = 10
_PATIENT = re.compile(r"LIDC-IDRI-\d{4}|LNDb-\d{4}|\bsub-[A-Za-z0-9]+")


@cache
def _rows() -> list[list[str]]:
    lines = Path(__file__).with_name("lidc_split.txt").read_text("ascii").splitlines()
    return [f"LIDC-IDRI-{line}".split() for line in lines if not line.startswith("#")]


def shipped_split() -> dict[str, Split]:
    """Keeps the patients that the shipped models learned from out of anyone's test split."""
    return {patient: Split(split) for patient, split, *_ in _rows()}


@cache
def _patients() -> dict[str, str]:
    return {end: patient for patient, _, *ends in _rows() for end in ends}


def patient_of_series(uid: str) -> str | None:
    return _patients().get(uid[-_UID_END:]) if uid.startswith(_UID_ROOT) else None


def patient_in(name: str) -> str | None:
    """The patient that a name gives away: by a public data set's ID, a BIDS subject or a series UID."""
    named = _PATIENT.search(name)
    return named[0] if named else patient_of_series(name.rpartition("/")[2])
