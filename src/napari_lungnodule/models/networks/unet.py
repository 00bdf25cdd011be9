"""The plain 2D U-Net, and the three-block one that feeds RCBAM-CNN."""

from collections.abc import Sequence
from functools import partial

from .. import papers
from ..runners.slice_segmenter import SliceSegmenter
from ..spec import ModelSpec, Preset
from .layers import EncoderDecoder, conv_unit, repeated


class UNet(EncoderDecoder):
    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (64, 128, 256, 512, 1024),
        activation: str = "relu",
        norm: str = "batch",
        transposed: bool = True,
        dropout: float = 0.0,
    ) -> None:
        unit = partial(conv_unit, activation=activation, norm=norm)
        super().__init__(in_channels, widths, partial(repeated, unit), transposed=transposed, dropout=dropout)


SPECS = (
    ModelSpec(
        name="unet",
        build=UNet,
        runner=SliceSegmenter,
        task="slices:SliceOutlineTask",
        presets={
            "paper": papers.whole_slice_preset({}),
            "compact": papers.compact_segmenter({"widths": [16, 32, 48, 64]}, steps=1000),
        },
        summary="2D U-Net, the baseline of the multi-scale paper.",
        weaknesses=papers.SEGMENTER_WEAKNESSES,
        citation=papers.MULTISCALE,
    ),
    ModelSpec(
        name="unet-3block",
        build=UNet,
        runner=SliceSegmenter,
        task="slices:SliceOutlineTask",
        presets={
            "paper": Preset(
                {"widths": [32, 64, 128, 256], "transposed": False, "dropout": 0.2},
                papers.unit_recipe(-1000, 400, 0.7, 64),
                papers.adam(5e-3, batch=32, epochs=150),
                papers.outline_task(augmentation="rcbam"),
            ),
            "compact": papers.compact_segmenter(
                {"widths": [16, 32, 48, 64], "transposed": False, "dropout": 0.03}, steps=2400
            ),
        },
        summary="2D U-Net of three blocks with dropout, which outlines for RCBAM-CNN.",
        weaknesses=papers.SEGMENTER_WEAKNESSES,
        citation=papers.RCBAM,
    ),
)
