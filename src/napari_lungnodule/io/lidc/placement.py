"""Finding the slice of each contour, and refusing a file that belongs to another scan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.errors import ReadError
from ...core.geometry import Geometry, Point, Reorientation
from ...core.volume import Source, Volume
from ..stacking import Stack
from .outlines import rasterise
from .parse import Annotation, Contour, Message

Placed = tuple[Annotation, list[tuple[int, Contour]]]
"""An annotation, and each of its contours that has a slice, with that slice."""

_ON_SLICE_MM = 0.15
_LEAST_CONTRAST_HU = 30


@dataclass(frozen=True, eq=False)
class Placement:
    stack: Stack
    sessions: list[list[Placed]]
    notices: tuple[str, ...] = ()

    def point(self, voxel: np.ndarray) -> Point:
        return self.stack.geometry.point_at(self.stack.places[voxel[0]] + (0, *voxel[1:]))


def place(message: Message, scan: Volume) -> Placement:
    source = scan.source
    if message.series_uid and source.series_uid:
        if message.series_uid != source.series_uid:
            raise _foreign(message, scan, f"it names the series {message.series_uid[:64]}")
        if source.slices or source.geometry.reorientation().order == (0, 1, 2):
            return _on_stack(message, scan, Stack.of(source), by_name=True)
    if source.slices and source.slices[0].uid:
        return _on_stack(message, scan, Stack.of(source), by_name=False)
    # A converter may have turned the rows and columns that the file counts in. LIDC's images lie upright or rotated
    # by 180°, and outlines lie on nodules only in the right one of the two.
    options = [_on_stack(message, scan, Stack.of(Source(grid)), by_name=False) for grid in _lidc_grids(scan.geometry)]
    contrasts = [_contrast(option, scan) for option in options]
    if np.isnan(contrasts).all():
        return options[0]
    if np.nanmax(contrasts) < _LEAST_CONTRAST_HU:
        raise _foreign(message, scan, "its outlines do not lie on nodules there")
    return options[int(np.nanargmax(contrasts))]


def _lidc_grids(upright: Geometry) -> list[Geometry]:
    return [upright.reoriented(Reorientation((0, 1, 2), flipped)) for flipped in [(0,), (0, 1, 2)]]


def _foreign(message: Message, scan: Volume, cause: str) -> ReadError:
    return ReadError(f"{message.path} belongs to another scan, not to {scan.name}: {cause}.")


def _on_stack(message: Message, scan: Volume, stack: Stack, by_name: bool) -> Placement:
    """`by_name` says that the series UID has shown the file to be the scan's, so that positions need not prove it."""
    by_uid = {item.uid: index for index, item in enumerate(scan.source.slices) if item.uid and not item.frame}
    if any(item.frame for item in scan.source.slices):
        by_uid = {}
    heights = stack.origins[:, 2]
    reach = max(_ON_SLICE_MM, 0.51 * np.median(np.abs(np.diff(heights)))) if by_name else _ON_SLICE_MM

    def slice_of(contour: Contour) -> int | None:
        if contour.points.min() < 0 or (contour.points.max(axis=0) >= stack.slice_shape).any():
            return None
        if contour.uid in by_uid:
            return by_uid[contour.uid]
        nearest = int(np.abs(heights - contour.z).argmin())
        return nearest if abs(heights[nearest] - contour.z) <= reach else None

    cited = [[contour.uid in by_uid for item in session for contour in item.contours] for session in message.sessions]
    sessions, notices, total, lost = [], [], 0, 0
    for number, session in enumerate(message.sessions):
        if len(message.sessions) > 4 and cited[number] and not any(cited[number]) and any(map(any, cited)):
            notices.append(f"Left out reading session {number + 1} of {message.path.name}, which is of other images.")
            continue
        placed = [
            (item, [(at, line) for line in item.contours if (at := slice_of(line)) is not None]) for item in session
        ]
        total += sum(len(item.contours) for item in session)
        lost += sum(len(item.contours) - len(contours) for item, contours in placed)
        sessions.append([(item, contours) for item, contours in placed if contours])
    if not by_name and (lost > 0.2 * total or not total):
        raise _foreign(message, scan, f"{lost} of its {total} outlines and marks lie on none of that scan's slices")
    if lost:
        notices.append(f"{lost} of the {total} outlines and marks in {message.path.name} lie on no slice of the scan.")
    return Placement(stack, sessions, tuple(notices))


def _contrast(placement: Placement, scan: Volume) -> float:
    """How much denser the outlined voxels are than the rest of their boxes, in HU. NaN without outlines."""
    differences = []
    for session in placement.sessions:
        for annotation, contours in session:
            if annotation.kind == "nodule" and (mask := placement.stack.upright(rasterise(contours))):
                box = mask.box.grown((0, 3, 3)) & scan.geometry.box
                values, inside = scan.array[box.slices], mask.within(box)
                differences.append(values[inside].mean() - values[~inside].mean())
    return float(np.median(differences)) if differences else np.nan
