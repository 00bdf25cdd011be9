"""Boxes on slices: their overlap, and how they merge into nodules. A box is (centre y, centre x, height, width)."""

import numpy as np
import torch
from torch import Tensor


def corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return boxes[..., :2] - boxes[..., 2:4] / 2, boxes[..., :2] + boxes[..., 2:4] / 2


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and the generalised IoU of boxes that broadcast together."""
    (low1, high1), (low2, high2) = corners(first), corners(second)
    shared = (torch.minimum(high1, high2) - torch.maximum(low1, low2)).clamp(min=0).prod(-1)
    union = first[..., 2:4].prod(-1) + second[..., 2:4].prod(-1) - shared + 1e-7
    hull = (torch.maximum(high1, high2) - torch.minimum(low1, low2)).prod(-1) + 1e-7
    return shared / union, shared / union - (hull - union) / hull


def fuse(boxes: Tensor, limit: float = 0.2) -> np.ndarray:
    """Non-maximum suppression of one slice's boxes, whose fifth column is a score. The best come first.

    A box that is kept moves to the weighted mean of those that agree with it, which steadies its edges.
    """
    boxes = boxes[boxes[:, 4].argsort(descending=True)]
    iou, rows = overlaps(boxes[:, None], boxes[None])[0].numpy(), boxes.numpy()
    free, kept = np.ones(len(rows), bool), []
    for best in range(len(rows)):
        if free[best]:
            weights = (free & (iou[best] >= 0.5)) * rows[:, 4] ** 2
            weights[best] = rows[best, 4] ** 2
            kept.append([*(weights @ rows[:, :4] / weights.sum()), rows[best, 4]])
            free &= iou[best] < limit
    return np.reshape(kept, (-1, 5))
