"""Losses that several tasks share."""

import torch
from torch import Tensor
from torch.nn import functional


def dice_loss(scores: Tensor, targets: Tensor, smoothing: float = 1.0) -> Tensor:
    """Per sample and channel of (n, channel, ...) probabilities. It is zero for a perfect match of soft targets too."""
    scores, targets = scores.flatten(2), targets.flatten(2)
    shared, total = (scores * targets).sum(2), (scores * scores).sum(2) + (targets * targets).sum(2)
    return 1 - (2 * shared + smoothing) / (total + smoothing)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.expand_as(values).sum().clamp(min=1e-6)


def binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, element by element, in full precision."""
    return functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="none")


def platt(logits: Tensor, targets: Tensor) -> tuple[float, float]:
    """The slope and offset that calibrate logits. A few cases leave them near 1 and 0."""
    start = torch.tensor([1.0, 0.0])
    fitted = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([fitted], line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = binary_loss(fitted[0] * logits + fitted[1], targets).sum() + 2 * (fitted - start).square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    slope, offset = fitted.tolist()
    return round(slope, 4), round(offset, 4)
