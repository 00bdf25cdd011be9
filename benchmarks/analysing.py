"""The models on a whole scan and on a click, through Python and the command."""

import json
import sys
from pathlib import Path

import numpy as np
from timing import COMMAND, once, peak_gb, report, run, seconds

import napari_lungnodule as ln
from napari_lungnodule.models import runtime
from napari_lungnodule.models.catalog import PIPELINES, Stage, cards


def analysis(scan, work, options):
    peers = None
    if options.peers:
        grid = *scan.geometry.shape, *scan.geometry.spacing, options.device
        peers = sum(json.loads(run(options.peers, Path(__file__).with_name("peers.py"), *grid)).values())
    report("analyze, first call", once(ln.analyze, scan, device=options.device))
    report("analyze", seconds(ln.analyze, scan, device=options.device), peers, "lungmask + RetinaNet")
    if options.device == "cpu" and runtime.has_fast_bfloat16():
        has_it, runtime.has_fast_bfloat16 = runtime.has_fast_bfloat16, lambda: False
        report("analyze, as on a CPU without bfloat16", seconds(ln.analyze, scan, device="cpu"), peers, "the same")
        runtime.has_fast_bfloat16 = has_it
    clicks = [nodule.center for nodule in ln.analyze(scan, device=options.device, min_confidence=0.05).nodules[:8]]
    times = [seconds(ln.segment_at, scan, click, device=options.device) for click in clicks]
    report("click to rated outline, median", np.median(times))
    report("click to rated outline, slowest", max(times))


def commands(scan, work, options):
    report("lungnodule --help", seconds(run, *COMMAND, "--help"))
    discovery = (
        "import time; from npe2 import PluginManifest; start = time.perf_counter();"
        "PluginManifest.from_distribution('napari-lungnodule'); print(time.perf_counter() - start)"
    )
    report("plugin discovery", float(run(sys.executable, "-c", discovery)))
    report("the same, with Python's start and npe2's own import", seconds(run, sys.executable, "-c", discovery))
    analyze = *COMMAND, "analyze", scan.source.files[0].parent, "-o", work, "--device", options.device
    report("lungnodule analyze, start to exit", seconds(run, *analyze))
    if sys.platform != "win32":
        print(f"  {'its peak memory':<52}{peak_gb(*analyze):9.2f} GB")


def models(scan, work, options):
    click = ln.analyze(scan, device=options.device).nodules[0].center
    for stage in Stage.SEGMENTER, Stage.CLASSIFIER:
        for card in cards(stage):
            chosen = {stage: card.name, "device": options.device}
            report(f"first click with {card.name}", once(ln.segment_at, scan, click, **chosen))
            report(f"click with {card.name}", seconds(ln.segment_at, scan, click, **chosen))
    choices = {card.name: {stage: card.name} for stage in (Stage.LUNGS, Stage.DETECTOR) for card in cards(stage)}
    for card in cards(Stage.SEGMENTER):
        choices[f"{card.name}, no detector"] = {"detector": None, "segmenter": card.name}
    for name, chosen in (choices | {f"pipeline {name}": stages for name, stages in PIPELINES.items()}).items():
        report(f"analyze with {name}", once(ln.analyze, scan, device=options.device, **chosen))
