"""The 3D U-Net for lungs, and the Res-U-Net, whose blocks add their input to four convolutions."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from .. import papers
from ..card import Recipe
from ..runners.lung_network import LungNetwork
from ..spec import ModelSpec, Preset, Schedule
from .layers import EncoderDecoder, conv_unit, repeated

_unit = partial(conv_unit, dims=3)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, subunits: int) -> None:
        super().__init__()
        self.subunits = repeated(_unit, inputs, outputs, subunits)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv3d(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.subunits(features) + self.shortcut(features)


class UNet3d(EncoderDecoder):
    """Gives logits for the background, the right lung and the left lung."""

    def __init__(self, widths: Sequence[int] = (24, 48, 96, 192), residual: bool = False, subunits: int = 2) -> None:
        block = partial(ResidualBlock, subunits=subunits) if residual else partial(repeated, _unit, times=subunits)
        super().__init__(1, widths, block, out_channels=3, dims=3)


def _spec(name: str, summary: str, options: dict[str, int], steps: int) -> ModelSpec:
    return ModelSpec(
        name=name,
        build=UNet3d,
        runner=LungNetwork,
        task="dice_lungs:DiceLungTask",
        presets={
            "paper": Preset(
                options,
                papers.unit_recipe(-1200, 600, 1.4, 256),
                papers.adam(1e-4, batch=4, epochs=60),
                {"cross_entropy": False},
            ),
            "compact": Preset(
                {"widths": [16, 16, 32, 48], **options},
                Recipe(spacing_mm=6, size=32),
                Schedule(steps, batch=2),
                {"cross_entropy": True},
            ),
        },
        summary=summary,
        weaknesses=(
            "It learned from model-labelled masks: those of the threshold method, on six scans from GE scanners.",
            "Its grid of 6 mm rounds off the lungs' thin edges. It never saw effusion, collapse or a removed lung.",
        ),
        citation=papers.RESUNET_YOLO_VIT,
    )


SPECS = (
    _spec("unet3d", "3D U-Net for the lungs, at 6 mm.", {}, steps=800),
    _spec(
        "resunet3d", "3D U-Net of residual blocks for the lungs, at 6 mm.", {"residual": True, "subunits": 4}, steps=700
    ),
)
