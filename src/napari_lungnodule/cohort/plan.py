"""What a batch has to do: only the scans whose results are missing, or came from other files or settings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import file_digest
from pathlib import Path

from .. import __version__
from ..core.errors import ReadError, WriteError
from ..core.progress import Progress, part, silent
from ..datasets.listing import size_and_time
from ..export import guard
from ..io.batch_folder import (
    INDEX_FILE,
    REVIEW_FILE,
    SCANS_FOLDER,
    SUMMARY_FILE,
    TABLES,
    Index,
    Record,
    Status,
    scan_folder,
)
from ..io.files import reading
from ..models.card import WEIGHTS_FILE
from ..models.catalog import SHIPPED, Card, find_card
from ..models.choices import DEFAULTS, Stage
from .naming import entries_for, short_digest
from .sources import Source, find_sources

_SHAPES_RESULTS = {"architecture", "options", "recipe", "threshold", "calibration"}


@dataclass(frozen=True)
class Settings:
    """`models` has a name, a folder or None for each stage. The device is not here, as it changes no result."""

    models: Mapping[str, str | None] = field(default_factory=lambda: {s.value: name for s, name in DEFAULTS.items()})
    min_confidence: float | None = None
    extras: tuple[str, ...] = ()
    identify: bool = False

    def cards(self) -> dict[str, Card]:
        chosen = {stage: self.models.get(stage, DEFAULTS[stage]) for stage in Stage}
        return {stage.value: find_card(model, stage) for stage, model in chosen.items() if model is not None}

    def threshold(self) -> float:
        cards = self.cards()
        searcher = cards.get(Stage.DETECTOR) or cards[Stage.SEGMENTER]
        return float(searcher.threshold if self.min_confidence is None else self.min_confidence)

    def portable(self) -> Settings:
        """With the user's own models as full paths, which workers in other folders or homes can follow."""
        places = {
            stage: str(card.folder) if card.folder and card.folder.parent != SHIPPED.resolve() else card.name
            for stage, card in self.cards().items()
        }
        return Settings({s.value: places.get(s) for s in Stage}, self.min_confidence, self.extras, self.identify)

    def digest(self) -> str:
        """It follows a model's weights and not its name, so retraining counts as a change, and new scores do not."""
        cards = self.cards().items()
        models = [(stage, card.model_dump_json(include=_SHAPES_RESULTS), _weights(card)) for stage, card in cards]
        extras = sorted(set(map(str, self.extras)))
        return short_digest(__version__, models, self.threshold(), extras, self.identify and "report" in extras)


def _weights(card: Card) -> str:
    if card.folder is None:
        return card.name
    with reading(card.folder / WEIGHTS_FILE, "weights"), (card.folder / WEIGHTS_FILE).open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, slots=True)
class Job:
    source: Source
    folder: Path
    stamp: str


@dataclass(frozen=True)
class Plan:
    index: Index
    jobs: list[Job]
    """One for each scan of the input, in the order of the index."""
    to_do: list[Job]


def read_index(output: Path) -> Index:
    """The earlier run's, or an empty one. A folder whose tables or page a batch would replace is refused."""
    if (output / INDEX_FILE).exists():
        return Index.read(output)
    if output.is_file() or any((output / name).exists() for name in (*TABLES, SUMMARY_FILE, SCANS_FOLDER)):
        raise WriteError(f"{output} holds other work, and is not the output of a batch. Choose a new folder.")
    return Index()


def make_plan(root: Path, output: Path, earlier: Index, settings_digest: str, progress: Progress = silent) -> Plan:
    sources = find_sources(root, output, set(map(Path, earlier.mixed)), part(progress, 0, 0.8))
    if not sources:
        raise ReadError(f"{root} holds no DICOM, NIfTI, MetaImage or NRRD scan.")
    sizes, stamps = [], []
    for source in sources:
        files = list(map(size_and_time, source.watched))
        sizes.append(f"{source.count} of {files[0].partition(':')[0]}")
        stamps.append(short_digest(settings_digest, source.stamp, files))
    on_disk = os.listdir(output / SCANS_FOLDER) if (output / SCANS_FOLDER).is_dir() else []  # noqa: PTH208
    entries = entries_for(sources, sizes, root if root.is_dir() else root.parent, earlier.scans, on_disk)
    progress(0.9, "Looking for earlier results")
    jobs = [Job(s, scan_folder(output, e.name), stamp) for s, e, stamp in zip(sources, entries, stamps, strict=False)]
    return Plan(Index(scans=entries, mixed=earlier.mixed), jobs, [job for job in jobs if not _is_finished(job)])


def result_stamps(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: size_and_time(folder / name) for name in (*names, REVIEW_FILE)}


def _is_finished(job: Job) -> bool:
    record = Record.read(job.folder)
    if record.status in (Status.WAITING, Status.FAILED) or record.stamp != job.stamp:
        return False
    if result_stamps(job.folder, record.results) == record.results:
        return True
    # A copy of the output has new times, so the contents decide.
    names = record.results.keys() - {REVIEW_FILE}
    is_intact = record.status is Status.DONE and guard.recorded(job.folder, names) == (names, False)
    return is_intact and not (job.folder / REVIEW_FILE).exists()
