"""CPU time of measuring, reporting and preprocessing, on the phantom and on larger inputs made from it.

python benchmarks/measuring.py
"""

import tempfile
import time
from dataclasses import replace

import numpy as np

from napari_lungnodule.core.findings import Findings, Nodule
from napari_lungnodule.core.geometry import Geometry
from napari_lungnodule.core.mask import Mask
from napari_lungnodule.core.volume import Source, Volume
from napari_lungnodule.io.scan import read_scan
from napari_lungnodule.io.truth import find_truth, read_truth
from napari_lungnodule.measure.comparison import match, pair_row
from napari_lungnodule.measure.table import nodule_row
from napari_lungnodule.preprocess.chain import preprocess, preview
from napari_lungnodule.preprocess.kmeans_lungs import kmeans_lungs
from napari_lungnodule.preprocess.lungs import threshold_lungs
from napari_lungnodule.preprocess.steps import PRESETS
from napari_lungnodule.report.page import render_report
from napari_lungnodule.report.picture import overview
from napari_lungnodule.sample import write_phantom


def timed(name, work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    print(f"{name:<50}{1000 * (time.process_time() - start):8.0f} ms")
    return result


def rows(found, truth):
    return [(pair_row(pair), nodule_row(pair.nodule, found)) for pair in match(found, truth)]


def scattered(truth, count):
    """Copies of the true nodules on a lattice, and an outline of each that is one pixel off."""
    true, found = [], []
    for label, place in enumerate(list(np.ndindex(4, 7, 8))[:count], 1):
        array, start = truth.nodules[label % 5].mask.array, np.multiply(place, (20, 30, 30)) + 50
        true.append(Nodule(label, Mask.of(array, start), truth.scan.geometry))
        found.append(Nodule(label, Mask.of(array, np.add(start, (0, 0, 1))), truth.scan.geometry))
    return Findings(truth.scan, tuple(found)), Findings(truth.scan, tuple(true))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scan = read_scan(timed("write the phantom", write_phantom, folder))
        truth = read_truth(find_truth(scan), scan)
    threshold_lungs(scan)  # Imports are not counted.
    lungs = timed("threshold lungs, 136 slices", threshold_lungs, scan)
    timed("K-means lungs, 136 slices", kmeans_lungs, scan)
    for name, chain in PRESETS.items():
        timed(f"{name}, volume", preprocess, scan, chain)
        timed(f"{name}, preview", preview, scan, chain, 60)
    for count in (5, 200):
        found, true = scattered(truth, count)
        found = replace(found, lungs=lungs)
        timed(f"tables of {count} nodules", rows, found, true)
        edited = replace(found, nodules=(replace(found.nodules[0]), *found.nodules[1:]))
        timed(f"tables of {count} nodules after an edit", rows, edited, true)
        timed(f"report of {count} nodules", render_report, found, true)
        timed(f"overview of {count} nodules", overview, found, true)
    array = scan.array.repeat(22, axis=0)
    grid = Geometry.from_axes(array.shape, scan.geometry.spacing / (22, 1, 1))
    timed(f"threshold lungs, {len(array)} slices", threshold_lungs, Volume(array, grid, Source(grid)))
