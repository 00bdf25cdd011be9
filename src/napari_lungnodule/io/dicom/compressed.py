"""Compressed frames. imagecodecs releases the GIL, so that threads decode on all cores."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from math import prod
from typing import BinaryIO

import numpy as np

from .frame import Encoding

_RLE = "1.2.840.10008.1.2.5"
_JPEG, _JPEG_LS, _JPEG_2000 = (
    {f"1.2.840.10008.1.2.4.{end}" for end in ends} for ends in [(50, 51, 57, 70), (80, 81), (90, 91, 201, 202, 203)]
)
_END_OF_SEQUENCE = b"\xfe\xff\xdd\xe0"
_JPEG_FRAME_MARKERS = frozenset({*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC})
_JPEG_2000_START = b"\xff\x4f\xff\x51"


def compressed_frames(file: BinaryIO, encoding: Encoding) -> Iterator[bytes]:
    """Nothing, where the file is cut short: decoders would fill the rest of the image with grey."""
    data = file.read()
    position, fragments = 0, []
    while position < len(data) and data[position : position + 4] != _END_OF_SEQUENCE:
        start = position + 8
        position = start + int.from_bytes(data[start - 4 : start], "little")
        if position > len(data):
            return iter(())
        fragments.append(memoryview(data)[start:position])
    del fragments[:1]  # the offset table
    if encoding.frame_count == 1:
        return iter([b"".join(fragments)])
    from pydicom.encaps import generate_frames

    return generate_frames(data, number_of_frames=encoding.frame_count)


def decompress(data: bytes, encoding: Encoding) -> np.ndarray:
    import imagecodecs

    syntax = encoding.syntax
    if syntax == _RLE:
        dtype = np.dtype(f"<u{encoding.bits_allocated // 8}")
        if int.from_bytes(data[:4], "little") != dtype.itemsize:
            raise ValueError("its RLE header does not fit its BitsAllocated")
        values = imagecodecs.dicomrle_decode(data, dtype, out=prod(encoding.shape) * dtype.itemsize)
        return np.frombuffer(values, dtype).reshape(encoding.shape)
    decode: Callable[[bytes], np.ndarray]
    if syntax in _JPEG_2000:
        decode, shape = imagecodecs.jpeg2k_decode, _jpeg_2000_shape(data)
    elif syntax in _JPEG_LS:
        decode, shape = imagecodecs.jpegls_decode, _jpeg_shape(data)
    elif syntax in _JPEG:
        decode, shape = imagecodecs.jpeg8_decode, _jpeg_shape(data)
    else:
        raise ValueError(f"its transfer syntax, {syntax[:64]}, is not supported")
    # A decoder allocates whatever its own header asks for.
    if shape != (*encoding.shape, 1):
        raise ValueError("its compressed image does not fit its Rows and Columns")
    return decode(data).reshape(encoding.shape)


def _jpeg_shape(data: bytes) -> tuple[int, ...]:
    if b"\xff\xd9" not in data.rstrip(b"\0\xff")[-16:]:
        raise ValueError("its compressed image has no end")
    position = 2
    while position + 10 <= len(data) and data[position] == 0xFF:
        marker, length = struct.unpack_from(">BH", data, position + 1)
        if marker in _JPEG_FRAME_MARKERS:
            return struct.unpack_from(">HHB", data, position + 5)
        position += 1 if marker == 0xFF else 2 + length
    return ()


def _jpeg_2000_shape(data: bytes) -> tuple[int, ...]:
    start = data.find(_JPEG_2000_START)
    if start < 0:
        return ()
    right, bottom, left, top, components = struct.unpack_from(">4I16xH", data, start + 8)
    return bottom - top, right - left, components
