"""Whose a DICOM file is, quickly enough to ask of every folder in an archive."""

import re
from pathlib import Path
from struct import pack
from typing import NamedTuple

from ..core.errors import ReadError
from ..io.dicom.header import looks_like_dicom, open_dicom
from ..io.files import open_file, reading

_HEAD_BYTES = 8192
_TAGS = (0x0008, 0x0060), (0x0010, 0x0020), (0x0020, 0x000D), (0x0020, 0x000E)
# A tag, and a short value's length, in explicit or implicit little endian.
_ELEMENTS = [re.compile(re.escape(pack("<HH", *tag)) + rb"(?:[A-Z]{2}(.)\0|(.)\0\0\0)", re.DOTALL) for tag in _TAGS]
_ROWS = pack("<HH", 0x0028, 0x0010)


class Identity(NamedTuple):
    modality: str
    patient: str = ""
    study_uid: str = ""
    series_uid: str = ""


def identify(file: Path) -> Identity | None:
    """None for a file that is not DICOM, or is damaged. A file that is no CT slice may give only its modality."""
    try:
        with reading(file, "DICOM"):
            with open_file(file) as stream:
                head = stream.read(_HEAD_BYTES)
            return (_spotted(head) or _parsed(file)) if looks_like_dicom(head) else None
    except ReadError:
        return None


def _spotted(head: bytes) -> Identity | None:
    """The values, where each tag plainly stands once. Twenty times as quick as parsing."""
    values = []
    for element in _ELEMENTS:
        found = list(element.finditer(head))
        if len(found) != 1:
            return None
        start, length = found[0].end(), (found[0][1] or found[0][2])[0]
        values.append(head[start : start + length].decode("latin-1").strip("\0 "))
        if values[0] != "CT":
            return Identity(values[0]) if values[0].isupper() else None
    return Identity(*values) if _ROWS in head else None


def _parsed(file: Path) -> Identity | None:
    from pydicom import dcmread

    with open_dicom(file) as stream:
        header = dcmread(stream, stop_before_pixels=True, force=True, specific_tags=list(_TAGS))
    values = [str(header[tag].value or "") if tag in header else "" for tag in _TAGS]
    return Identity(values[0].upper(), *values[1:]) if values[3] else None
