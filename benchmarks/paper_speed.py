"""CPU time of each shipped model of the papers: for a scan, or for a click or a rating of its first nodule.

python benchmarks/paper_speed.py LIDC_SCAN
"""

import json
import sys
import time
from functools import partial

from napari_lungnodule import read_scan, read_truth
from napari_lungnodule.io.truth import find_truth
from napari_lungnodule.models.catalog import cards
from napari_lungnodule.models.loading import load_model
from napari_lungnodule.models.region import Region
from napari_lungnodule.models.runners.base import Candidate, Classifier, Detector, LungFinder, Model
from napari_lungnodule.preprocess.lungs import threshold_lungs


def seconds(job, repeats=1):
    """The quickest of the repeats, as the first also compiles kernels."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def timing(model, scan, region, mask):
    if isinstance(model, LungFinder):
        return f"{seconds(partial(model.lungs, scan)):.1f} s a scan"
    if isinstance(model, Detector):
        return f"{seconds(partial(model.search, scan, region)):.1f} s a scan"
    if isinstance(model, Classifier):
        return f"{1000 * seconds(partial(model.rate, scan, mask), 3):.0f} ms a nodule"
    click = Candidate(mask.centroid * scan.geometry.spacing)
    return f"{1000 * seconds(partial(model.outline, scan, click), 3):.0f} ms a click"


if __name__ == "__main__":
    scan = read_scan(sys.argv[1])
    region = Region(scan.geometry.shape, scan.geometry.spacing, threshold_lungs(scan))
    mask = read_truth(find_truth(scan), scan).nodules[0].mask
    models = [load_model(card.name, Model, "cpu") for card in cards() if card.citation]
    print(json.dumps({model.card.name: timing(model, scan, region, mask) for model in models}, indent=2))
