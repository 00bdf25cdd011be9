"""A vision transformer that rates a nodule's slice."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from .. import papers
from ..runners.slice_classifier import SliceClassifier
from ..spec import ModelSpec, Preset
from .layers import learned_positions, transformer


class PatchEncoder(nn.Module):
    """Gives each patch's token in the patch's place, as a map."""

    def __init__(self, embed: nn.Conv2d, side: int, encoders: nn.Module) -> None:
        super().__init__()
        self.embed, self.encoders = embed, encoders
        self.positions = learned_positions(embed.out_channels, side)

    def forward(self, image: Tensor) -> Tensor:
        patches = self.embed(image) + self.positions
        return self.encoders(patches.flatten(2).mT).mT.unflatten(2, patches.shape[2:])


class VisionTransformer(nn.Module):
    """Gives the logits of benign and of malignant. Grad-CAM looks between `features` and `classify`."""

    def __init__(
        self,
        in_channels: int = 1,
        size: int = 64,
        patch: int = 8,
        width: int = 64,
        layers: int = 8,
        heads: int = 4,
        hidden: int = 128,
        head_widths: Sequence[int] = (2048, 1024),
        dropout: float = 0.1,
        head_dropout: float = 0.5,
    ) -> None:
        super().__init__()
        side = size // patch
        encoders = transformer(width, layers, heads, hidden, dropout)
        self.features = PatchEncoder(nn.Conv2d(in_channels, width, patch, patch), side, encoders)
        widths = [width * side**2, *head_widths]
        self.classify = nn.Sequential(
            nn.Flatten(),
            *(nn.Sequential(nn.Linear(*pair), nn.GELU(), nn.Dropout(head_dropout)) for pair in pairwise(widths)),
            nn.Linear(widths[-1], 2),
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.classify(self.features(image))


SPECS = (
    ModelSpec(
        name="vit",
        build=VisionTransformer,
        runner=SliceClassifier,
        task="slice_rating:SliceRatingTask",
        presets={
            "paper": Preset(
                {},
                papers.unit_recipe(-1200, 600, 1.0, 64, channels=["ball"]),
                papers.adam(1e-4, batch=256, epochs=60),
                {"augmentation": "none", "soft": False, "outlined_by": ""},
            ),
            "compact": papers.compact_classifier(
                {"size": 32, "width": 32, "hidden": 64, "head_widths": [128, 64], "dropout": 0.0, "head_dropout": 0.2},
                steps=1200,
                outlined_by="",
            ),
        },
        summary="Vision transformer on slices through the nodule.",
        weaknesses=papers.CLASSIFIER_WEAKNESSES,
        citation=papers.RESUNET_YOLO_VIT,
    ),
)
