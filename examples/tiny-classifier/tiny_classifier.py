"""A new architecture from another package. It reuses the default classifier's runner and training task.

pip install ./examples/tiny-classifier
lungnodule train tiny-classifier DATA -o my-classifier
"""

from torch import nn

from napari_lungnodule.models.card import Recipe
from napari_lungnodule.models.networks.rate_net import RateNet
from napari_lungnodule.models.runners.measuring_classifier import MeasuringClassifier
from napari_lungnodule.models.spec import ModelSpec, Preset, Schedule


class TinyClassifier(RateNet):
    """The default classifier, narrower and with another activation."""

    def __init__(self, width: int = 16) -> None:
        super().__init__(widths=(width, width, width))
        for block in self.modules():
            if isinstance(block, nn.Sequential) and isinstance(block[-1], nn.ReLU):
                block[-1] = nn.SiLU()


SPEC = ModelSpec(
    name="tiny-classifier",
    build=TinyClassifier,
    runner=MeasuringClassifier,
    task="rating:RatingTask",
    presets={"compact": Preset({"width": 16}, Recipe(spacing_mm=0.7, size=24), Schedule(steps=500, batch=32))},
    summary="An example of an architecture from another package.",
)
