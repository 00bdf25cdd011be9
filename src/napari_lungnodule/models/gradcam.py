"""Grad-CAM (Selvaraju et al. 2017): where a network's evidence for an output lies."""

from collections.abc import Callable
from threading import get_ident

import torch
from torch import Tensor, nn


def grad_cam(layer: nn.Module, score: Callable[[], Tensor], to_map: Callable[[Tensor], Tensor] = lambda x: x) -> Tensor:
    """One map per input, from 0 to 1, at the resolution of `layer`'s output.

    `score` runs the network and gives the output to explain. `to_map` lays the features out as (n, channel, ...).
    """
    seen: list[Tensor] = []
    thread = get_ident()

    def watch(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
        # Models are shared, and another thread may be rating with this one.
        if get_ident() != thread:
            return output
        seen.append(output.detach().requires_grad_())
        return seen[-1].clone()

    with layer.register_forward_hook(watch), torch.enable_grad():
        total = score().sum()
    features, gradients = to_map(seen[-1].detach()), to_map(torch.autograd.grad(total, seen[-1])[0])
    weights = gradients.mean(tuple(range(2, features.ndim)), keepdim=True)
    evidence = (weights * features).sum(1).relu().float().cpu()
    return evidence / evidence.max().clamp(min=1e-12)
