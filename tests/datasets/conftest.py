import numpy as np
import pytest
import SimpleITK as sitk


@pytest.fixture
def save():
    """Writes 1 mm voxels from the origin: noisy lung, or labels given as {label: (z, y, x) slices}."""

    def write(path, labels=None, flipped=False):
        array = np.random.default_rng(len(str(path))).normal(-800, 30, (20, 30, 40)).astype(np.int16)
        if labels is not None:
            array[:] = 0
            for label, where in labels.items():
                array[where] = label
        image = sitk.GetImageFromArray(array)
        if flipped:
            image = sitk.Flip(image, [True, True, False])
        path.parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, path)
        return path

    return write
