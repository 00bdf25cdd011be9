"""LIDC-IDRI as TCIA ships it: each CT series in a folder, with its XML beside the slices."""

from functools import partial
from pathlib import Path

from pydicom import dcmread

from ..io.scan import read_scan
from ..io.truth import read_truth
from .case import Case, Sphere, Truth

LIDC_CREDIT = "LIDC-IDRI (Armato et al. 2011, The Cancer Imaging Archive, CC BY 3.0)"
MARK_RADIUS_MM = 5.0


def tcia_cases(folder: Path) -> list[Case]:
    cases = []
    for xml in sorted(folder.rglob("*.xml")):
        first = next(xml.parent.glob("*.dcm"), None)
        header = dcmread(first, stop_before_pixels=True) if first else None
        if header and header.get("Modality") == "CT":
            name = f"{header.PatientID}_{header.SeriesInstanceUID[-6:]}"
            cases.append(Case(name, header.PatientID, True, (xml,), partial(_load, xml), credit=LIDC_CREDIT))
    return cases


def _load(xml: Path) -> Truth:
    findings = read_truth(xml, read_scan(xml.parent))
    ignored = tuple(Sphere(mark.point, MARK_RADIUS_MM) for mark in findings.marks)
    return Truth(findings, tuple(nodule.label for nodule in findings.nodules), ignored)
