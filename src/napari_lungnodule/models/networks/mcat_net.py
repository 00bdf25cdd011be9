"""MCAT-Net: a U-Net with multi-threshold feature separation, coordinate attention and a transformer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from ...core.errors import ModelError
from .. import papers
from ..runners.slice_segmenter import SliceSegmenter
from ..spec import ModelSpec, Preset
from .layers import EncoderDecoder, conv_unit, learned_positions, repeated, resized, transformer

_SEPARATED = 16


class ThresholdSeparation(nn.Module):
    """Bit planes of the 8-bit image, each twice, then copies of it up to 16 channels, all with the image added.

    The image runs from 0 to 1. Of several slices, the middle one gives the planes and all fill the copies.
    """

    def __init__(self, bits: Sequence[int]) -> None:
        super().__init__()
        self.bits = list(bits)

    def forward(self, slices: Tensor) -> Tensor:
        count = slices.shape[1]
        image = slices[:, count // 2, None]
        grey = (image.float().clamp(0, 1) * 255).round().to(torch.uint8)
        planes = [(grey & (1 << bit)).to(image.dtype) / 255 for bit in self.bits] * 2
        copies = [slices[:, i % count, None] for i in range(_SEPARATED - len(planes))]
        return (torch.cat(planes + copies, 1) + image).contiguous(memory_format=torch.channels_last)


class CoordinateAttention(nn.Module):
    """Weighs each channel per row and per column, from the means along both."""

    def __init__(self, width: int, reduction: int) -> None:
        super().__init__()
        narrow = max(8, width // reduction)
        self.shared = conv_unit(width, narrow, 1)
        self.of_rows, self.of_columns = nn.Conv2d(narrow, width, 1), nn.Conv2d(narrow, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        means = torch.cat([features.mean(3), features.mean(2)], 2)[..., None]
        rows, columns = self.shared(means).split(list(features.shape[2:]), 2)
        return features * self.of_rows(rows).sigmoid() * self.of_columns(columns).sigmoid().mT


class SkipTransformer(nn.Module):
    """Adds to a feature map what a transformer makes of its pixels, one token each."""

    def __init__(self, width: int, side: int, embedding: int, layers: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(width, embedding, 1)
        self.positions = learned_positions(embedding, side)
        self.layers = transformer(embedding, layers, heads, hidden)
        self.restore = nn.Linear(embedding, width)

    def forward(self, features: Tensor) -> Tensor:
        tokens = (self.embed(features) + resized(self.positions, features)).flatten(2).mT
        return features + self.restore(self.layers(tokens)).mT.unflatten(2, features.shape[2:])


class McatNet(EncoderDecoder):
    """Levels count from 1, the finest. Empty `bits` or attention lists, or 0 `layers`, take a module out."""

    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        size: int = 96,
        norm: str = "layer",
        bits: Sequence[int] = (7, 6, 5, 4),
        encoder_attention: Sequence[int] = (2, 3, 4),
        decoder_attention: Sequence[int] = (),
        reduction: int = 32,
        embedding: int = 768,
        layers: int = 12,
        heads: int = 8,
        hidden: int = 1024,
    ) -> None:
        if not {*encoder_attention, *decoder_attention} <= set(range(1, len(widths))):
            raise ModelError(f"Coordinate attention goes on levels 1 to {len(widths) - 1}.")
        if len(bits) > 7 or not set(bits) <= set(range(8)):
            raise ModelError("The option bits takes up to seven of the planes 0 to 7.")
        block = partial(repeated, partial(conv_unit, norm=norm))
        super().__init__(_SEPARATED if bits else in_channels, widths, block, transposed=False)
        self.separate = ThresholdSeparation(bits) if bits else nn.Identity()
        for level in encoder_attention:
            cast(nn.Sequential, self.encoder[level - 1]).append(CoordinateAttention(widths[level - 1], reduction))
        for level in decoder_attention:
            self.up[-level] = nn.Sequential(CoordinateAttention(widths[level], reduction), self.up[-level])
        side = size >> (len(widths) - 2)
        self.skip = SkipTransformer(widths[-2], side, embedding, layers, heads, hidden) if layers else nn.Identity()

    def encode(self, image: Tensor) -> list[Tensor]:
        levels = super().encode(self.separate(image))
        levels[-2] = self.skip(levels[-2])
        return levels


SPECS = (
    ModelSpec(
        name="mcat-net",
        build=McatNet,
        runner=SliceSegmenter,
        task="slices:SliceOutlineTask",
        presets={
            "paper": Preset(
                {},
                papers.unit_recipe(-1100, 450, 0.7, 96),
                replace(
                    papers.adam(1e-3, batch=128, epochs=200), rate=lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75))
                ),
                papers.outline_task(bce=0.0),
            ),
            "compact": papers.compact_segmenter(
                {
                    "widths": [16, 32, 32, 48, 64],
                    "size": 32,
                    "norm": "batch",
                    "embedding": 48,
                    "layers": 2,
                    "heads": 4,
                    "hidden": 96,
                },
                steps=800,
                unit=True,
            ),
        },
        summary="2D U-Net with bit planes, coordinate attention and a transformer.",
        weaknesses=papers.SEGMENTER_WEAKNESSES,
        citation=papers.MCAT,
    ),
)
