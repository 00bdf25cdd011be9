"""Compressed frames. imagecodecs releases the GIL, so that threads decode on all cores."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from math import prod
from typing import BinaryIO

import numpy as np
from pydicom import uid
from pydicom.encaps import generate_frames

from .header import Encoding

_END_OF_SEQUENCE = b"\xfe\xff\xdd\xe0"
_JPEG_FRAME_MARKERS = frozenset({*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC})
_JPEG_2000_START = b"\xff\x4f\xff\x51"


def compressed_frames(file: BinaryIO, encoding: Encoding) -> Iterator[bytes]:
    """Nothing, where the file is cut short: decoders would fill the rest of the image with grey."""
    data = file.read()
    position = 0
    while data[position : position + 4] != _END_OF_SEQUENCE:
        position += 8 + int.from_bytes(data[position + 4 : position + 8], "little")
        if position > len(data):
            return iter(())
        if position == len(data):
            break
    return generate_frames(data, number_of_frames=encoding.frame_count)


def decompress(data: bytes, encoding: Encoding) -> np.ndarray:
    import imagecodecs

    syntax = uid.UID(encoding.syntax, validation_mode=0)
    if syntax == uid.RLELossless:
        dtype = np.dtype(f"<u{encoding.bits_allocated // 8}")
        if int.from_bytes(data[:4], "little") != dtype.itemsize:
            raise ValueError("its RLE header does not fit its BitsAllocated")
        values = imagecodecs.dicomrle_decode(data, dtype, out=prod(encoding.shape) * dtype.itemsize)
        return np.frombuffer(values, dtype).reshape(encoding.shape)
    if syntax in uid.JPEG2000TransferSyntaxes:
        decode, shape = imagecodecs.jpeg2k_decode, _jpeg_2000_shape(data)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        decode, shape = imagecodecs.jpegls_decode, _jpeg_shape(data)
    elif syntax in uid.JPEGTransferSyntaxes:
        decode, shape = imagecodecs.jpeg8_decode, _jpeg_shape(data)
    else:
        raise ValueError(f"its transfer syntax, {syntax.name}, is not supported")
    # A decoder allocates whatever its own header asks for.
    if shape != (*encoding.shape, 1):
        raise ValueError("its compressed image does not fit its Rows and Columns")
    return decode(data).reshape(encoding.shape)


def _jpeg_shape(data: bytes) -> tuple[int, ...]:
    if not data.rstrip(b"\0\xff").endswith(b"\xff\xd9") and b"\xff\xd9" not in data[-16:]:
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
