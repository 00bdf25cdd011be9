"""The default classifier."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..card import Recipe
from ..runners.measuring_classifier import MEASUREMENTS, OUTPUTS, MeasuringClassifier
from ..spec import ModelSpec, Preset, Schedule
from .hourglass import Encoder, pooled


class RateNet(nn.Module):
    """Ratings from a nodule's measurements, and from a look at its HU and its outline."""

    def __init__(self, widths: Sequence[int] = (32, 48, 64), dropout: float = 0.3) -> None:
        super().__init__()
        self.encoder = Encoder(2, widths[0], widths)
        self.standardise = nn.BatchNorm1d(MEASUREMENTS, affine=False, momentum=0.02)
        self.by_measurements = nn.Sequential(nn.Linear(MEASUREMENTS, 48), nn.SiLU(), nn.Linear(48, OUTPUTS))
        self.by_look = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * widths[-1], OUTPUTS))

    def forward(self, patch: Tensor, measurements: Tensor) -> Tensor:
        """The outputs from the measurements alone, then from both."""
        looks = pooled(self.encoder(patch)[-1]).float()
        with torch.autocast(patch.device.type, enabled=False):
            measured = self.by_measurements(self.standardise(measurements)).expand(len(patch), -1)
            return torch.stack([measured, measured + self.by_look(looks)], 1)


SPECS = (
    ModelSpec(
        name="rate-net",
        build=RateNet,
        runner=MeasuringClassifier,
        task="rating:RatingTask",
        presets={
            "compact": Preset(
                {"widths": [32, 48, 64], "dropout": 0.3},
                Recipe(spacing_mm=0.7, size=24),
                Schedule(steps=2400, batch=32, learning_rate=4e-3, weight_decay=0.2),
            )
        },
        summary="3D network with measurements, for malignancy and the readers' other ratings.",
        weaknesses=(
            "It predicts radiologists' suspicion, not cancer: LIDC has no pathology for these nodules.",
            "It sees nothing above 300 HU, so it tells patterns of calcification apart poorly.",
        ),
    ),
)
