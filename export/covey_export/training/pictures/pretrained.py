"""Fine-tuning that a CPU can afford: a frozen trunk runs once, and members learn from that."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from covey_core.arrays import Array
from covey_core.errors import BadInput, Unavailable
from covey_core.files import replace_durably
from covey_export.importing.feeds import IMAGENET
from covey_export.importing.state_dicts import load_mobilenet
from covey_export.training.heads import hub
from covey_export.training.heads.backbones import MIDDLE_LAYERS
from covey_export.training.pictures.network import Classifier, joined

# Of 19 blocks. The four that are trained hold two thirds of the weights and a quarter of the work.
FROZEN_BLOCKS = 15
VIEWS = 4
_SMALLEST_CROP = 0.7
_UNTRAINED_BIAS = 2.0
_CHUNK = 4  # larger batches of large pictures fall out of a processor's cache


def imagenet_weights() -> Path:
    try:
        return hub.model_folder(hub.MOBILENET) / hub.SAFETENSORS
    except Unavailable as error:
        raise Unavailable(
            f"The ImageNet weights cannot be had. {error} To tune them, give its "
            f"{hub.SAFETENSORS} as --weights FILE."
        ) from error


def load_start(path: Path) -> Any:
    """The MobileNetV2 that every member starts from."""
    try:
        network: Any = load_mobilenet(path)
    except BadInput as error:
        raise BadInput(f"The weights in {path} cannot be used. {error}", error.code) from error
    if network.features[0][0].in_channels != 3:
        raise BadInput(f"The weights in {path} are not for RGB pictures.", "bad_model")
    return network


def is_untrained(network: nn.Module) -> bool:
    """Whether batch normalisation has seen no picture. The trunk's features then all but vanish."""
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    return all(norm.running_var is not None and (norm.running_var == 1).all() for norm in norms)


def fit_normalisation(network: Any, pictures: Array) -> None:
    """Let an untrained trunk pass pictures on: each rectifier's inputs go mostly above zero."""
    for block in network.features[:FROZEN_BLOCKS].modules():
        if isinstance(block, Conv2dNormActivation):
            nn.init.constant_(block[1].bias, _UNTRAINED_BIAS)
    batch = torch.from_numpy(pictures[:: max(1, len(pictures) // 32)])
    torch.optim.swa_utils.update_bn([batch], trunk_of(network))


def trunk_of(network: Any) -> nn.Module:
    return Classifier(network.features[:FROZEN_BLOCKS], IMAGENET.mean, IMAGENET.std).eval()


def tail_of(network: Any, classes: int) -> nn.Sequential:
    """The trained part, with a new head: features in, logits out."""
    head = nn.Linear(network.last_channel, classes)
    nn.init.normal_(head.weight, 0, 0.01)
    nn.init.zeros_(head.bias)
    blocks = network.features[FROZEN_BLOCKS:]
    return nn.Sequential(blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), head)


class _Layers(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.layers = network.features[: max(MIDDLE_LAYERS) + 1]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        outputs = []
        for layer in self.layers:
            x = layer(x)
            outputs.append(x)
        return joined([outputs[number] for number in MIDDLE_LAYERS])


def backbone_of(network: Any) -> nn.Module:
    """Pixels in, and features for a kernel head out. That beats the layer that did the tuning."""
    return Classifier(_Layers(network), IMAGENET.mean, IMAGENET.std)


def features_of(trunk: nn.Module, pictures: Array, seed: tuple[int, ...], device: str) -> Array:
    """N×VIEWS×C×H×W: each picture whole and cropped at random, each plain and mirrored."""
    generator = np.random.default_rng(seed)
    pixels = torch.from_numpy(np.array(pictures)).to(device).float()
    views = []
    with torch.no_grad():
        for view in range(VIEWS):
            shown = pixels if view < 2 else torch.stack([_cropped(p, generator) for p in pixels])
            views.append(trunk(shown.flip(2) if view % 2 else shown))
    features: Array = torch.stack(views, dim=1).half().cpu().numpy()
    return features


def cache_features(
    network: Any,
    pictures: Array,
    path: Path,
    seed: int,
    device: str,
    threads: int,
    progress: Callable[[int], object],
) -> None:
    """Write every picture's features to `path`, whole or not at all."""
    trunk = trunk_of(network).to(device)
    shape = (len(pictures), *features_of(trunk, pictures[:1], (seed,), device).shape[1:])
    partial = path.with_suffix(".partial")
    cache = np.lib.format.open_memmap(partial, "w+", np.float16, shape)

    def block(start: int) -> Array:
        return features_of(trunk, pictures[start : start + _CHUNK], (seed, start), device)

    starts, executor = range(0, len(pictures), _CHUNK), ThreadPoolExecutor(threads)
    try:
        for start, features in zip(starts, executor.map(block, starts), strict=True):
            if not np.isfinite(features).all():
                raise BadInput("The starting weights give NaN or infinite features.", "bad_model")
            cache[start : start + _CHUNK] = features
            progress(len(features))
    finally:
        executor.shutdown(cancel_futures=True)
    cache.flush()
    del cache  # Windows cannot rename a mapped file
    replace_durably(partial, path)


def _cropped(picture: torch.Tensor, generator: np.random.Generator) -> torch.Tensor:
    size = picture.shape[:2]
    height, width = (round(side * generator.uniform(_SMALLEST_CROP, 1)) for side in size)
    top, left = generator.integers(size[0] - height + 1), generator.integers(size[1] - width + 1)
    part = picture[top : top + height, left : left + width].permute(2, 0, 1)
    resized: torch.Tensor = functional.interpolate(part[None], size, mode="bilinear")
    return resized[0].permute(1, 2, 0)
