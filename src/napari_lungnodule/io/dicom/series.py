"""Which frames of a series form the volume, and in which order."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.errors import ReadError
from ...core.progress import Progress, silent
from ..hounsfield import describe_modality
from .header import Frame, Header
from .survey import FileSet

_SAME_PLACE_MM = 0.02
_SAME_COSINE = 1e-3
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


class NotAVolume(ReadError):
    """A series that is sound, but no CT volume: a scout, a dose report, another modality."""


@dataclass(frozen=True, eq=False)
class Series:
    """A CT volume in DICOM files. `frames` run along the normal of their plane."""

    uid: str
    study_uid: str
    number: str
    description: str
    files: tuple[Path, ...]
    frames: tuple[Frame, ...]
    notices: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return self.frames[0].file.parent

    @property
    def slice_count(self) -> int:
        return len(self.frames)

    @property
    def gap_mm(self) -> float:
        return float(np.median(np.diff(_heights(list(self.frames)))))

    @property
    def length_mm(self) -> float:
        return float(np.ptp(_heights([self.frames[0], self.frames[-1]])))

    @property
    def plane(self) -> str:
        return ("sagittal", "coronal", "axial")[np.abs(_normal(self.frames[0])).argmax()]

    @property
    def summary(self) -> str:
        """One line for a picker or a notice."""
        title = " ".join(filter(None, ["series", self.number, self.description and f'"{self.description}"']))
        return f"{title} ({self.slice_count} {self.plane} slices, {self.gap_mm:.3g} mm apart)"


def read_series(files: FileSet, progress: Progress = silent) -> Series:
    name = files.files[0] if len(files.files) == 1 else files.files[0].parent
    if files.modality != "CT":
        raise NotAVolume(f"{name} holds {describe_modality(files.modality)}, not a CT.")
    frames = []
    for number, file in enumerate(files.files):
        progress(number / len(files.files), "Reading headers")
        frames += Header(file).frames() if number else files.header.frames()
    images = [frame for frame in frames if "LOCALIZER" not in frame.image_type and frame.encoding.samples == 1]
    placed = [frame for frame in images if frame.is_placed]
    if not placed and len(images) + sum(frame.encoding.frame_count > 1 for frame in images) > 1:
        if files.header.text("SOPClassUID") != _SECONDARY_CAPTURE:
            raise _unplaced(images[0])
    if not placed:
        raise NotAVolume(f"{name} holds a scout, a picture or a report, not a CT volume with slice positions.")
    for frame in images:
        if (
            frame.encoding.offset is None
            and frame.encoding.frame_count
            and (frame.is_placed or frame.image_type == placed[0].image_type)
        ):
            raise ReadError(f"{frame.file} is cut short: it holds no pixels.")
        if not frame.is_placed and frame.image_type == placed[0].image_type:
            raise _unplaced(frame)
    stack, notices = _without_repeats(_largest_stack(placed))
    if len(stack) < 2:
        raise NotAVolume(f"{name} holds a single CT slice, not a volume.")
    if others := len(frames) - len(_largest_stack(placed)):
        notices.append(f"Left out {others} of the series' images, such as scouts, that do not stack with its slices.")
    header = files.header
    number = header.text("SeriesNumber")
    return Series(
        files.uid, files.study_uid, number, header.description, tuple(files.files), tuple(stack), tuple(notices)
    )


def _unplaced(frame: Frame) -> ReadError:
    tags = {"ImagePositionPatient": 3 - len(frame.position), "ImageOrientationPatient": 6 - len(frame.orientation)}
    missing = next((tag for tag, lacking in tags.items() if lacking), "PixelSpacing")
    return ReadError(f"{frame.file} has no valid {missing}, so its place in the patient is unknown.")


def _normal(frame: Frame) -> np.ndarray:
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    length = np.linalg.norm(normal)
    if abs(length - 1) > 0.02 or min(frame.pixel_spacing) <= 0:
        raise ReadError(f"{frame.file} has an ImageOrientationPatient or PixelSpacing that describes no plane.")
    return normal / length


def _heights(frames: list[Frame]) -> np.ndarray:
    return np.array([frame.position for frame in frames]) @ _normal(frames[0])


def _largest_stack(frames: list[Frame]) -> list[Frame]:
    """The largest set of frames with one orientation, size and pixel spacing."""
    exact = defaultdict(list)
    for frame in frames:
        exact[(*frame.orientation, *frame.pixel_spacing, *frame.encoding.shape)].append(frame)
    largest = max(exact, key=lambda key: len(exact[key]))
    keys = np.array(list(exact))
    near = np.abs(keys - largest) <= _SAME_COSINE
    if len(exact[largest]) == 1:  # headers that round each slice differently, or no stack at all
        near = np.abs(keys - np.median(keys, axis=0)) <= _SAME_COSINE if len(keys) > 2 else near
    groups = list(exact.values())
    stack = [frame for group, same in zip(groups, near, strict=True) if same.all() for frame in group] or exact[largest]
    for group, same in zip(groups, near, strict=True):
        # Leaving these out would drop part of the chest.
        if not same.all() and group[0].image_type == stack[0].image_type and group[0] not in stack:
            parallel = abs(_normal(group[0]) @ _normal(stack[0])) > 0.9
            if parallel and not _covers(stack, group):
                raise ReadError(f"{group[0].file} differs from the rest of its series in size, spacing or orientation.")
    return stack


def _covers(stack: list[Frame], others: list[Frame]) -> bool:
    """Whether each of the others lies beside a slice of the stack."""
    heights = _heights([*stack, *others])
    own, foreign = np.unique(heights[: len(stack)]), heights[len(stack) :]
    reach = np.median(np.diff(own)) * 0.51 if len(own) > 1 else _SAME_PLACE_MM
    return bool((np.abs(foreign[:, None] - own).min(axis=1) <= reach).all())


def _without_repeats(frames: list[Frame]) -> tuple[list[Frame], list[str]]:
    """One frame for each position, in order."""
    notices = []
    passes = defaultdict(list)
    for frame in sorted(frames, key=lambda frame: (frame.instance, frame.index)):
        passes[frame.acquisition].append(frame)
    longest = max(passes.values(), key=len)
    # Acquisitions that follow each other form one volume. A second pass over the same part does not.
    repeats = [run for run in passes.values() if run is not longest and len(run) > 1 and _repeats(longest, run)]
    if repeats:
        notices.append(
            f"The series covers the chest {len(repeats) + 1} times. Read acquisition {longest[0].acquisition}."
        )
    frames = [frame for run in passes.values() if run not in repeats for frame in run]
    heights = _heights(frames)
    places: list[list[Frame]] = []
    last = -np.inf
    for index in np.argsort(heights, kind="stable"):
        if heights[index] - last > _SAME_PLACE_MM:
            places.append([])
            last = heights[index]
        places[-1].append(frames[index])
    if doubled := sum(len({(frame.uid, frame.index) for frame in place}) > 1 for place in places):
        notices.append(f"At {doubled} of its positions the series has more than one slice. Read the first of each.")
    return [min(place, key=lambda frame: (frame.instance, frame.index)) for place in places], notices


def _repeats(first: list[Frame], second: list[Frame]) -> bool:
    heights = _heights([*first, *second])
    own, other = heights[: len(first)], heights[len(first) :]
    return bool(
        np.mean((other >= own.min() - _SAME_PLACE_MM) & (other <= own.max() + _SAME_PLACE_MM)) > 0.75
    ) and _covers(
        first, [frame for frame, height in zip(second, other, strict=True) if own.min() <= height <= own.max()]
    )
