"""Compressed frames. imagecodecs releases the GIL, so that threads decode on all cores."""

from __future__ import annotations

import numpy as np
from pydicom import uid

from .header import Encoding


def decompress(data: bytes, encoding: Encoding) -> np.ndarray:
    import imagecodecs

    syntax = uid.UID(encoding.syntax)
    if syntax == uid.RLELossless:
        dtype = np.dtype(f"<u{encoding.bits_allocated // 8}")
        return np.frombuffer(imagecodecs.dicomrle_decode(data, dtype), dtype).reshape(encoding.shape)
    if syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(data)
    elif syntax in uid.JPEG2000TransferSyntaxes:
        values = imagecodecs.jpeg2k_decode(data)
    elif syntax in uid.JPEGTransferSyntaxes:
        values = imagecodecs.jpeg8_decode(data)
    else:
        raise ValueError(f"its transfer syntax, {syntax.name}, is not supported")
    return values.reshape(encoding.shape)
