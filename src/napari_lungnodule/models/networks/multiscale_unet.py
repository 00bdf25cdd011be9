"""A U-Net whose blocks look through 3×3 and 7×7 kernels side by side."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from .. import papers
from ..runners.slice_segmenter import SliceSegmenter
from ..spec import ModelSpec
from .layers import EncoderDecoder, conv_unit, repeated


class MultiScaleBlock(nn.Module):
    """Two convolutions per kernel size, in parallel branches that a 1×1 convolution fuses."""

    def __init__(self, inputs: int, outputs: int, kernels: Sequence[int], activation: str) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            repeated(partial(conv_unit, kernel=kernel, activation=activation), inputs, outputs) for kernel in kernels
        )
        self.fuse = nn.Conv2d(outputs * len(kernels), outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.fuse(torch.cat([branch(features) for branch in self.branches], 1))


class MultiScaleUNet(EncoderDecoder):
    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        kernels: Sequence[int] = (3, 7),
        activation: str = "leaky-relu",
    ) -> None:
        super().__init__(in_channels, widths, partial(MultiScaleBlock, kernels=kernels, activation=activation))


SPECS = (
    ModelSpec(
        name="multiscale-unet",
        build=MultiScaleUNet,
        runner=SliceSegmenter,
        task="slices:SliceOutlineTask",
        presets={
            "paper": papers.whole_slice_preset({}),
            "compact": papers.compact_segmenter({"widths": [16, 16, 32]}, steps=600),
        },
        summary="2D U-Net with parallel 3×3 and 7×7 branches.",
        weaknesses=papers.SEGMENTER_WEAKNESSES,
        citation=papers.MULTISCALE,
    ),
)
