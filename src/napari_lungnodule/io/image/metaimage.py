"""MetaImage headers: .mhd with a data file beside it, and .mha in one file."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...core.errors import ReadError
from ...core.geometry import Geometry
from .. import limits
from ..files import open_file, size_of
from .layout import NO_ORIENTATION, Layout, data_file_of, grid, volume_shape

_DIRECTION = "TransformMatrix", "Rotation", "Orientation"
_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}


class _Fields:
    """The `Key = value` lines of a header. A field may go by several names."""

    def __init__(self, path: Path) -> None:
        self.path, self.end, self._values = path, 0, {}
        with open_file(path) as file:
            text = file.read(limits.MAX_HEADER_BYTES)
        for line in re.finditer(rb"[^\r\n]*(\r\n?|\n|$)", text):
            key, _, value = line[0].decode("utf-8-sig", "surrogateescape").partition("=")
            key, value, self.end = key.strip().lower(), value.strip(), line.end()
            self._values[key] = value
            if key == "elementdatafile" and value.upper() == "LOCAL":
                break

    def text(self, *names: str, required: bool = False) -> str:
        value = next(filter(None, (self._values.get(name.lower()) for name in names)), "")
        if required and not value:
            raise ReadError(f"{self.path} is not a whole MetaImage header: it has no {names[0]} line.")
        return value

    def flag(self, *names: str, default: bool = False) -> bool:
        value = self.text(*names).lower()
        if value not in ("", "true", "false", "1", "0"):
            raise ReadError(f"{self.path} gives {names[0]} as {value[:40]!r}, not True or False.")
        return value in ("true", "1") if value else default

    def numbers(self, count: int, *names: str, default: ArrayLike | None = None) -> np.ndarray:
        value = self.text(*names, required=default is None)
        try:
            numbers = np.array(value.split() if value else default, float)
        except ValueError:
            numbers = np.empty(0)
        if numbers.size != count or not np.isfinite(numbers).all():
            raise ReadError(f"{self.path} gives {names[0]} as {value[:80]!r}, not as {count} numbers like 1 or 0.5.")
        return numbers


def read_header(path: Path) -> Layout:
    fields = _Fields(path)
    rank = int(fields.numbers(1, "NDims")[0])
    sizes = [int(size) for size in fields.numbers(rank, "DimSize")]
    channels = int(fields.numbers(1, "ElementNumberOfChannels", default=[1])[0])
    shape = volume_shape([*sizes, channels] if rank > 2 else sizes, path)
    kind = fields.text("ElementType", required=True).upper()
    if kind not in _TYPES or not fields.flag("BinaryData", default=True):
        raise ReadError(f"{path} holds voxels as text or as {kind[:40]}, which is not supported.")
    dtype = np.dtype((">" if fields.flag("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<") + _TYPES[kind])
    spacing = fields.numbers(rank, "ElementSpacing", "ElementSize")[:3]
    origin = fields.numbers(rank, "Offset", "Origin", "Position", default=[0] * rank)[:3]
    axes = fields.numbers(rank**2, *_DIRECTION, default=np.eye(rank).ravel())
    name = fields.text("ElementDataFile", required=True)
    local = name.upper() == "LOCAL"
    layout = Layout(
        path,
        grid(path, shape, axes.reshape(rank, rank)[:3, :3].T * spacing, origin),
        dtype,
        path if local else data_file_of(path, name),
        start=int(fields.numbers(1, "HeaderSize", default=[0])[0]) or (fields.end if local else 0),
        compression="zlib" if fields.flag("CompressedData") else None,
        description=fields.text("Comment"),
        modality=fields.text("Modality").removeprefix("MET_MOD_").replace("UNKNOWN", "").replace("OTHER", ""),
        notices=() if fields.text(*_DIRECTION) else (NO_ORIENTATION,),
    )
    # With the wrong size or type, a longer file would be read as stripes. Two bytes allow for a final line break.
    if (
        not layout.compression
        and layout.start >= 0
        and size_of(layout.data_file) - layout.start > layout.byte_count + 2
    ):
        raise ReadError(f"{layout.data_file} is longer than the DimSize and ElementType of {path.name} allow.")
    return layout


def format_header(
    geometry: Geometry, dtype: np.dtype, description: str, data_file: str, packed_size: int | None
) -> bytes:
    def numbers(values: np.ndarray) -> str:
        return " ".join(repr(value + 0.0) for value in values.ravel().tolist())

    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "Comment": description,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": packed_size is not None,
        "CompressedDataSize": packed_size,
        "TransformMatrix": numbers(geometry.direction.T[::-1]),
        "Offset": numbers(geometry.origin),
        "ElementSpacing": numbers(geometry.spacing[::-1]),
        "DimSize": " ".join(map(str, geometry.shape[::-1])),
        "ElementType": next(name for name, code in _TYPES.items() if code == dtype.str[1:]),
        "ElementDataFile": data_file,
    }
    lines = (f"{key} = {value}\n" for key, value in fields.items() if value not in (None, ""))
    return "".join(lines).encode("utf-8", "surrogateescape")
