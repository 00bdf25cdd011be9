"""A feature pyramid on ResNet-34, whose levels are aggregated through linear attention."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import papers
from ..runners.slice_segmenter import SliceSegmenter
from ..spec import ModelSpec
from .layers import conv_unit, mask_head, resized
from .resnet import ResNet


def linear_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attention with the weights 1 + cos(query, key), in time linear in the pixels. All are (batch, pixels, width)."""
    query, key = functional.normalize(query, dim=2, eps=1e-4), functional.normalize(key, dim=2, eps=1e-4)
    # Means in place of the paper's sums, which overflow half precision on a whole slice.
    scale = key.shape[1] ** -0.5
    mixed = value.mean(1, keepdim=True) + query @ ((key * scale).mT @ (value * scale))
    return mixed / (1 + (query * key.mean(1, keepdim=True)).sum(2, keepdim=True)).clamp(min=1e-3)


class AttentionAggregation(nn.Module):
    """Refines the joined pyramid with a 1×1 convolution and one head of linear attention, and adds it back."""

    def __init__(self, width: int, activation: str) -> None:
        super().__init__()
        self.mix = conv_unit(width, width, 1, activation=activation)
        self.widths = [width // 8, width // 8, width]
        self.query_key_value = nn.Linear(width, sum(self.widths))

    def forward(self, pyramid: Tensor) -> Tensor:
        mixed = self.mix(pyramid)
        context = linear_attention(*self.query_key_value(mixed.flatten(2).mT).split(self.widths, 2))
        return pyramid + mixed + context.mT.unflatten(2, mixed.shape[2:]).to(mixed.dtype)


class FpnAttention(nn.Module):
    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (64, 128, 256, 512),
        depths: Sequence[int] = (3, 4, 6, 3),
        pyramid_width: int = 64,
        activation: str = "gelu",
        stem_pool: bool = True,
        attention: bool = True,
    ) -> None:
        super().__init__()
        joined = pyramid_width * len(widths)
        self.backbone = ResNet(in_channels, widths, depths, activation, stem_pool)
        self.lateral = nn.ModuleList(nn.Conv2d(width, pyramid_width, 1) for width in widths)
        self.smooth = nn.ModuleList(conv_unit(pyramid_width, pyramid_width, activation=activation) for _ in widths)
        self.aggregate = AttentionAggregation(joined, activation) if attention else nn.Identity()
        self.head = mask_head(joined)

    def forward(self, image: Tensor) -> Tensor:
        levels = [lateral(level) for lateral, level in zip(self.lateral, self.backbone(image), strict=True)]
        for fine in reversed(range(len(levels) - 1)):
            levels[fine] = levels[fine] + resized(levels[fine + 1], levels[fine], "nearest")
        finest, *coarser = (smooth(level) for smooth, level in zip(self.smooth, levels, strict=True))
        pyramid = torch.cat([finest, *(resized(level, finest) for level in coarser)], 1)
        return resized(self.head(self.aggregate(pyramid)).float(), image)


SPECS = (
    ModelSpec(
        name="fpn-attention",
        build=FpnAttention,
        runner=SliceSegmenter,
        task="slices:SliceOutlineTask",
        presets={
            "paper": papers.whole_slice_preset({}, imagenet=False),
            "compact": papers.compact_segmenter(
                {"widths": [16, 32, 32, 48], "pyramid_width": 16, "stem_pool": False}, steps=1400, size=40
            ),
        },
        summary="2D feature pyramid on a ResNet-34, with linear attention.",
        weaknesses=papers.SEGMENTER_WEAKNESSES,
        citation=papers.MULTISCALE,
    ),
)
