"""A vision transformer that rates a nodule's slice."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .layers import transformer


class VisionTransformer(nn.Module):
    """Gives the logits of benign and of malignant. Grad-CAM looks between `features` and `classify`."""

    def __init__(
        self,
        in_channels: int = 1,
        size: int = 64,
        patch: int = 8,
        width: int = 64,
        layers: int = 8,
        heads: int = 4,
        hidden: int = 128,
        head_widths: Sequence[int] = (2048, 1024),
        dropout: float = 0.1,
        head_dropout: float = 0.5,
    ) -> None:
        super().__init__()
        side = size // patch
        self.embed = nn.Conv2d(in_channels, width, patch, patch)
        self.positions = nn.Parameter(0.02 * torch.randn(1, width, side, side))
        self.encoders = transformer(width, layers, heads, hidden, dropout)
        widths = [width * side**2, *head_widths]
        self.classify = nn.Sequential(
            nn.Flatten(),
            *(nn.Sequential(nn.Linear(*pair), nn.GELU(), nn.Dropout(head_dropout)) for pair in pairwise(widths)),
            nn.Linear(widths[-1], 2),
        )

    def features(self, image: Tensor) -> Tensor:
        patches = self.embed(image) + self.positions
        return self.encoders(patches.flatten(2).mT).mT.unflatten(2, patches.shape[2:])

    def forward(self, image: Tensor) -> Tensor:
        return self.classify(self.features(image))
