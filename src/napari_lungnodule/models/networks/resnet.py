"""ResNet-34 without its classifier. Its layers have the names under which the ImageNet weights are published."""

from collections.abc import Sequence

from torch import Tensor, nn

from ...core.errors import ModelError
from .layers import activate

IMAGENET_REPOSITORY = "timm/resnet34.a1_in1k"


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, activation: str = "relu") -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.act = activate(activation)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
        # Each block starts as its shortcut, which lets a deep stack learn from the first step.
        nn.init.zeros_(self.bn2.weight)

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.act(self.bn1(self.conv1(features)))))
        return self.act(change + self.downsample(features))


class ResNet(nn.Module):
    """Gives the output of each of its four stages. Without `stem_pool` all four are twice as fine."""

    def __init__(
        self, in_channels: int, widths: Sequence[int], depths: Sequence[int], activation: str, stem_pool: bool
    ) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(in_channels, widths[0], 7, 2, 3, bias=False), nn.BatchNorm2d(widths[0])
        self.act = activate(activation)
        self.pool = nn.MaxPool2d(3, 2, 1) if stem_pool else nn.Identity()
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(
                BasicBlock(widths[max(stage - 1, 0)], width, 2 if stage else 1, activation),
                *(BasicBlock(width, width, 1, activation) for _ in range(depth - 1)),
            )
            for stage, (width, depth) in enumerate(zip(widths, depths, strict=True))
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = [self.pool(self.act(self.bn1(self.conv1(image))))]
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            levels.append(stage(levels[-1]))
        return levels[1:]

    def adopt(self, weights: dict[str, Tensor]) -> None:
        """Take over a colour ResNet's weights, so that a grey image gives what its RGB copy would."""
        weights = {name: value for name, value in weights.items() if not name.startswith("fc.")}
        channels = self.conv1.in_channels
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels
        try:
            self.load_state_dict(weights)
        except RuntimeError as error:
            raise ModelError("The ImageNet weights fit only the paper's ResNet-34: its widths and depths.") from error

    def load_imagenet(self) -> None:
        from safetensors.torch import load_file

        try:
            from huggingface_hub import hf_hub_download

            path = hf_hub_download(IMAGENET_REPOSITORY, "model.safetensors")
        except ImportError as error:
            raise ModelError("ImageNet weights need huggingface_hub: pip install huggingface_hub") from error
        except OSError as error:
            raise ModelError(f"The ImageNet weights ({IMAGENET_REPOSITORY}) could not be fetched: {error}") from error
        self.adopt(load_file(path))
