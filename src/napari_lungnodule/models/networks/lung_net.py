"""The default lung model."""

from collections.abc import Sequence

from torch import nn

from ..card import Recipe
from ..runners.lung_network import LungNetwork
from ..spec import ModelSpec, Preset, Schedule
from .hourglass import Decoder, Encoder


def lung_net(widths: Sequence[int] = (16, 32, 48, 64)) -> nn.Module:
    """Logits of the background, the right lung and the left."""
    return nn.Sequential(Encoder(1, widths[0], widths), Decoder(widths, 2 * widths[0], 3, full=True))


SPECS = (
    ModelSpec(
        name="lung-net",
        build=lung_net,
        runner=LungNetwork,
        task="lungs:LungTask",
        presets={
            "compact": Preset(
                {"widths": [16, 32, 48, 64]}, Recipe(spacing_mm=4, size=64), Schedule(steps=2200, batch=2)
            )
        },
        summary="3D U-Net at 4 mm that keeps masses inside the lungs.",
        weaknesses=(
            "It learned from model-labelled masks: those of the threshold method, on a few scans from GE scanners.",
            "It never saw effusion, collapse or a removed lung.",
        ),
    ),
)
