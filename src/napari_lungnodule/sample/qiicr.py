"""The real sample's outlines and ratings. The archive holds one DICOM SEG and one SR for each, not LIDC's XML."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from operator import or_
from pathlib import Path

from pydicom import Dataset, dcmread

from ..core.errors import ReadError
from ..core.findings import Reading
from ..io.files import reading
from ..io.findings import read_findings
from ..io.scan import read_scan
from .readings import write_readings

_SCALES = {
    "C45992": "subtlety",
    "200": "internalStructure",
    "C3672": "calcification",
    "400": "sphericity",
    "C25563": "margin",
    "C62175": "lobulation",
    "C28749": "spiculation",
    "C41144": "texture",
    "RID36042": "malignancy",
}
# The ratings of this case that are coded as words. The others read "3 out of 5".
_WORDS = {
    "C12471": 1,
    "RID28473": 6,
    "RID5800": 3,
    "RID5799": 5,
    "RID5707": 5,
    "RID50153": 1,
    "RID50152": 3,
    "RID50151": 5,
}
_TITLE = re.compile(r"Nodule (\d+) - Annotation (.+?)(?: evaluations)?$")


def convert_outlines(segmentations: Path, reports: Path, folder: Path, slices: int, about: str) -> None:
    """Write the XML beside the slices in `folder`. The files name no reader, so each nodule's are counted from 1."""
    scan = read_scan(folder)
    if len(scan.source.slices) != slices:
        raise ReadError(f"{folder} lacks slices.")
    readings, readers = [], Counter[str]()
    with reading(reports, "outlines and ratings"):
        ratings = {title: dict(_ratings(report)) for title, report, _ in _titled(reports)}
        for (nodule, name), _, file in _titled(segmentations):
            readers[nodule] += 1
            mask = reduce(or_, (piece.mask for piece in read_findings(file, scan).nodules))
            readings.append(Reading(readers[nodule], mask, ratings[nodule, name], name))
    uids = {round(scan.geometry.to_index(each.origin)[0]): each.uid or "" for each in scan.source.slices}
    write_readings(readings, scan.geometry, scan.source.series_uid or "", uids.__getitem__, about, folder)


def _titled(folder: Path) -> list[tuple[tuple[str, str], Dataset, Path]]:
    """Each file with its nodule's number and its outline's name, in the order of their series."""
    headers = sorted(
        ((dcmread(file, stop_before_pixels=True), file) for file in folder.glob("*.dcm")),
        key=lambda each: each[0].SeriesNumber,
    )
    return [(_TITLE.findall(header.SeriesDescription)[0], header, file) for header, file in headers]


def _ratings(item: Dataset) -> Iterator[tuple[str, int]]:
    for child in item.get("ContentSequence", ()):
        yield from _ratings(child)
        if child.ValueType == "CODE" and (scale := _SCALES.get(child.ConceptNameCodeSequence[0].CodeValue)):
            code = child.ConceptCodeSequence[0]
            yield scale, _WORDS.get(code.CodeValue) or int(code.CodeMeaning[0])
