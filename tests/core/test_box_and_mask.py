import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_lungnodule.core.box import Box
from napari_lungnodule.core.mask import Mask

WHOLE = Box.whole((12, 12, 12))


def scattered(seed):
    rng = np.random.default_rng(seed)
    array = np.zeros(WHOLE.shape, bool)
    array[Box.between(start := rng.integers(0, 8, 3), start + rng.integers(0, 6, 3)).slices] = True
    return array & (rng.random(WHOLE.shape) < 0.6)


@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_masks_combine_as_their_arrays_do(one, other):
    first, second = scattered(one), scattered(other)
    a, b = Mask.of(first), Mask.of(second)
    assert np.array_equal((a & b).within(WHOLE), first & second)
    assert np.array_equal((a | b).within(WHOLE), first | second)
    assert np.array_equal((a - b).within(WHOLE), first & ~second)
    assert a.overlap(b) == (first & second).sum()
    assert bool(a) == first.any()


def test_a_mask_keeps_a_tight_box():
    array = np.zeros((5, 6, 7))
    array[1, 2:4, 3] = 9
    mask = Mask.of(array, (10, 20, 30))
    assert mask.box == Box((11, 22, 33), (12, 24, 34))
    assert mask.centroid.tolist() == [11, 22.5, 33]
