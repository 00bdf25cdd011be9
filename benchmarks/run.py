"""Times the product and its peers side by side, and prints ratios and peak memory.

    python benchmarks/run.py [SCAN...] [--peers PYTHON] [--only PART...] [--device DEVICE]

A scan is a DICOM folder; the default is the synthetic chest. PYTHON is the interpreter of an environment with
`benchmarks/requirements.txt`. Run it on a machine that is otherwise idle.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from timing import report, seconds

import napari_lungnodule as ln
from napari_lungnodule import pipeline
from napari_lungnodule.core.volume import Source
from napari_lungnodule.io.truth import find_truth
from napari_lungnodule.models import runtime
from napari_lungnodule.models.catalog import PIPELINES, Stage, cards
from napari_lungnodule.sample import write_phantom

COMMAND = sys.executable, "-m", "napari_lungnodule"
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def run(*command):
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def analysis(folder, scan, options):
    peers = None
    if options.peers:
        grid = *scan.geometry.shape, *scan.geometry.spacing, options.device
        peers = sum(json.loads(run(options.peers, Path(__file__).with_name("peers.py"), *grid)).values())
    report("analyze, first call", seconds(ln.analyze, scan, device=options.device, repeats=1))
    report("analyze", seconds(ln.analyze, scan, device=options.device), peers, "lungmask + RetinaNet")
    if options.device == "cpu" and runtime.has_fast_bfloat16():
        has_it, runtime.has_fast_bfloat16 = runtime.has_fast_bfloat16, lambda: False
        report("analyze, as on a CPU without bfloat16", seconds(ln.analyze, scan, device="cpu"), peers, "the same")
        runtime.has_fast_bfloat16 = has_it
    clicks = [nodule.center for nodule in ln.analyze(scan, device=options.device, min_confidence=0.05).nodules[:8]]
    times = [seconds(ln.segment_at, scan, click, device=options.device) for click in clicks]
    report("click to rated outline, median", np.median(times))
    report("click to rated outline, slowest", max(times))


def reading(folder, scan, options):
    def simpleitk():
        return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))

    report("read_scan", seconds(ln.read_scan, folder, repeats=5), seconds(simpleitk, repeats=5), "SimpleITK")
    if xml := find_truth(scan):
        report("read_truth", seconds(ln.read_truth, xml, scan))


def commands(folder, scan, options):
    report("lungnodule --help", seconds(run, *COMMAND, "--help"))
    discovery = "from npe2 import PluginManifest; PluginManifest.from_distribution('napari-lungnodule')"
    report("plugin discovery, with npe2's own import", seconds(run, sys.executable, "-c", discovery))
    with tempfile.TemporaryDirectory() as output:
        analyze = *COMMAND, "analyze", folder, "-o", output, "--device", options.device
        report("lungnodule analyze, start to exit", seconds(run, *analyze))
        if sys.platform != "win32":
            print(f"  {'its peak memory':<52}{int(run(sys.executable, '-c', PEAK, *analyze)) / 1e9:9.2f} GB")


def writers(folder, scan, options):
    found = ln.analyze(scan, device=options.device)
    with tempfile.TemporaryDirectory() as output:
        for name in "m.nii.gz", "m.mhd", "m.nrrd", "m.dcm", "m.sr.dcm", "m.csv", "m.html", "m.lungreview", "crops/":
            report(f"write {name.removeprefix('m')}", seconds(ln.write, found, f"{output}/{name}"))


def models(folder, scan, options):
    click = ln.analyze(scan, device=options.device).nodules[0].center
    for stage in Stage.SEGMENTER, Stage.CLASSIFIER:
        for card in cards(stage):
            report(
                f"click with {card.name}",
                seconds(ln.segment_at, scan, click, device=options.device, **{stage: card.name}),
            )
    choices = {f"lungs {card.name}": {"lungs": card.name} for card in cards(Stage.LUNGS)}
    choices |= {
        f"{card.name}, no detector": {"detector": None, "segmenter": card.name} for card in cards(Stage.SEGMENTER)
    }
    for name, chosen in (choices | {f"pipeline {name}": stages for name, stages in PIPELINES.items()}).items():
        report(f"analyze with {name}", seconds(ln.analyze, scan, device=options.device, repeats=1, **chosen))


def large(folder, scan, options):
    usual, thinner = seconds(ln.analyze, scan, device=options.device), round(3000 / len(scan.array))
    for name, array, shrink in [
        ("thinner slices", lambda: scan.array.repeat(thinner, axis=0), thinner),
        ("ten chests in a row", lambda: np.tile(scan.array, (10, 1, 1)), 1),
    ]:
        hu = array()
        geometry = ln.Geometry.from_axes(hu.shape, scan.geometry.spacing / (shrink, 1, 1))
        big = replace(scan, array=hu, geometry=geometry, source=Source(geometry))
        taken = seconds(ln.analyze, big, device=options.device, repeats=1)
        report(f"analyze, {name}: {len(hu) / len(scan.array):.0f}× the voxels, {taken / usual:.1f}× the time", taken)


PARTS = {part.__name__: part for part in (analysis, reading, commands, writers, models, large)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", nargs="*", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    options.device = runtime.find_device(options.device).type
    print(f"torch {torch.__version__} on {options.device}, {torch.get_num_threads()} threads")
    if options.peers:
        print("The peers have random weights, and their time is scaled up from a few slices and one tile.")
    with tempfile.TemporaryDirectory() as scratch:
        for folder in options.scans or [write_phantom(scratch)]:
            scan = ln.read_scan(folder)
            print(scan)
            for name in options.only:
                PARTS[name](scan.source.files[0].parent, scan, options)
            pipeline.unload()


if __name__ == "__main__":
    main()
