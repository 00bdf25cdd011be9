"""NIfTI-1 and NIfTI-2 headers."""

from __future__ import annotations

import gzip
from pathlib import Path

import numpy as np
from nibabel import Nifti1Header, Nifti2Header

from ...core.errors import ReadError
from ...core.geometry import Geometry
from ..files import open_file
from .layout import Layout, grid, volume_shape

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER = 1
_DATA_OFFSET = 352


def read_header(path: Path) -> Layout:
    with open_file(path) as file:
        packed = file.read(2) == b"\x1f\x8b"  # browsers unpack downloads and keep their names
        file.seek(0)
        block = (gzip.GzipFile(fileobj=file) if packed else file).read(Nifti2Header.sizeof_hdr)
    if block[344:347] == b"n+1":
        header = Nifti1Header(block[: Nifti1Header.sizeof_hdr], check=False)
    elif block[4:7] == b"n+2":
        header = Nifti2Header(block, check=False)
    else:
        raise ReadError(f"{path} is not a NIfTI file: it has no NIfTI header.")
    shape, dtype = volume_shape([int(size) for size in header.get_data_shape()], path), header.get_data_dtype()
    if dtype.kind not in "iuf":
        raise ReadError(f"{path} holds colour or complex voxels, not a CT or a mask.")
    affine, notices = _placement(header)
    scale = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    slope, intercept = header.get_slope_inter()
    return Layout(
        path,
        grid(path, shape, affine[:3, :3] * scale, affine[:3, 3] * scale),
        dtype,
        path,
        compression="gzip" if packed else None,
        skip=max(header.get_data_offset(), header.single_vox_offset),
        slope=slope or 1.0,
        intercept=intercept or 0.0,
        description=header["descrip"].item().decode("latin-1"),
        notices=notices,
    )


def _placement(header: Nifti1Header) -> tuple[np.ndarray, tuple[str, ...]]:
    """The LPS affine, chosen between the two forms as ITK chooses."""
    sform, qform = int(header["sform_code"]), int(header["qform_code"])
    if sform > 0 and (sform == _SCANNER or qform <= 0):
        return _RAS_TO_LPS @ header.get_sform(), ()
    if qform > 0:
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
        agree = sform <= 0 or np.allclose(header.get_sform(), header.get_qform(), rtol=0, atol=0.05)
        notices = () if agree else ("The file's qform and sform place it differently. The qform was used, as in ITK.",)
        return _RAS_TO_LPS @ header.get_qform(), notices
    notice = "The file states no orientation, so left and right may be swapped. Its axes were taken as DICOM's."
    return np.diag([*np.abs(header["pixdim"][1:4]), 1.0]), (notice,)


def format_header(geometry: Geometry, dtype: np.dtype, description: str) -> bytes:
    header = Nifti1Header(endianness="<")
    header.set_data_shape(geometry.shape[::-1])
    header.set_data_dtype(dtype)
    affine = _RAS_TO_LPS @ geometry.affine[:, [2, 1, 0, 3]]
    header.set_qform(affine, _SCANNER)
    header.set_sform(affine, _SCANNER)
    header.set_xyzt_units("mm")
    header.set_slope_inter(1, 0)
    header.set_data_offset(_DATA_OFFSET)
    header["descrip"] = description
    return header.binaryblock.ljust(_DATA_OFFSET, b"\0")
