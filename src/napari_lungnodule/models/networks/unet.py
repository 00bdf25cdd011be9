"""The plain 2D U-Net, and the three-block one that feeds RCBAM-CNN."""

from collections.abc import Sequence
from functools import partial

from .layers import EncoderDecoder, conv_unit, repeated


class UNet(EncoderDecoder):
    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (64, 128, 256, 512, 1024),
        activation: str = "relu",
        norm: str = "batch",
        dropout: float = 0.0,
    ) -> None:
        unit = partial(conv_unit, activation=activation, norm=norm)
        super().__init__(in_channels, widths, partial(repeated, unit), dropout=dropout)
