"""Devices and precision."""

from contextlib import AbstractContextManager
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..core.errors import ModelError
from .choices import DEVICES

CPU = torch.device("cpu")


def find_device(name: str | torch.device | None = "auto") -> torch.device:
    """`name` is one of `DEVICES`, or a numbered GPU such as "cuda:1"."""
    name = str(name or "auto").lower()
    counts = {"cuda": torch.cuda.device_count, "mps": lambda: int(torch.backends.mps.is_available()), "cpu": lambda: 1}
    if name == "auto":
        return torch.device(next(kind for kind, count in counts.items() if count()))
    kind, _, number = name.partition(":")
    if kind not in counts or not (number or "0").isdecimal():
        raise ModelError(f"'{name}' is not a device. Choose one of: {', '.join(DEVICES)}.")
    if int(number or 0) >= counts[kind]():
        raise ModelError(f"This machine has no '{name}' device that torch can use. `lungnodule doctor` says more.")
    return torch.device(name)


@cache
def has_fast_bfloat16() -> bool:
    """Whether this CPU computes bfloat16 natively. Emulated, it is slower than float32."""
    capabilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def mixed_precision(device: torch.device) -> AbstractContextManager[None]:
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16)
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and has_fast_bfloat16())


def channels_last(tensor: Tensor) -> Tensor:
    """The layout in which convolutions are quickest. MPS lacks it for volumes."""
    if tensor.ndim == 5 and tensor.device.type != "mps":
        return tensor.to(memory_format=torch.channels_last_3d)
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def placed(network: nn.Module, device: torch.device) -> nn.Module:
    for parameter in network.to(device).parameters():
        parameter.data = channels_last(parameter.data)
    return network


def fold_batch_norms(network: nn.Module) -> None:
    """Merge each batch norm into the convolution before it in a `Sequential`. For inference only."""
    for block in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for place in range(len(block) - 1):
            convolution, norm = block[place], block[place + 1]
            if type(convolution) in (nn.Conv2d, nn.Conv3d) and isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                block[place], block[place + 1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()  # type: ignore[type-var]


def release(device: torch.device) -> None:
    """Hand cached GPU memory back."""
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()
