"""The stages joined up: lungs, detection, outline and rating."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import TypeVar

import numpy as np
import torch

from .core.box import Box
from .core.errors import LungNoduleError, ModelError
from .core.findings import Findings, Nodule
from .core.geometry import Geometry
from .core.progress import Progress, part, silent
from .core.volume import Source, Volume
from .models.choices import DEFAULTS, Stage
from .models.loading import AnyModel, load_model, unload
from .models.marks import outline_marks
from .models.plausibility import check_lungs
from .models.region import Region
from .models.runners.base import Candidate, Classifier, Detector, LungFinder, Model, Searcher, Segmenter
from .models.runtime import CPU, find_device, release

Choice = str | PathLike[str]
"""A model's name, or the path of its folder."""

Result = TypeVar("Result")

_LUNGS, _DETECTOR, _SEGMENTER, _CLASSIFIER = (DEFAULTS[stage] for stage in Stage)
_THICK_MM = 3.5


def analyze(
    scan: Volume,
    *,
    lungs: Choice | None = _LUNGS,
    detector: Choice | None = _DETECTOR,
    segmenter: Choice = _SEGMENTER,
    classifier: Choice | None = _CLASSIFIER,
    min_confidence: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Findings:
    """Find, outline and rate the nodules of a scan. Labels count from 1, the surest first.

    `lungs=None` searches the whole volume, as a crop needs. `detector=None` lets the segmenter search.
    `min_confidence` replaces the threshold on the card of the model that searches.
    """
    _check_scan(scan)
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise LungNoduleError(f"min_confidence lies between 0 and 1, and cannot be {min_confidence}.")
    report = progress or silent

    def job(run: _Run) -> Findings:
        report(0, "Loading the models")
        finder, outliner = run.optional(lungs, LungFinder), run.load(segmenter, Segmenter)
        searcher: Searcher = run.optional(detector, Detector) or outliner
        rater = run.optional(classifier, Classifier)
        least = searcher.card.threshold if min_confidence is None else min_confidence

        mask = finder.lungs(scan, part(report, 0.02, 0.15)) if finder else None
        if mask is not None:
            check_lungs(scan, mask)
        marks = searcher.search(scan, Region(scan.geometry.shape, scan.geometry.spacing, mask), part(report, 0.15, 0.8))
        outlined = outline_marks(scan, marks, outliner, least, searcher.card.threshold, part(report, 0.8, 0.95))
        nodules = _rated(scan, outlined, rater, part(report, 0.95, 1))
        report(1, "Done")
        models = _names(finder, searcher, outliner, rater)
        return Findings(scan, nodules, mask, models=models, notices=run.notices + _cautions(scan), min_confidence=least)

    return _attempt(job, device)


def segment_at(
    scan: Volume,
    point: Sequence[float],
    *,
    segmenter: Choice = _SEGMENTER,
    classifier: Choice | None = _CLASSIFIER,
    device: str = "auto",
) -> Findings:
    """The nodule at an (x, y, z) point in LPS millimetres, outlined and rated. On plain lung: none, and a notice."""
    _check_scan(scan)
    try:
        x, y, z = map(float, point)
    except (TypeError, ValueError):
        raise LungNoduleError(f"A point is three numbers, (x, y, z) in LPS millimetres, and not {point!r}.") from None
    where = f"({x:.1f}, {y:.1f}, {z:.1f}) mm"
    if not scan.geometry.contains((x, y, z)):
        raise LungNoduleError(f"{where} lies outside the scan. Points are (x, y, z) in LPS millimetres.")
    click = Candidate(scan.geometry.to_index((x, y, z)) * scan.geometry.spacing)

    def job(run: _Run) -> Findings:
        outliner, rater = run.load(segmenter, Segmenter), run.optional(classifier, Classifier)
        outline, models = outliner.outline(scan, click), _names(outliner, rater)
        if not outline.mask or outline.confidence < outliner.card.threshold:
            return Findings(scan, models=models, notices=(*run.notices, f"No nodule was found at {where}."))
        nodule = Nodule(1, outline.mask, scan.geometry, confidence=outline.confidence, outlines=outline.others)
        return Findings(scan, _rated(scan, [nodule], rater, silent), models=models, notices=run.notices)

    return _attempt(job, device)


def rate(findings: Findings, *, classifier: Choice = _CLASSIFIER, device: str = "auto") -> Findings:
    """The same findings, with every nodule rated as it is outlined now."""

    def job(run: _Run) -> Findings:
        rater = run.load(classifier, Classifier)
        nodules, models = _rated(findings.scan, findings.nodules, rater, silent), {**findings.models, **_names(rater)}
        return replace(findings, nodules=nodules, models=models, notices=findings.notices + run.notices)

    return _attempt(job, device)


def explain(
    scan: Volume, nodule: Nodule, *, classifier: Choice = _CLASSIFIER, device: str = "auto"
) -> tuple[Box, np.ndarray]:
    """Grad-CAM of a nodule's malignancy, from 0 to 1, on a box of the scan's grid."""
    return _attempt(lambda run: run.load(classifier, Classifier).explain(scan, nodule.mask), device)


def warm_up(
    *,
    lungs: Choice | None = _LUNGS,
    detector: Choice | None = _DETECTOR,
    segmenter: Choice = _SEGMENTER,
    classifier: Choice | None = _CLASSIFIER,
    device: str = "auto",
) -> None:
    """Load the models, and run those behind a click once, so that the first real click is as quick as the rest."""
    _attempt(lambda run: (run.optional(lungs, LungFinder), run.optional(detector, Detector)), device)
    geometry = Geometry.from_axes((32, 32, 32), (1, 1, 1))
    ball = np.linalg.norm(np.indices(geometry.shape) - 16, axis=0) < 5
    scan = Volume(np.where(ball, 0, -850).astype(np.int16), geometry, Source(geometry))
    segment_at(scan, geometry.point_at((16, 16, 16)), segmenter=segmenter, classifier=classifier, device=device)


def _check_scan(scan: object) -> None:
    if not isinstance(scan, Volume):
        raise LungNoduleError(f"This takes a scan from read_scan, not a {type(scan).__name__}.")


def _cautions(scan: Volume) -> tuple[str, ...]:
    gap = scan.geometry.spacing.max()
    return (f"The slices are {gap:.2g} mm apart, so small nodules may be missed.",) if gap > _THICK_MM else ()


def _rated(scan: Volume, nodules: Sequence[Nodule], rater: Classifier | None, progress: Progress) -> tuple[Nodule, ...]:
    if rater is None:
        return tuple(nodules)
    rated = []
    for done, nodule in enumerate(nodules):
        progress(done / len(nodules), "Rating the nodules")
        rating = rater.rate(scan, nodule.mask)
        rated.append(replace(nodule, malignancy=rating.malignancy, ratings=rating.ratings))
    return tuple(rated)


def _names(*models: Model | None) -> dict[str, str]:
    return {model.stage.value: model.card.name for model in models if model}


class _Run:
    """One attempt at a job: where it runs, how sparingly, and what the user has to be told about that."""

    def __init__(self, device: torch.device, thrift: int = 1, notice: str | None = None) -> None:
        self.device, self.thrift, self.notices = device, thrift, (notice,) if notice else ()

    def load(self, choice: Choice, kind: type[AnyModel]) -> AnyModel:
        if choice is None:
            raise ModelError(f"This needs a {kind.stage}.")
        return replace(load_model(choice, kind, self.device), thrift=self.thrift)

    def optional(self, choice: Choice | None, kind: type[AnyModel]) -> AnyModel | None:
        return None if choice is None else self.load(choice, kind)


def _attempt(job: Callable[[_Run], Result], device_name: str) -> Result:
    """Run a job. If a GPU runs out of memory, try it in smaller pieces, and then on the CPU."""
    device = find_device(device_name)
    if device.type != "cpu":
        for run in _Run(device), _Run(device, 16, "The GPU ran out of memory, so this ran in smaller tiles."):
            try:
                return job(run)
            except RuntimeError as error:
                # MPS has no class of its own for this.
                if "out of memory" not in str(error):
                    raise
            # Only now is the traceback gone, and with it the tensors that it held.
            gc.collect()
            release(device)
        unload()
        release(device)
    try:
        return job(
            _Run(CPU, notice=None if device.type == "cpu" else "The GPU ran out of memory, so this ran on the CPU.")
        )
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate memory" not in str(error):
            raise
        raise ModelError("This computer ran out of memory. Close other programs, or use a smaller scan.") from None
