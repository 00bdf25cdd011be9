"""NRRD headers: .nrrd in one file, and .nhdr with a data file beside it."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path

import nrrd
import numpy as np

from ...core.errors import ReadError
from ...core.geometry import Geometry
from .. import limits
from ..files import open_file
from .layout import NO_ORIENTATION, Compression, Layout, data_file_of, grid, volume_shape

_TYPES = {
    "i1": ("int8", "signed char", "int8_t"),
    "u1": ("uint8", "uchar", "unsigned char", "uint8_t"),
    "i2": ("int16", "short", "short int", "signed short", "signed short int", "int16_t"),
    "u2": ("uint16", "ushort", "unsigned short", "unsigned short int", "uint16_t"),
    "i4": ("int32", "int", "signed int", "int32_t"),
    "u4": ("uint32", "uint", "unsigned int", "uint32_t"),
    "i8": ("int64", "longlong", "long long", "long long int", "signed long long", "signed long long int", "int64_t"),
    "u8": ("uint64", "ulonglong", "unsigned long long", "unsigned long long int", "uint64_t"),
    "f4": ("float",),
    "f8": ("double",),
}
_ENCODINGS: dict[str, Compression | None] = {
    "raw": None,
    "gzip": "gzip",
    "gz": "gzip",
    "bzip2": "bzip2",
    "bz2": "bzip2",
}
_SIGNS_TO_LPS = {
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
    "left-posterior-superior": (1, 1, 1),
    "lps": (1, 1, 1),
}
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "microns": 0.001}


def read_header(path: Path) -> Layout:
    with open_file(path) as file:
        text = BytesIO(file.read(limits.MAX_HEADER_BYTES))
    if not text.getvalue().startswith(b"NRRD"):
        raise ReadError(f"{path} is not an NRRD file: it has no NRRD header.")
    header = nrrd.read_header(text)
    for field in ("type", "sizes", "encoding"):
        if field not in header:
            raise ReadError(f"{path} is not a whole NRRD header: it has no {field} line.")
    sizes = [int(size) for size in header["sizes"]]
    steps, spatial = _steps(header, path)
    others = [size for axis, size in enumerate(sizes) if axis not in spatial]
    layers = others.pop(0) if "Segment0_ID" in header and spatial == [1, 2, 3] else 1
    shape = volume_shape([sizes[axis] for axis in spatial] + others, path)
    limits.check_voxels((layers * shape[0], *shape[1:]), path)
    code = next((code for code, names in _TYPES.items() if header["type"].lower() in names), None)
    if code is None or header["encoding"].lower() not in _ENCODINGS or header.get("line skip", header.get("lineskip")):
        raise ReadError(f"{path} holds voxels as text or in another form that is not supported.")
    signs = _SIGNS_TO_LPS.get(header.get("space", "").lower())  # the other spaces say nothing of the patient
    to_lps = np.array(signs or (1, 1, 1), float)
    to_lps *= [_MM_PER_UNIT.get(unit, 1.0) for unit in header.get("space units", ["mm"] * 3)]
    name = header.get("data file", header.get("datafile"))
    skip = header.get("byte skip", header.get("byteskip", 0))
    return Layout(
        path,
        grid(path, shape, (steps * to_lps).T, header.get("space origin", np.zeros(3)) * to_lps),
        np.dtype((">" if header.get("endian", "").lower() == "big" else "<") + code),
        data_file_of(path, _data_name(text.getvalue()) or name) if name else path,
        start=-1 if skip < 0 else 0 if name else text.tell(),
        compression=_ENCODINGS[header["encoding"].lower()],
        skip=max(skip, 0),
        description=header.get("content", ""),
        modality=header.get("modality", header.get("0008|0060", "")).strip(),
        notices=() if signs and "space directions" in header else (NO_ORIENTATION,),
        layers=layers,
    )


def _data_name(header: bytes) -> str:
    """pynrrd drops the letters of a name that are not ASCII."""
    lines = (line for line in header.splitlines() if line.startswith((b"data file:", b"datafile:")))
    return next(lines, b"").partition(b":")[2].strip().decode("utf-8", "surrogateescape")


def _steps(header: dict, path: Path) -> tuple[np.ndarray, list[int]]:
    """One row for each axis that lies in space, and which of the file's axes those are."""
    if "space directions" in header:
        rows = [np.full(1, np.nan) if row is None else np.asarray(row, float) for row in header["space directions"]]
        spatial = [axis for axis, row in enumerate(rows) if not np.isnan(row).all()]
        return np.array([rows[axis] for axis in spatial]), spatial
    if "spacings" not in header:
        raise ReadError(f"{path} states no voxel spacing, so nothing in it can be measured.")
    spatial = np.flatnonzero(~np.isnan(header["spacings"])).tolist()
    return np.diag(header["spacings"][spatial]), spatial


def format_header(geometry: Geometry, dtype: np.dtype, description: str, data_file: str | None) -> bytes:
    fields = {
        "content": description,
        "type": _TYPES[dtype.str[1:]][0],
        "dimension": 3,
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, geometry.shape[::-1])),
        "space directions": nrrd.format_matrix(geometry.affine[:3, 2::-1].T + 0.0),
        "kinds": "domain domain domain",
        "endian": "little",
        "encoding": "gzip",
        "space origin": nrrd.format_vector(geometry.origin),
        "data file": data_file,
    }
    lines = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    return f"NRRD0004\n{lines}\n".encode("utf-8", "surrogateescape")
