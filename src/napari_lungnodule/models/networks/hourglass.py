"""The trunk of the default networks. It starts at half resolution, where a CPU does the most for its time."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..runtime import channels_last
from .layers import conv_unit


class Encoder(nn.Module):
    """Features at 1/2, 1/4, ... of the input's size. `facts` is the length of a vector that describes the input."""

    def __init__(self, channels: int, stem: int, widths: Sequence[int], facts: int = 0) -> None:
        super().__init__()
        self.stem = conv_unit(channels, stem, 4, 2, dims=3)
        self.facts = nn.Linear(facts, stem) if facts else None
        deeper = [
            nn.Sequential(conv_unit(above, width, 3, 2, dims=3), conv_unit(width, width, dims=3))
            for above, width in pairwise(widths)
        ]
        self.levels = nn.ModuleList([conv_unit(stem, widths[0], dims=3), *deeper])

    def forward(self, image: Tensor, facts: Tensor | None = None) -> list[Tensor]:
        features = self.stem(image)
        if self.facts:
            features = features + self.facts(facts)[..., None, None, None]
        return [features := level(features) for level in self.levels]


class Decoder(nn.Module):
    """Merges an encoder's levels into `outputs` maps at half resolution, or with `full` at the input's."""

    def __init__(self, widths: Sequence[int], last: int, outputs: int, full: bool, bias: float = -2.0) -> None:
        super().__init__()
        rising = list(pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(nn.Conv3d(deep, width, 1, bias=False) for deep, width in rising)
        ends = [*(width for _, width in rising[:-1]), last]
        self.merge = nn.ModuleList(conv_unit(width, end, dims=3) for (_, width), end in zip(rising, ends, strict=True))
        self.head, self.full = nn.Conv3d(last, outputs * (8 if full else 1), 1), full
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, bias)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        features = levels[-1]
        for narrow, merge, skip in zip(self.narrow, self.merge, levels[-2::-1], strict=True):
            features = merge(functional.interpolate(channels_last(narrow(features)), scale_factor=2).add_(skip))
        # Low precision would leave steps in the scores, and ties between neighbouring peaks.
        with torch.autocast(features.device.type, enabled=False):
            maps = functional.linear(features.movedim(1, 4).float(), self.head.weight.flatten(1), self.head.bias)
        if not self.full:
            return maps.movedim(4, 1)
        batch, depth, height, width, _ = maps.shape
        cells = maps.view(batch, depth, height, width, -1, 2, 2, 2).permute(0, 4, 1, 5, 2, 6, 3, 7)
        return cells.reshape(batch, -1, 2 * depth, 2 * height, 2 * width)


def pooled(features: Tensor) -> Tensor:
    """The mean of all cells beside the mean of the inner ones, since the subject lies in the middle."""
    return torch.cat([features.mean((2, 3, 4)), features[..., 1:-1, 1:-1, 1:-1].mean((2, 3, 4))], 1)
