"""Decoding the frames of a series into HU, on all cores."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from math import prod

import numpy as np
from pydicom import uid
from pydicom.encaps import generate_frames

from ...core.errors import ReadError
from ..files import reading
from ..hounsfield import to_hu
from .compressed import decompress
from .header import Encoding, Frame, open_dicom


def stored_type(encoding: Encoding) -> np.dtype:
    order = ">" if encoding.syntax == uid.ExplicitVRBigEndian else "<"
    return np.dtype(f"{order}{'i' if encoding.signed else 'u'}{encoding.bits_allocated // 8}")


def check_pixels(frame: Frame) -> None:
    """Refuse what the header alone shows to be unreadable, before the volume is allocated."""
    encoding = frame.encoding
    if encoding.bits_allocated not in (8, 16, 32) or not 0 < encoding.bits_stored <= encoding.bits_allocated:
        raise ReadError(
            f"{frame.file} stores {encoding.bits_stored} of {encoding.bits_allocated} bits, which no CT does."
        )
    if encoding.length is not None and encoding.length not in (_byte_count(encoding), _byte_count(encoding) + 1):
        raise ReadError(f"{frame.file} is damaged: its pixel data does not fit its Rows and Columns.")
    if not frame.slope:
        raise ReadError(f"{frame.file} has a RescaleSlope of 0.")


def _byte_count(encoding: Encoding) -> int:
    return encoding.frame_count * prod(encoding.shape) * encoding.bits_allocated // 8


def read_pixels(frames: Sequence[Frame], out: np.ndarray, tick: Callable[[float], None]) -> None:
    """Fill `out` with one plane for each frame."""

    def convert(plane: int, data: bytes) -> None:
        frame = frames[plane]
        with reading(frame.file, "DICOM"):
            to_hu(_stored_values(data, frame.encoding), frame.slope, frame.intercept, out[plane])

    workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    waiting: deque[Future[None]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for done, (plane, data) in enumerate(_frame_bytes(frames)):
            tick(done / len(frames))
            if frames[plane].encoding.length is not None:
                convert(plane, data)  # quicker than handing it over
                continue
            waiting.append(pool.submit(convert, plane, data))
            if len(waiting) > 2 * workers:
                waiting.popleft().result()
        for job in waiting:
            job.result()


def _frame_bytes(frames: Sequence[Frame]) -> Iterator[tuple[int, bytes]]:
    """Each frame's place in `frames` and its bytes, going through each file once."""
    planes_by_file: dict = defaultdict(dict)
    for plane, frame in enumerate(frames):
        planes_by_file[frame.file][frame.index] = plane
    for path, planes in planes_by_file.items():
        encoding = frames[next(iter(planes.values()))].encoding
        size = _byte_count(encoding) // encoding.frame_count
        with reading(path, "DICOM"), open_dicom(path) as file:
            file.seek(encoding.offset or 0)
            native = encoding.length is not None
            chunks = (
                iter(lambda: file.read(size), b"")
                if native
                else generate_frames(file, number_of_frames=encoding.frame_count)
            )
            for index in range(max(planes) + 1):
                data = next(chunks, b"")
                if len(data) < (size if native else 1):
                    raise ReadError(f"{path} is cut short: part of its pixel data is missing.")
                if index in planes:
                    yield planes[index], data


def _stored_values(data: bytes, encoding: Encoding) -> np.ndarray:
    dtype = stored_type(encoding)
    spare = encoding.bits_allocated - encoding.bits_stored
    above = spare
    if encoding.length is None:
        values = decompress(data, encoding).astype(dtype, copy=False)
    else:
        values = np.frombuffer(data, dtype).reshape(encoding.shape)
        if encoding.bits_stored <= encoding.high_bit < encoding.bits_allocated - 1:
            above = encoding.bits_allocated - 1 - encoding.high_bit
    # The bits outside BitsStored may hold anything, and the sign bit is the highest stored one.
    return (values << above) >> spare if spare else values
