"""The few facts that are needed from each DICOM file, read without its pixels."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from io import BytesIO
from math import isfinite
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.filereader import read_dataset, read_partial
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ExplicitVRLittleEndian

from ...core.errors import ReadError
from ...core.geometry import Point
from .. import limits
from ..files import open_file, reading

_COLUMNS, _PIXEL_DATA = 0x00280011, 0x7FE00010
_UNDEFINED_LENGTH = 0xFFFFFFFF
_MOST_INFLATED_BYTES = 2**30
_KEYWORDS = """
    ImageType SOPClassUID SOPInstanceUID Modality SeriesDescription SliceThickness StudyInstanceUID SeriesInstanceUID
    SeriesNumber AcquisitionNumber InstanceNumber ImagePositionPatient ImageOrientationPatient SamplesPerPixel
    NumberOfFrames Rows Columns PixelSpacing BitsAllocated BitsStored HighBit PixelRepresentation RescaleIntercept
    RescaleSlope FrameOfReferenceUID SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
"""
_TAGS = {keyword: Tag(tag_for_keyword(keyword) or 0) for keyword in _KEYWORDS.split()}


@dataclass(frozen=True)
class Encoding:
    """How a file stores its pixels. `offset` is None where it has none, and `length` where they are compressed."""

    syntax: str
    offset: int | None
    length: int | None
    shape: tuple[int, int]
    samples: int
    bits_allocated: int
    bits_stored: int
    high_bit: int
    signed: bool
    frame_count: int


@dataclass(frozen=True, eq=False)
class Frame:
    """One image. A tag that is absent is an empty tuple."""

    file: Path
    index: int
    uid: str
    encoding: Encoding
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    slope: float
    intercept: float
    thickness: float | None
    instance: float
    acquisition: str
    image_type: str

    @property
    def missing_tag(self) -> str:
        """The first tag that it lacks, of those that place it in the patient."""
        if len(self.position) != 3:
            return "ImagePositionPatient"
        if len(self.orientation) != 6:
            return "ImageOrientationPatient"
        return "" if len(self.pixel_spacing) == 2 and min(self.pixel_spacing) > 0 else "PixelSpacing"

    @property
    def is_placed(self) -> bool:
        return not self.missing_tag

    @property
    def origin(self) -> Point:
        x, y, z = self.position
        return x, y, z

    @property
    def normal(self) -> np.ndarray:
        down, across = self.steps
        normal = np.cross(across, down)
        return normal / np.linalg.norm(normal)

    @property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The LPS steps to the next row and the next column. PixelSpacing gives the rows' first."""
        across, down = axes = np.reshape(self.orientation, (2, 3))
        if np.abs(axes @ axes.T - np.eye(2)).max() > 0.02:
            raise ReadError(f"{self.file} has an ImageOrientationPatient that is not two unit vectors at right angles.")
        row_mm, column_mm = self.pixel_spacing
        return down * row_mm / np.linalg.norm(down), across * column_mm / np.linalg.norm(across)


def looks_like_dicom(head: bytes) -> bool:
    """From a file's first 132 bytes. Without a preamble, a file starts with a tag of group 2 or 8."""
    return b"DICM" in (head[128:132], head[:4]) or (
        head[:2] in (b"\2\0", b"\x08\0", b"\0\x08") and 0 in head[2:4] and len(head) >= 132
    )


def open_dicom(path: Path) -> BinaryIO:
    """The file in a form that pydicom reads safely: with a preamble, and inflated within a limit."""
    file = open_file(path)
    head = file.read(1024)
    file.seek(0)
    if head[:4] == b"DICM" and head[128:132] != b"DICM":
        with file:
            file = BytesIO(bytes(128) + file.read())
    deflated = DeflatedExplicitVRLittleEndian.encode()
    if deflated not in head:
        return file
    with file:
        file.seek(132 if b"DICM" in (head[:4], head[128:132]) else 0)
        read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        body = inflater.decompress(file.read(), _MOST_INFLATED_BYTES)
    if inflater.unconsumed_tail:
        raise ReadError(f"{path} expands past the limit of {_MOST_INFLATED_BYTES // 2**20:,} MiB for a deflated file.")
    return BytesIO(bytes(128) + b"DICM\2\0\x10\0UI\x14\0" + ExplicitVRLittleEndian.encode() + b"\0" + body)


