"""The 3D U-Net for lungs, and the Res-U-Net, whose blocks add their input to four convolutions."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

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
