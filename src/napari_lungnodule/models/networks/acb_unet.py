"""A U-Net of asymmetric convolution blocks, whose decoder draws on every scale through channel attention."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import papers
from ..runners.slice_segmenter import SliceSegmenter
from ..spec import ModelSpec
from .layers import Block, activate, conv_unit, mask_head, repeated


class AsymmetricBlock(nn.Module):
    """The sum of a 3×3, a 1×3 and a 3×1 convolution, normalised and activated."""

    def __init__(self, inputs: int, outputs: int, activation: str) -> None:
        super().__init__()
        self.square = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.row = nn.Conv2d(inputs, outputs, (1, 3), padding=(0, 1), bias=False)
        self.column = nn.Conv2d(inputs, outputs, (3, 1), padding=(1, 0), bias=False)
        self.finish = nn.Sequential(nn.BatchNorm2d(outputs), activate(activation))

    def forward(self, features: Tensor) -> Tensor:
        # Convolution is linear, so adding the kernels gives the three branches' sum in one pass.
        cross = functional.pad(self.row.weight, (0, 0, 1, 1)) + functional.pad(self.column.weight, (1, 1, 0, 0))
        return self.finish(functional.conv2d(features, self.square.weight + cross, padding=1))


class ChannelAttention(nn.Module):
    """Weighs each channel by what two bottlenecks make of its mean and of its maximum."""

    def __init__(self, width: int, reduction: int, activation: str) -> None:
        super().__init__()
        narrow = max(width // reduction, 4)
        self.of_mean, self.of_peak = (
            nn.Sequential(nn.Linear(width, narrow), activate(activation), nn.Linear(narrow, width)) for _ in range(2)
        )

    def forward(self, features: Tensor) -> Tensor:
        peak = functional.adaptive_max_pool2d(features, 1).flatten(1)
        weights = self.of_mean(features.mean((2, 3))) + self.of_peak(peak)
        return features * weights.sigmoid()[..., None, None]


def _bridge(widths: Sequence[int], source: int, level: int, unit: Block) -> nn.Module:
    """Brings the features of level `source` to the size and width of `level`."""
    factor, width = 2 ** abs(source - level), widths[level]
    if source < level:
        return nn.Sequential(nn.MaxPool2d(factor), unit(widths[source], width))
    if source > level:
        return nn.Sequential(nn.ConvTranspose2d(widths[source], width, factor, factor), unit(width, width))
    return nn.Identity()


class AcbUNet(nn.Module):
    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        activation: str = "elu",
        reduction: int = 16,
        asymmetric: bool = True,
        multiscale_skips: bool = True,
        channel_attention: bool = True,
    ) -> None:
        super().__init__()
        unit: Block = partial(AsymmetricBlock if asymmetric else conv_unit, activation=activation)
        levels = range(len(widths))
        self.sources = [list(levels) if multiscale_skips else [level, level + 1] for level in levels[:-1]]
        self.encoder = nn.ModuleList(repeated(unit, *pair) for pair in pairwise([in_channels, *widths]))
        self.bridges = nn.ModuleDict(
            {
                f"{source}_to_{level}": _bridge(widths, source, level, unit)
                for level, sources in enumerate(self.sources)
                for source in sources
            }
        )
        self.decoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width * len(sources), width, 1),
                ChannelAttention(width, reduction, activation) if channel_attention else nn.Identity(),
                repeated(unit, width, width),
            )
            for width, sources in zip(widths, self.sources, strict=False)
        )
        self.head = mask_head(widths[0])

    def forward(self, image: Tensor) -> Tensor:
        levels: list[Tensor] = []
        for block in self.encoder:
            levels.append(block(functional.max_pool2d(levels[-1], 2) if levels else image))
        # Each decoded level replaces its encoded one: finer sources are the encoder's, coarser ones the decoder's.
        for level in reversed(range(len(self.decoder))):
            gathered = [self.bridges[f"{source}_to_{level}"](levels[source]) for source in self.sources[level]]
            levels[level] = self.decoder[level](torch.cat(gathered, 1))
        return self.head(levels[0])


SPECS = (
    ModelSpec(
        name="acb-unet",
        build=AcbUNet,
        runner=SliceSegmenter,
        task="slices:SliceOutlineTask",
        presets={
            "paper": papers.whole_slice_preset({}),
            "compact": papers.compact_segmenter({"widths": [16, 32, 32, 48]}, steps=600),
        },
        summary="2D U-Net with asymmetric convolutions, multi-scale skips and channel attention.",
        weaknesses=papers.SEGMENTER_WEAKNESSES,
        citation=papers.MULTISCALE,
    ),
)
