"""The lung models that have no network."""

import numpy as np

from ...core.progress import Progress, silent
from ...core.volume import Volume
from ...preprocess.lungs import threshold_lungs
from .base import LungFinder


class ClassicalLungs(LungFinder):
    def lungs(self, scan: Volume, progress: Progress = silent) -> np.ndarray:
        progress(0, "Finding the lungs")
        if self.card.name == "kmeans":
            from ...preprocess.kmeans_lungs import kmeans_lungs

            return kmeans_lungs(scan)
        return threshold_lungs(scan)