class Header:
    """Values are parsed from their bytes, which takes a tenth of the time of pydicom's checked types.

    A `brief` header ends at the size of the image, before the long sequences of a SEG, SR or multi-frame file.
    """

    def __init__(self, path: Path, *, brief: bool = False) -> None:
        self.path = path
        pixels: list[tuple[str | None, int]] = []

        def at_pixels(tag: int, vr: str | None, length: int) -> bool:
            number = int(tag)  # a tag's own comparison is slow
            if number == _PIXEL_DATA:
                pixels.append((vr, length))
            return number == _PIXEL_DATA or (brief and number > _COLUMNS)

        with reading(path, "DICOM"), open_dicom(path) as file:
            self._dataset = read_partial(file, at_pixels, force=True, specific_tags=list(_TAGS.values()))
            self._pixels = (file.tell() + (12 if pixels[-1][0] else 8), pixels[-1][1]) if pixels else None

    def text(self, keyword: str) -> str:
        return _text(self._dataset, keyword)

    @property
    def description(self) -> str:
        with reading(self.path, "DICOM"):
            return " ".join(str(self._dataset.get("SeriesDescription") or "").split())

    def frames(self) -> list[Frame]:
        with reading(self.path, "DICOM"):
            encoding = self._encoding()
            per_frame = self._dataset.get("PerFrameFunctionalGroupsSequence")
            if not per_frame:
                return [self._frame(encoding, 0, [])]
            if len(per_frame) != encoding.frame_count:
                raise ValueError(f"it describes {len(per_frame)} frames and holds {encoding.frame_count}")
            shared = list(self._dataset.get("SharedFunctionalGroupsSequence") or [])
            return [self._frame(encoding, index, [groups, *shared]) for index, groups in enumerate(per_frame)]

    def _encoding(self) -> Encoding:
        dataset = self._dataset
        offset, length = self._pixels or (None, None)
        little_endian = dataset.original_encoding[1]
        syntax = _raw(dataset.file_meta, Tag(0x00020010)) or (
            ExplicitVRLittleEndian if little_endian else ExplicitVRBigEndian
        )

        def whole(keyword: str, default: int = 0) -> int:
            value = _raw(dataset, _TAGS[keyword])
            if isinstance(value, bytes):
                return int.from_bytes(value, "little" if little_endian else "big") if value else default
            return default if value is None else int(value)

        allocated = whole("BitsAllocated")
        stored = whole("BitsStored") or allocated
        encoding = Encoding(
            syntax=_as_text(syntax),
            offset=offset,
            length=None if length == _UNDEFINED_LENGTH else length,
            shape=(whole("Rows"), whole("Columns")),
            samples=whole("SamplesPerPixel", 1),
            bits_allocated=allocated,
            bits_stored=stored,
            high_bit=whole("HighBit", stored - 1),
            signed=bool(whole("PixelRepresentation")),
            frame_count=int((_numbers(dataset, "NumberOfFrames") or (1,))[0]) or 1,
        )
        if offset is not None:
            limits.check_voxels((encoding.frame_count, *encoding.shape), self.path)
        return encoding

    def _frame(self, encoding: Encoding, index: int, groups: list[Dataset]) -> Frame:
        def holder(sequence: str) -> Dataset:
            return next((group[sequence].value[0] for group in groups if group.get(sequence)), self._dataset)

        measures, rescale = holder("PixelMeasuresSequence"), holder("PixelValueTransformationSequence")
        return Frame(
            file=self.path,
            index=index,
            uid=self.text("SOPInstanceUID"),
            encoding=encoding,
            position=_numbers(holder("PlanePositionSequence"), "ImagePositionPatient"),
            orientation=_numbers(holder("PlaneOrientationSequence"), "ImageOrientationPatient"),
            pixel_spacing=_numbers(measures, "PixelSpacing"),
            slope=(_numbers(rescale, "RescaleSlope") or (1.0,))[0],
            intercept=(_numbers(rescale, "RescaleIntercept") or (0.0,))[0],
            thickness=_hint(measures, "SliceThickness"),
            instance=_hint(self._dataset, "InstanceNumber") or 0,
            acquisition=self.text("AcquisitionNumber"),
            image_type=self.text("ImageType").upper(),
        )


def _raw(dataset: Dataset, tag: Any) -> Any:
    element = dataset.get_item(tag, keep_deferred=True)
    return None if element is None else element.value


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1").strip("\0 ")
    if isinstance(value, str | int | float):
        return str(value)
    return "\\".join(map(str, value or ()))


def _text(dataset: Dataset, keyword: str) -> str:
    return _as_text(_raw(dataset, _TAGS[keyword]))


def _numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    text = _text(dataset, keyword)
    try:
        # A comma never separates DICOM values, so it can only be some locale's decimal point.
        numbers = tuple(map(float, text.replace(",", ".").split("\\"))) if text else ()
    except ValueError:
        numbers = (float("nan"),)
    if not all(isfinite(number) and abs(number) < 1e10 for number in numbers):
        raise ValueError(f"its {keyword} is {text[:60]!r}")
    return numbers


def _hint(dataset: Dataset, keyword: str) -> float | None:
    """A number that nothing depends on, so that a bad one does not stop the scan from opening."""
    try:
        return next(iter(_numbers(dataset, keyword)), None)
    except ValueError:
        return None
