"""YOLOv5s for one class: a CSP backbone, spatial pyramid pooling, a PANet neck and three heads of anchors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from .. import papers
from ..card import Recipe
from ..runners.box_detector import BoxDetector
from ..spec import ModelSpec, Preset, Schedule
from .layers import conv_unit, resized

_unit = partial(conv_unit, activation="silu")

Anchors = Sequence[Sequence[Sequence[float]]]
"""Per head, the (height, width) of each anchor in pixels."""


class Bottleneck(nn.Sequential):
    def __init__(self, width: int, shortcut: bool) -> None:
        super().__init__(_unit(width, width, 1), _unit(width, width))
        self.shortcut = shortcut

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input) if self.shortcut else super().forward(input)


class CrossStagePartial(nn.Module):
    """Half of the channels pass through the bottlenecks, and half go round them."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, shortcut: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.through = nn.Sequential(_unit(inputs, half, 1), *(Bottleneck(half, shortcut) for _ in range(depth)))
        self.around = _unit(inputs, half, 1)
        self.join = _unit(2 * half, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.join(torch.cat([self.through(features), self.around(features)], 1))


class PyramidPooling(nn.Module):
    """Three max pools in a row, which for a kernel of 5 are the pools of 5, 9 and 13."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.narrow, self.join = _unit(width, width // 2, 1), _unit(width // 2 * 4, width, 1)
        self.pool = nn.MaxPool2d(kernel, 1, kernel // 2)

    def forward(self, features: Tensor) -> Tensor:
        scales = [self.narrow(features)]
        for _ in range(3):
            scales.append(self.pool(scales[-1]))
        return self.join(torch.cat(scales, 1))


class PathAggregation(nn.Module):
    """Passes context down from the coarsest level, then detail back up."""

    def __init__(self, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        self.narrow_coarse, self.down_middle = _unit(coarse, middle, 1), CrossStagePartial(2 * middle, middle)
        self.narrow_middle, self.down_fine = _unit(middle, fine, 1), CrossStagePartial(2 * fine, fine)
        self.shrink_fine, self.up_middle = _unit(fine, fine, 3, 2), CrossStagePartial(2 * fine, middle)
        self.shrink_middle, self.up_coarse = _unit(middle, middle, 3, 2), CrossStagePartial(2 * middle, coarse)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        coarse = self.narrow_coarse(coarse)
        middle = self.narrow_middle(self.down_middle(torch.cat([resized(coarse, middle, "nearest"), middle], 1)))
        fine = self.down_fine(torch.cat([resized(middle, fine, "nearest"), fine], 1))
        middle = self.up_middle(torch.cat([self.shrink_fine(fine), middle], 1))
        return fine, middle, self.up_coarse(torch.cat([self.shrink_middle(middle), coarse], 1))


class YoloV5(nn.Module):
    """Gives (batch, predictions, 5): each box's centre (y, x), height and width in pixels, and its objectness logit.

    Pixel i spans i to i + 1. The heads have strides of 8, 16 and 32, or half of those when `fine`.
    """

    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        depths: Sequence[int] = (1, 2, 3, 1),
        anchors: Anchors = (
            ((13, 10), (30, 16), (23, 33)),
            ((61, 30), (45, 62), (119, 59)),
            ((90, 116), (198, 156), (326, 373)),
        ),
        pool: int = 5,
        fine: bool = False,
    ) -> None:
        super().__init__()
        self.anchors, self.strides = anchors, (4, 8, 16) if fine else (8, 16, 32)
        self.stem = _unit(in_channels, widths[0], 6, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(
                _unit(widths[stage], widths[stage + 1], 3, 1 if fine and not stage else 2),
                CrossStagePartial(widths[stage + 1], widths[stage + 1], depth, shortcut=True),
            )
            for stage, depth in enumerate(depths)
        )
        self.pooling = PyramidPooling(widths[-1], pool)
        self.neck = PathAggregation(*widths[2:])
        self.heads = nn.ModuleList()
        for width, sizes in zip(widths[2:], anchors, strict=True):
            head = nn.Conv2d(width, 5 * len(sizes), 1)
            assert head.bias is not None
            nn.init.constant_(head.bias[4::5], -5.0)
            self.heads.append(head)

    def priors(self, height: int, width: int) -> Tensor:
        """For each prediction on an image of this size: its cell's centre (y, x), its anchor and its stride."""
        rows = []
        for stride, sizes in zip(self.strides, self.anchors, strict=True):
            cells = torch.cartesian_prod(*(torch.arange(0, side, stride) + stride / 2 for side in (height, width)))
            shapes = torch.tensor([[*size, stride] for size in sizes], dtype=torch.float32)
            rows.append(torch.cat([cells.repeat_interleave(len(sizes), 0), shapes.repeat(len(cells), 1)], 1))
        return torch.cat(rows)

    def forward(self, image: Tensor) -> Tensor:
        levels = [self.stem(image)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        merged = self.neck(levels[-3], levels[-2], self.pooling(levels[-1]))
        maps = [head(level).permute(0, 2, 3, 1) for head, level in zip(self.heads, merged, strict=True)]
        raw = torch.cat([cells.reshape(len(image), -1, 5) for cells in maps], 1).float()
        centre, anchor, stride = self.priors(*image.shape[2:]).to(raw.device).split(2, 1)
        shift, scale = (2 * raw[..., :4].sigmoid()).split(2, 2)
        return torch.cat([centre + (shift - 1) * stride, scale**2 * anchor, raw[..., 4:]], 2)


SPECS = (
    ModelSpec(
        name="yolov5",
        build=YoloV5,
        runner=BoxDetector,
        task="boxes:BoxTask",
        presets={
            "paper": Preset(
                {},
                papers.unit_recipe(-1200, 600, 0.7, 512),
                replace(
                    papers.adam(1e-2, batch=64, epochs=600), rate=lambda done: min(done / 0.005 + 0.01, 1 - 0.99 * done)
                ),
                {"augmentation": "full", "negatives": 0.0, "anchor_ratio": 4.0},
            ),
            "compact": Preset(
                {
                    "in_channels": papers.COMPACT_SLICES,
                    "widths": [16, 32, 48, 64, 96],
                    "anchors": [[[side, side] for side in head] for head in ((3, 5, 8), (10, 14, 18), (24, 32, 44))],
                    "pool": 3,
                    "fine": True,
                },
                Recipe(spacing_mm=0.85, size=48, steps={"slices": papers.COMPACT_SLICES, "slice_mm": 1.75}),
                Schedule(steps=2700, batch=32),
                {"augmentation": "full", "negatives": 0.3, "anchor_ratio": 2.5},
            ),
        },
        summary="YOLOv5s on axial slices, with its boxes merged into nodules.",
        weaknesses=(
            "It makes more false marks than a 3D detector, mostly on vessels.",
            "It learned no mass over about 30 mm, and may miss one.",
        ),
        citation=papers.RESUNET_YOLO_VIT,
    ),
)
