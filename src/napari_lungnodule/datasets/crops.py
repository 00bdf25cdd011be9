"""LIDC nodules as crops: `images/`, `labels/`, `readers/` and `nodules.csv`."""

import csv
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..core.findings import Findings, Nodule, Origin, Reading
from ..core.mask import Mask
from ..core.ratings import SCALES
from ..io.findings import read_findings
from ..io.scan import read_scan
from .case import Case, Sphere, Split, Truth
from .tcia import LIDC_CREDIT, MARK_RADIUS_MM

Row = dict[str, str]


def crop_cases(folder: Path) -> list[Case]:
    if not ((folder / "nodules.csv").is_file() and (folder / "readers").is_dir()):
        return []
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in _rows(folder / "nodules.csv"):
        rows[row["case"]].append(row)
    cases = []
    for name, nodules in rows.items():
        files = folder / f"images/{name}.nii", folder / f"labels/{name}.nii.gz", folder / f"readers/{name}.nii.gz"
        load = partial(_load, files, nodules, folder.resolve().parent / "reference")
        cases.append(Case(name, nodules[0]["patient"], False, files, load, Split(nodules[0]["split"]), LIDC_CREDIT))
    return cases


def _rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _load(files: tuple[Path, Path, Path], rows: list[Row], reference: Path) -> Truth:
    scan = read_scan(files[0])
    masks = {nodule.label: nodule.mask for nodule in read_findings(files[1], scan).nodules}
    bits = read_findings(files[2], scan).labels()
    nodules = []
    for row in rows:
        label = int(row["label"])
        if label not in masks:
            continue
        readings = []
        for place in range(int(row["readers"])):
            given = {name: int(row[name].split()[place]) for name in SCALES}
            ratings = {name: value for name, value in given.items() if 1 <= value <= SCALES[name]}
            readings.append(Reading(place + 1, Mask.of(bits >> place & 1) if label == 1 else masks[label], ratings))
        nodules.append(Nodule(label, masks[label], scan.geometry, Origin.READER, readings=tuple(readings)))
    marks = _point_marks(reference).get(rows[0]["patient"], [])
    ignored = tuple(Sphere(point, MARK_RADIUS_MM) for point in marks if scan.geometry.contains(point))
    return Truth(Findings(scan, tuple(nodules)), (1,) if 1 in masks else (), ignored)


@cache
def _point_marks(reference: Path) -> dict[str, list[tuple[float, float, float]]]:
    """Each patient's small nodules and non-nodules. Crops do not record them, but LUNA16's list beside them does."""
    outlines, excluded = reference / "lidc-xml/pylidc_outlines.csv", reference / "luna16/annotations_excluded.csv"
    if not (outlines.is_file() and excluded.is_file()):
        return {}
    patients = {row["series_uid"]: row["patient"] for row in _rows(outlines)}
    marks = defaultdict(list)
    for row in _rows(excluded):
        if row["seriesuid"] in patients and float(row["diameter_mm"]) < 0:
            x, y, z = np.array([row["coordX"], row["coordY"], row["coordZ"]], float).tolist()
            marks[patients[row["seriesuid"]]].append((x, y, z))
    return marks
