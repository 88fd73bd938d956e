"""MobileNetV2 for a recipe and a picture size, inside covey's contract: pixels in."""

from collections.abc import Sequence

import torch
from torch import nn
from torchvision.models import MobileNetV2
from torchvision.ops import Conv2dNormActivation

from covey_core.inputs.specs import PictureSpec
from covey_export.training.pictures.recipes import Recipe


class Classifier(nn.Module):
    """Takes uint8 N×H×W×C and gives logits. `mean` and `std` apply to pixels scaled to 0..1."""

    shift: torch.Tensor
    scale: torch.Tensor

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("shift", 255 * torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("scale", 1 / (255 * torch.tensor(std).view(1, -1, 1, 1)))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.network(
            (pixels.float().permute(0, 3, 1, 2) - self.shift) * self.scale
        )
        return logits


class Member(nn.Module):
    """Gives a classifier's probabilities, and then what its last layer took."""

    def __init__(self, classifier: nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        *_, last = (layer for layer in self.classifier.modules() if isinstance(layer, nn.Linear))
        taken: list[torch.Tensor] = []
        with last.register_forward_pre_hook(lambda _, inputs: taken.extend(inputs)):
            return self.classifier(pixels).softmax(dim=1), taken[0]


def joined(parts: list[torch.Tensor]) -> torch.Tensor:
    """Layers' outputs as one row an input: each is averaged over its places, and has length 1."""
    pooled = [part.mean((2, 3)) if part.dim() == 4 else part for part in parts]
    return torch.cat([part / (part.square().sum(1, True) + 1e-30).sqrt() for part in pooled], 1)


def build_network(recipe: Recipe, spec: PictureSpec, classes: int) -> nn.Module:
    """torchvision's network halves a picture five times, which leaves nothing of a small one."""
    stages = [list(stage) for stage in recipe.stages] if recipe.stages else None
    network = MobileNetV2(classes, inverted_residual_setting=stages)
    if recipe.stages:
        # The short network keeps the stem's stride and has two more, so 32 px ends at 4 px.
        stem = recipe.stages[0][1]
        network.features[0] = _convolution(spec.channels, stem, kernel=3, stride=2)
        network.features[1] = type(network.features[1])(stem, stem, 1, expand_ratio=1)
        network.features[-1] = _convolution(recipe.stages[-1][1], recipe.head_channels, 1, 1)
        network.classifier = nn.Linear(recipe.head_channels, classes)
    else:
        side = min(spec.height, spec.width)
        network.features[0] = _convolution(spec.channels, 32, 3, stride=1 if side < 128 else 2)
        if side < 64:
            network.features[2].conv[1][0].stride = (1, 1)
    module: nn.Module = network
    return module


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    block: nn.Module = Conv2dNormActivation(
        inputs, outputs, kernel, stride, activation_layer=nn.ReLU6
    )
    return block
