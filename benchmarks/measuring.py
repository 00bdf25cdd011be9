"""Tables, pictures and preprocessing."""

from dataclasses import replace

import numpy as np
import torch
from timing import once, report, seconds

import napari_lungnodule as ln
from napari_lungnodule.core.mask import Mask
from napari_lungnodule.measure.table import nodule_table
from napari_lungnodule.preprocess.chain import preprocess, preview
from napari_lungnodule.preprocess.steps import PRESETS, STEPS
from napari_lungnodule.report.picture import overview

COUNTS = 20, 200


def scattered(found, count, shift=0):
    """Copies of the nodules on a lattice."""
    lattice, nodules = (4, 7, 8), []
    for label, place in enumerate(list(np.ndindex(lattice))[:count], 1):
        nodule = found.nodules[label % len(found.nodules)]
        start = np.add(place, 1) * found.scan.geometry.shape // np.add(lattice, 2) + (0, 0, shift)
        nodules.append(replace(nodule, label=label, mask=Mask.of(nodule.mask.array, start), outlines={}))
    return replace(found, nodules=tuple(nodules))


def tables(scan, work, options):
    analysed = ln.analyze(scan, device=options.device)
    overview(analysed, analysed), ln.compare(analysed, analysed)  # Imports are not counted.
    for count in COUNTS:
        found, truth = scattered(analysed, count), scattered(analysed, count, shift=1)
        report(f"measure {count} nodules", once(nodule_table, found))
        report(f"compare {count} nodules", once(ln.compare, found, truth))
        report(f"overview of {count} nodules", once(overview, found, truth))


def preprocessing(scan, work, options):
    chains = {name: [step()] for name, step in STEPS.items()} | {f"preset {name}": one for name, one in PRESETS.items()}
    for name, chain in chains.items():
        report(f"{name}, preview", seconds(preview, scan, chain, len(scan.array) // 2))
        report(f"{name}, whole scan", once(preprocess, scan, chain, device=torch.device(options.device)))
