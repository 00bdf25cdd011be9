"""Seconds that lungmask and MONAI's RetinaNet bundle need for a scan, printed as JSON.

    PEERS/bin/python benchmarks/peers.py SLICES ROWS COLUMNS SLICE_MM ROW_MM COLUMN_MM [DEVICE]

Runs in an environment of its own, with `benchmarks/requirements.txt`. The networks have random weights. A few slices
and one tile are timed and scaled to the scan. Their resampling, the overlap of their windows and their
post-processing are left out, which favours them.
"""

import json
import sys
import time

import numpy as np
import torch
from lungmask.resunet import UNet
from monai.apps.detection.networks.retinanet_network import RetinaNet
from monai.networks.blocks.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool
from monai.networks.nets.resnet import resnet50
from torch import nn

BUNDLE_SPACING = 1.25, 0.703125, 0.703125


class Pyramid(nn.Module):
    """What `resnet_fpn_feature_extractor(backbone, 3, False, [1, 2])` builds, which would need torchvision."""

    out_channels = 256

    def __init__(self):
        super().__init__()
        resnet = resnet50(spatial_dims=3, n_input_channels=1, conv1_t_stride=[2, 2, 1], conv1_t_size=[7, 7, 7])
        self.first = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act, resnet.maxpool, resnet.layer1)
        self.second = resnet.layer2
        self.pyramid = FeaturePyramidNetwork(3, [256, 512], self.out_channels, LastLevelMaxPool(3))

    def forward(self, image):
        first = self.first(image)
        return self.pyramid({"0": first, "1": self.second(first)})


def seconds(network, shape, device):
    """The quicker of two calls after a first."""
    network, inputs, times = network.eval().to(device), torch.rand(shape, device=device), []
    with torch.inference_mode(), torch.autocast("cuda", enabled=device == "cuda"):
        for _ in range(3):
            start = time.perf_counter()
            network(inputs)
            if device == "cuda":
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
    return min(times[1:])


if __name__ == "__main__":
    shape, spacing = np.array(sys.argv[1:7], float).reshape(2, 3)
    device = sys.argv[7] if len(sys.argv) > 7 else "cpu"
    slices, tile = (20, (256, 256, 96)) if device == "cuda" else (2, (96, 96, 48))
    lungmask = UNet(n_classes=3, padding=True, depth=5, up_mode="upsample", batch_norm=True, residual=False)
    retinanet = RetinaNet(3, 1, 3, Pyramid(), size_divisible=[16, 16, 8])
    tiles = np.prod(shape * spacing / BUNDLE_SPACING) / np.prod(tile)
    result = {
        "lungmask": seconds(lungmask, (slices, 1, 256, 256), device) * shape[0] / slices,
        "RetinaNet": seconds(retinanet, (1, 1, *tile), device) * tiles,
    }
    print(json.dumps(result))
