"""Running the models for the dock. torch is imported on the models' own thread, never on the window's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from ..core.box import Index
from ..core.errors import LungNoduleError
from ..core.findings import Findings, Nodule, State
from ..core.mask import Mask
from ..core.progress import Progress
from ..measure.lung_rads import scan_category
from ..models.catalog import DEFAULTS, DEVICES, Stage, find_card
from .jobs import Job, one_shot
from .layers import heat_layer
from .workspace import Workspace

LOWEST_CONFIDENCE = 0.2
"""Candidates are kept down to here, so that the slider needs no new run."""


def pipeline() -> Any:
    from .. import pipeline

    return pipeline


class Analysis(QObject):
    finished = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.models: dict[Stage, str | None] = dict(DEFAULTS)
        self.device = DEVICES[0]
        self.explaining = False
        self.heat: Layer | None = None
        self._workspace = workspace
        self._rated: dict[int, tuple[Mask, float | None]] = {}
        """Each outline with the rating that belongs to it. Undo can bring back an outline with an older one."""
        self._explained: tuple[Mask, str | None] | None = None
        self._latest: dict[str, Job] = {}
        self._pause = one_shot(self, self._catch_up)
        workspace.case_changed.connect(self._follow_case)
        workspace.changed.connect(lambda: self._pause.start(400))
        workspace.selection_changed.connect(self._explain)

    def choose(self, models: dict[Stage, str | None], device: str) -> None:
        self.models, self.device = models, device
        self._warm_up()
        self._explain()

    def analyze(self) -> None:
        workspace, options = self._workspace, self._options(*Stage)
        scan = workspace.review.findings.scan
        stage = Stage.DETECTOR if self.models[Stage.DETECTOR] else Stage.SEGMENTER
        threshold = find_card(str(self.models[stage]), stage).threshold

        def work(progress: Progress) -> Findings:
            least = min(threshold, LOWEST_CONFIDENCE)
            found = pipeline().analyze(scan, min_confidence=least, progress=progress, **options)
            found = replace(found, min_confidence=threshold)
            scan_category(found)  # Measures every shown nodule here, so that the table need not.
            return found

        def done(found: Findings) -> None:
            assert workspace.case
            workspace.case.take_results(name, found)
            count = len(workspace.review.findings.shown().nodules)
            notices = [notice for notice in found.notices if notice not in scan.notices]
            workspace.say(" ".join(notices or ([] if count else ["No nodules were found."])))
            self.finished.emit()

        name = " + ".join(_short(stage, model) for stage, model in self.models.items() if model != DEFAULTS[stage])
        name = name or "default"
        self._replace("analyze", workspace.run(work, done, "Loading the models"))

    def add_at(self, index: Index) -> None:
        """Outline and rate the nodule at a voxel. A hidden candidate there is shown instead."""
        workspace, options = self._workspace, self._options(Stage.SEGMENTER, Stage.CLASSIFIER)
        findings = workspace.review.findings
        if known := workspace.review.nodule_at(index):
            if not findings.shows(known):
                workspace.review.set_state([known.label], State.ACCEPTED)
            workspace.select([known.label])
            return

        def done(found: Findings) -> None:
            if found.nodules:
                workspace.select([workspace.review.add(found.nodules[0])])
            workspace.say(" ".join(notice for notice in found.notices if notice not in scan.notices))

        scan, point = findings.scan, findings.scan.geometry.point_at(index)
        workspace.run(lambda _: pipeline().segment_at(scan, point, **options), done, "Outlining")

    def set_explaining(self, explaining: bool) -> None:
        self.explaining = explaining
        if explaining and self.models[Stage.CLASSIFIER] is None:
            raise LungNoduleError("Grad-CAM needs a classifier. Choose one under Models.")
        self._explain()

    def _options(self, *stages: Stage) -> dict[str, Any]:
        return {"device": self.device, **{str(stage): self.models[stage] for stage in stages}}

    def _replace(self, kind: str, job: Job) -> None:
        if kind in self._latest:
            self._latest[kind].cancel()
        self._latest[kind] = job

    def _follow_case(self) -> None:
        case = self._workspace.case
        self.heat = self._explained = None
        self._rated = _ratings(case.review.findings) if case else {}
        self._warm_up()

    def _warm_up(self) -> None:
        """A model that cannot be loaded is reported when it is asked for."""
        if self._workspace.case:
            options = self._options(*Stage)
            job = self._workspace.jobs.start(lambda _: pipeline().warm_up(**options), failed=lambda _: None)
            self._replace("warm up", job)

    def _catch_up(self) -> None:
        """Once the brush rests, rate the outlines that a person has drawn or changed."""
        workspace, options = self._workspace, self._options(Stage.CLASSIFIER)
        if workspace.case is None or self.models[Stage.CLASSIFIER] is None:
            return
        findings = workspace.review.findings
        if stale := tuple(filter(self._needs_rating, findings.shown().nodules)):
            unrated = Findings(findings.scan, stale)
            self._replace("rate", workspace.run(lambda _: pipeline().rate(unrated, **options), self._take_ratings))
        self._explain()

    def _take_ratings(self, rated: Findings) -> None:
        self._rated |= _ratings(rated)
        self._workspace.review.take_ratings(rated.nodules)

    def _needs_rating(self, nodule: Nodule) -> bool:
        if not nodule.reviewed:
            return False
        if nodule.label in self._rated:
            return nodule.malignancy is None or self._rated[nodule.label] != (nodule.mask, nodule.malignancy)
        return nodule.malignancy is None or nodule.corrected

    def _explain(self) -> None:
        workspace, options = self._workspace, self._options(Stage.CLASSIFIER)
        pair, classifier = workspace.selected, self.models[Stage.CLASSIFIER]
        wanted = (pair.nodule.mask, classifier) if pair and classifier and self.explaining else None
        if wanted == self._explained:
            return
        self._explained = wanted
        if self.heat is not None:
            self.heat.visible = False
        if pair is None or wanted is None:
            return
        scan, nodule = workspace.review.findings.scan, pair.nodule

        def done(result: tuple) -> None:
            if self._explained is not wanted:
                return
            data, settings, kind = heat_layer(scan, *result)
            if self.heat is None or self.heat not in workspace.viewer.layers:
                self.heat = Layer.create(data, settings, kind)
                workspace.add_above_scan(self.heat)
            else:
                self.heat.data, self.heat.translate, self.heat.visible = data, settings["translate"], True

        self._replace("explain", workspace.run(lambda _: pipeline().explain(scan, nodule, **options), done))


def _ratings(findings: Findings) -> dict[int, tuple[Mask, float | None]]:
    return {nodule.label: (nodule.mask, nodule.malignancy) for nodule in findings.nodules}


def _short(stage: Stage, model: str | None) -> str:
    return f"no {stage}" if model is None else find_card(model, stage).name
