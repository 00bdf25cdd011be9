"""RCBAM, and the attention modules that its paper compares it with. Each keeps its input's shape."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.errors import ModelError


def _bottleneck(width: int) -> nn.Sequential:
    narrow = max(width // 8, 4)
    return nn.Sequential(nn.Linear(width, narrow), nn.ReLU(), nn.Linear(narrow, width))


class Rcbam(nn.Module):
    """Reshapes each map into `parts` strips, and weighs them by channel attention times row × column attention."""

    def __init__(self, width: int, parts: int = 4) -> None:
        super().__init__()
        self.parts = parts
        self.of_strips = nn.Conv1d(1, 1, 3, padding=1)
        self.of_rows, self.of_columns = (nn.Conv1d(parts, parts, 3, padding=1, groups=parts) for _ in range(2))
        # Three half-open gates would pass an eighth of the signal, so they start nearly open.
        for conv in (self.of_strips, self.of_rows, self.of_columns):
            assert conv.bias is not None
            nn.init.constant_(conv.bias, 2.0)

    def forward(self, features: Tensor) -> Tensor:
        batch, _, height, width = features.shape
        if height % self.parts:
            raise ModelError(f"RCBAM cannot split {height} rows into {self.parts} equal parts.")
        strips = features.reshape(-1, self.parts, height // self.parts, width)
        channel = self.of_strips(strips.mean((2, 3)).view(batch, 1, -1)).view(-1, self.parts, 1).sigmoid()
        rows = self.of_rows(strips.mean(3) + strips.amax(3)).sigmoid()
        columns = self.of_columns(strips.mean(2) + strips.amax(2)).sigmoid()
        return (strips * (channel * rows)[..., None] * columns[:, :, None]).view(features.shape)


class Cbam(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel, self.spatial = _bottleneck(width), nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, features: Tensor) -> Tensor:
        weights = self.channel(features.mean((2, 3))) + self.channel(features.amax((2, 3)))
        features = features * weights.sigmoid()[..., None, None]
        return features * self.spatial(torch.stack([features.mean(1), features.amax(1)], 1)).sigmoid()


class SqueezeExcitation(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel = _bottleneck(width)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.channel(features.mean((2, 3))).sigmoid()[..., None, None]


class GlobalAttention(nn.Module):
    """Channel and spatial attention without pooling: a weight for every value."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(width // 4, 4)
        self.channel = _bottleneck(width)
        self.spatial = nn.Sequential(
            nn.Conv2d(width, narrow, 7, padding=3), nn.BatchNorm2d(narrow), nn.ReLU(), nn.Conv2d(narrow, width, 7, 1, 3)
        )

    def forward(self, features: Tensor) -> Tensor:
        features = features * self.channel(features.movedim(1, 3)).movedim(3, 1).sigmoid()
        return features * self.spatial(features).sigmoid()


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(width, 3 * width)

    def forward(self, features: Tensor) -> Tensor:
        query, key, value = self.query_key_value(features.flatten(2).mT)[:, None].chunk(3, 3)
        return features + functional.scaled_dot_product_attention(query, key, value).mT.reshape(features.shape)
