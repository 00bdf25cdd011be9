import numpy as np
import torch

from napari_lungnodule.core.geometry import Geometry
from napari_lungnodule.core.volume import Source, Volume
from napari_lungnodule.models.catalog import find_card
from napari_lungnodule.models.runners.lung_network import LungNetwork


class Unsure(torch.nn.Module):
    """Sure of an L-shaped right lung, and nearly takes all else for it too."""

    def forward(self, image):
        logits = torch.zeros(1, 3, *image.shape[2:])
        logits[:, 1], logits[:, 2] = -0.5, -9
        logits[:, 1, :, :4] = logits[:, 1, :, :, :4] = 4
        return logits


def test_gas_beside_a_lung_is_not_let_in_by_its_density():
    grid = Geometry.from_axes((16, 64, 64), (4, 1, 1))
    scan = Volume(np.full(grid.shape, -900, np.int16), grid, Source(grid))
    lungs = LungNetwork(find_card("lung-net"), Unsure()).lungs(scan)
    assert (lungs[:, :16] == 1).all()
    assert not lungs[:, 24:, 24:].any()
