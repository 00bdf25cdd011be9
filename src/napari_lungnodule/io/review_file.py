"""A review as one JSON file. It names its scan and holds no image data."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ..core.box import Box, Index
from ..core.errors import ReadError
from ..core.findings import Findings, Mark, Nodule, NoduleType, Origin, Reading, State
from ..core.formats import check_version
from ..core.geometry import Geometry
from ..core.mask import Mask
from ..core.progress import Progress, silent
from ..core.ratings import SCALES
from ..core.volume import Volume
from . import limits
from .atomic import write_text
from .files import PathLike, absolute, on_disk, reading
from .scan import read_scan

_FORMAT, _VERSION = "lungreview", 1
_MAX_BYTES = 256 * 2**20
# The boxes of all masks together may cover the scan this many times.
_MAX_COVER = 16


def _on_scale(ratings: dict[str, int]) -> dict[str, int]:
    if not all(1 <= value <= SCALES.get(name, 0) for name, value in ratings.items()):
        raise ValueError("holds a rating outside LIDC's scales")
    return ratings


_Share = Annotated[float, Field(ge=0, le=1)]
_Ratings = Annotated[dict[str, int], AfterValidator(_on_scale)]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _Mask(_Part):
    start: Index
    stop: Index
    bits: str


class _Reading(_Part):
    reader: int
    mask: _Mask
    ratings: _Ratings
    name: str


class _Nodule(_Part):
    label: int = Field(ge=1, lt=2**32)
    origin: Origin
    state: State
    confidence: _Share | None
    malignancy: _Share | None
    ratings: dict[str, float]
    own_ratings: _Ratings
    own_type: NoduleType | None
    note: str
    mask: _Mask
    outlines: dict[str, _Mask]
    readings: list[_Reading]


class Place(_Part):
    """Where another file was, and the way to it from the review, which still leads there if both have moved."""

    absolute: str
    relative: str | None

    def find(self, review: Path) -> Path | None:
        places = [*([absolute(review.parent / self.relative)] if self.relative else []), Path(self.absolute)]
        return next((place for place in places if on_disk(place).exists()), None)


class Header(_Part):
    """What a review says about its scan."""

    name: str
    series_uid: str | None
    fingerprint: str
    shape: Index
    affine: list[list[float]]
    place: Place | None
    truth: Place | None

    def describes(self, scan: Volume) -> bool:
        if not scan.geometry.matches(Geometry(self.shape, np.array(self.affine))):
            return False
        same_series = self.series_uid is not None and self.series_uid == scan.source.series_uid
        return same_series or self.fingerprint == fingerprint(scan)


class _Review(_Part):
    scan: Header
    models: dict[str, str]
    notices: tuple[str, ...]
    min_confidence: _Share
    lungs_corrected: bool
    marks: tuple[Mark, ...]
    nodules: list[_Nodule] = Field(max_length=limits.MAX_NODULES)
    deleted: list[_Mask]
    lungs: dict[Annotated[int, Field(ge=1, le=255)], _Mask] | None


_fingerprints: WeakKeyDictionary[Volume, str] = WeakKeyDictionary()


def fingerprint(scan: Volume) -> str:
    """A digest of a sample of the voxels. It tells apart patients on one grid, and says nothing about them."""
    if scan not in _fingerprints:
        sample = scan.array[tuple(slice(None, None, max(size // 100, 1)) for size in scan.array.shape)]
        voxels = np.rint(np.clip(sample, -1000, 1000).astype(np.float32)).astype("<i2")
        _fingerprints[scan] = hashlib.sha256(repr(scan.array.shape).encode() + voxels.tobytes()).hexdigest()[:24]
    return _fingerprints[scan]


def same_scan(one: Volume, other: Volume) -> bool:
    return one is other or (one.geometry.matches(other.geometry) and fingerprint(one) == fingerprint(other))


def write_review(findings: Findings, path: PathLike, truth: Path | None = None) -> None:
    """Write all findings, hidden and rejected ones too. `truth` is the file that they were compared with."""
    ReviewWriter().write(findings, path, truth)


class ReviewWriter:
    """For writing one review again and again. The lung mask, which takes longest, is encoded only when it is new."""

    def __init__(self) -> None:
        self._lungs: np.ndarray | None = None
        self._encoded: dict[int, Any] | None = None

    def write(self, findings: Findings, path: PathLike, truth: Path | None = None) -> None:
        path, scan = absolute(path), findings.scan
        if findings.lungs is not self._lungs:
            self._encoded = None if findings.lungs is None else _encode_lungs(findings.lungs)
            self._lungs = findings.lungs
        header = {
            "name": scan.name,
            "series_uid": scan.source.series_uid,
            "fingerprint": fingerprint(scan),
            "shape": scan.geometry.shape,
            "affine": scan.geometry.affine.tolist(),
            "place": _place(scan.source.path, path),
            "truth": _place(truth, path),
        }
        fields = {name: getattr(findings, name) for name in _Review.model_fields}
        document = {"format": _FORMAT, "version": _VERSION, **fields, "scan": header, "lungs": self._encoded}
        write_text(path, json.dumps(document, default=_plain, allow_nan=False))


def read_review(path: PathLike, scan: Volume) -> Findings:
    path = absolute(path)
    with reading(path, "a review"):
        review = _load(path)
        if not review.scan.describes(scan):
            raise ReadError(f"{path} is a review of another scan ({review.scan.name}), not of {scan.name}.")
        return _findings(review, scan)


def review_header(path: PathLike) -> Header:
    path = absolute(path)
    with reading(path, "a review"):
        return _load(path).scan


def review_scan(path: PathLike, progress: Progress = silent) -> Volume:
    """Open the scan that a review is of."""
    path, header = absolute(path), review_header(path)
    place = header.place.find(path) if header.place else None
    if place is None:
        was = f", which was at {header.place.absolute}" if header.place else ""
        raise ReadError(f"{path} is a review of {header.name}{was}. Open that scan first, and then the review.")
    return replace(read_scan(place, header.series_uid, progress), name=header.name)


def _load(path: Path) -> _Review:
    if not path.is_file() and path.exists():
        raise ReadError(f"{path} is not a file.")
    if path.stat().st_size > _MAX_BYTES:
        raise ReadError(f"{path} is larger than the limit of {_MAX_BYTES // 2**20} MiB for a review.")
    document = json.loads(path.read_bytes())
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ReadError(f"{path} is not a review.")
    check_version(path, document, "version", _VERSION)
    try:
        return _Review.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ReadError(f"{path} is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error


def _findings(review: _Review, scan: Volume) -> Findings:
    grid = scan.geometry.box
    room = max(_MAX_COVER * prod(grid.shape), 2**28)

    def mask(stored: _Mask) -> Mask:
        nonlocal room
        box = Box.between(stored.start, stored.stop)
        room -= (count := prod(box.shape))
        if box & grid != box or room < 0:
            raise ValueError("its masks do not fit the scan")
        stream = zlib.decompressobj()
        bits = stream.decompress(b64decode(stored.bits), count // 8 + 2)
        if not stream.eof or len(bits) != (count + 7) // 8:
            raise ValueError("a mask is damaged")
        return Mask.of(np.unpackbits(np.frombuffer(bits, np.uint8), count=count).reshape(box.shape), box.start)

    def nodule(stored: _Nodule) -> Nodule:
        readings = tuple(Reading(each.reader, mask(each.mask), each.ratings, each.name) for each in stored.readings)
        outlines = {name: mask(outline) for name, outline in stored.outlines.items()}
        decoded: dict[str, Any] = {"mask": mask(stored.mask), "outlines": outlines, "readings": readings}
        return Nodule(geometry=scan.geometry, **dict(stored) | decoded)

    nodules, lungs = tuple(map(nodule, review.nodules)), None
    if len({each.label for each in nodules if each.mask}) != len(nodules):
        raise ValueError("a nodule is empty or shares its label")
    if review.lungs is not None:
        lungs = np.zeros(grid.shape, np.uint8)
        for value, stored in review.lungs.items():
            side = mask(stored)
            np.copyto(lungs[side.box.slices], value, where=side.array)
    decoded: dict[str, Any] = {
        "scan": scan,
        "nodules": nodules,
        "deleted": tuple(map(mask, review.deleted)),
        "lungs": lungs,
    }
    return Findings(**dict(review) | decoded)


def _encode_lungs(lungs: np.ndarray) -> dict[int, Any]:
    box = Box.bounding(lungs)
    used = lungs[box.slices]
    masks = ((value, Mask.of(used == value, box.start)) for value in range(1, int(used.max(initial=0)) + 1))
    return {value: _plain(mask) for value, mask in masks if mask}


def _place(target: Path | None, review: Path) -> dict[str, str | None] | None:
    if target is None:
        return None
    relative = None
    with suppress(ValueError):  # On another drive.
        relative = Path(os.path.relpath(target, review.parent)).as_posix()
    return {"absolute": str(target), "relative": relative}


def _plain(value: Any) -> Any:
    """The parts of findings as JSON can hold them."""
    if isinstance(value, Mask):
        bits = b64encode(zlib.compress(np.packbits(value.array).tobytes(), 1)).decode()
        return {"start": value.box.start, "stop": value.box.stop, "bits": bits}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Nodule):
        return {name: getattr(value, name) for name in _Nodule.model_fields}
    return vars(value) if isinstance(value, Reading | Mark) else dict(value)
