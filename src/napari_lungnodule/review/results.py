"""A folder of results that holds its review too."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.findings import Findings, Origin
from ..core.formats import Extra
from ..core.ratings import SCALES
from ..core.volume import Volume
from ..export import CorrectedWork, guard, write_results
from ..export.results import COMPARISON, LUNGS, NODULES, TABLE
from ..io.batch_folder import REVIEW_FILE
from ..io.files import reading
from ..io.findings import read_findings
from ..io.review_file import write_review
from .case import Snapshot


def write_reviewed(
    work: Snapshot, folder: Path, extras: Collection[Extra] = (), overwrite: bool = False, identify: bool = False
) -> Path:
    """Write the results and the review. Without `overwrite`, they replace only what this same review wrote."""
    review = folder / REVIEW_FILE
    if review.exists() and not overwrite:
        if review != work.path:
            raise CorrectedWork(f"{folder} holds another review.")
        names = [NODULES, LUNGS, TABLE, COMPARISON, *(extra.file_name for extra in extras)]
        overwrite = guard.recorded(folder, names)[0] == {name for name in names if (folder / name).exists()}
    write_results(work.findings, folder, work.truth, extras, overwrite, identify=identify)
    write_review(work.findings, review, work.truth_path)
    return review


def read_results(folder: Path, scan: Volume) -> Findings:
    """What `analyze` left in a folder, with the confidence and ratings of its table."""
    import pandas as pd

    found = read_findings(folder / NODULES, scan)
    with reading(folder / TABLE, "a table of nodules"):
        numbers = ["confidence", "malignancy", *(f"rating_{name}" for name in SCALES)]
        table = pd.read_csv(folder / TABLE, index_col="label", usecols=["label", *numbers], dtype=float)
        rows = {int(label): row.dropna().to_dict() for label, row in table.iterrows()}
    nodules = []
    for nodule in found.nodules:
        if row := rows.get(nodule.label):
            ratings = {name: row[f"rating_{name}"] for name in SCALES if f"rating_{name}" in row}
            scores = {name: row.get(name) for name in ("confidence", "malignancy")}
            nodule = replace(nodule, origin=Origin.MODEL, ratings=ratings, **scores)
        nodules.append(nodule)
    lungs = read_findings(folder / LUNGS, scan).labels().astype(np.uint8) if (folder / LUNGS).exists() else None
    return replace(found, nodules=tuple(nodules), lungs=lungs)
