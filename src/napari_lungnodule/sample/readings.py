"""A sample's outlines and ratings in the form of LIDC's XML, which loads with the slices beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from skimage.measure import find_contours

from ..core.findings import Reading
from ..core.geometry import Geometry
from .places import READINGS_FILE


def write_readings(
    readings: Iterable[Reading],
    geometry: Geometry,
    series_uid: str,
    slice_uid: Callable[[int], str],
    about: str,
    folder: Path,
) -> None:
    """The stored rows and columns must be those of the upright `geometry`."""
    root = Element("LidcReadMessage", xmlns="http://www.nih.gov")
    _add(root, "ResponseHeader", Version="1.8.1", TaskDescription=about, SeriesInstanceUid=series_uid)
    for reader, own in groupby(sorted(readings, key=lambda reading: reading.reader), lambda reading: reading.reader):
        session = _add(root, "readingSession", annotationVersion="3.12", servicingRadiologistID=reader)
        for reading in own:
            nodule = _add(session, "unblindedReadNodule", noduleID=reading.name)
            _add(nodule, "characteristics", **reading.ratings)
            first, *corner = reading.mask.box.start
            for index, plane in enumerate(reading.mask.array, first):
                z = round(geometry.point_at((index, 0, 0))[2], 4)
                for line, inclusion in _lines(plane):
                    roi = _add(nodule, "roi", imageZposition=z, imageSOP_UID=slice_uid(index), inclusion=inclusion)
                    for (row, column), _ in groupby((line + corner).tolist()):
                        _add(roi, "edgeMap", xCoord=column, yCoord=row)
    indent(root)
    ElementTree(root).write(folder / READINGS_FILE, "utf-8", xml_declaration=True)


def _lines(plane: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """LIDC's lines run through the pixels just outside a nodule, to which a contour at a low level rounds."""
    for contour in find_contours(np.pad(plane, 1), 0.01, fully_connected="high", positive_orientation="high"):
        rows, columns = contour.T
        is_hole = np.dot(rows[:-1], columns[1:]) < np.dot(rows[1:], columns[:-1])
        yield np.rint(contour).astype(int) - 1, "FALSE" if is_hole else "TRUE"


def _add(parent: Element, tag: str, /, **children: object) -> Element:
    element = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(element, name).text = str(value)
    return element
