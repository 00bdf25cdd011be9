"""`lungnodule doctor`."""

import platform

from ... import __version__
from ...gui.launch import QT_BINDINGS, why_no_window
from ..console import say, show_table


def command() -> None:
    """Show the device, Qt and DICOM decoders that were found."""
    import torch

    from ...models.catalog import cards
    from ...models.runtime import find_device, has_fast_bfloat16

    device = find_device()
    precision = {"cuda": "float16", "cpu": "bfloat16" if has_fast_bfloat16() else "float32"}.get(device.type, "float32")
    gpus = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    bindings = [f"{name} {version}" for name in QT_BINDINGS if (version := _version(name))]
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    rows = [
        ("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        ("torch", f"{torch.__version__}, built {build}"),
        ("device", f"{device.type} in {precision}, {', '.join(gpus) or f'{torch.get_num_threads()} threads'}"),
        ("napari", _version("napari") or "missing"),
        ("Qt", ", ".join(bindings) or "missing"),
        ("window", f"cannot open: {cause}" if (cause := why_no_window()) else "can open"),
        ("decoders", _decoders()),
        ("models", f"{len(cards())}"),
    ]
    show_table(["napari-lungnodule", __version__], rows)
    if not torch.version.cuda and device.type == "cpu":
        say("\nFor an NVIDIA GPU, install a CUDA build of torch: https://pytorch.org/get-started/locally/")


def _version(package: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _decoders() -> str:
    import imagecodecs

    codecs = {"RLE": "DICOMRLE", "JPEG and JPEG lossless": "JPEG8", "JPEG-LS": "JPEGLS", "JPEG 2000": "JPEG2K"}
    return ", ".join(
        name + " (missing)" * (not getattr(imagecodecs, codec).available) for name, codec in codecs.items()
    )
