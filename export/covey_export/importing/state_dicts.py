"""torchvision MobileNetV2s from state dicts, read without running any code in the file."""

import re
import warnings
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn
from torchvision.models import MobileNetV2

from covey_core.errors import BadInput

_WIDTHS = (1.0, 0.25, 0.35, 0.5, 0.75, 1.25, 1.3, 1.4, 1.5, 2.0)
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model", "net")
_STEM = "features.0.0.weight"
_TIMM_ENDS = {"conv_stem": "0.0", "bn1": "0.1", "conv_head": "18.0", "bn2": "18.1"}
_TIMM_FIRST_BLOCK = {"conv_dw": "0.0", "bn1": "0.1", "conv_pw": "1", "bn2": "2"}
_TIMM_BLOCK = {"conv_pw": "0.0", "bn1": "0.1", "conv_dw": "1.0", "bn2": "1.1"}
_TIMM_BLOCK |= {"conv_pwl": "2", "bn3": "3"}


def load_mobilenet(path: Path) -> nn.Module:
    """The network, of whatever width, input channels and number of classes the file holds."""
    weights = _from_timm(_tensors(path))
    # A checkpoint often holds the network inside a wrapper, as `module.features…`.
    prefix = next((key.removesuffix(_STEM) for key in weights if key.endswith(_STEM)), "")
    weights = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
    for part in ("weight", "bias"):  # a head replaced whole, without its dropout
        if f"classifier.{part}" in weights:
            weights[f"classifier.1.{part}"] = weights.pop(f"classifier.{part}")
    stem, head = weights.get(_STEM), weights.get("classifier.1.weight")
    if stem is None or head is None or stem.ndim != 4 or head.ndim != 2:
        raise _not_mobilenet(f"it lacks {_STEM} or classifier.1.weight")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise BadInput("Its weights hold NaN or infinite values.", "bad_model")
    causes = []
    for width in _WIDTHS:
        with torch.device("meta"):
            network: Any = MobileNetV2(len(head), width_mult=width)
            network.features[0][0].in_channels = stem.shape[1]
            outputs = network.features[0][0].out_channels
            network.features[0][0].weight = nn.Parameter(torch.empty(outputs, stem.shape[1], 3, 3))
        wanted = {k: v.shape for k, v in network.state_dict().items() if v.ndim}
        found = {k: v.shape for k, v in weights.items() if v.ndim}
        if wanted == found:
            counters = {k: torch.tensor(0) for k in network.state_dict() if k not in wanted}
            network.to_empty(device="cpu").load_state_dict(
                {k: weights[k] for k in found} | counters
            )
            module: nn.Module = network.eval()
            return module
        causes.append(next(k for k in (*wanted, *found) if wanted.get(k) != found.get(k)))
    raise _not_mobilenet(f"its {causes[0]} is absent, extra or of another shape")


def _from_timm(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """timm's MobileNetV2 is the same network under other names."""
    if "conv_stem.weight" not in weights:
        return weights
    found = {key: re.fullmatch(r"blocks\.(\d+)\.(\d+)\.(\w+)\.(\w+)", key) for key in weights}
    blocks = sorted({(int(m[1]), int(m[2])) for m in found.values() if m})

    def renamed(key: str) -> str:
        if match := found[key]:
            index = blocks.index((int(match[1]), int(match[2])))
            layer = (_TIMM_BLOCK if index else _TIMM_FIRST_BLOCK).get(match[3], match[3])
            return f"features.{index + 1}.conv.{layer}.{match[4]}"
        layer, _, part = key.partition(".")
        return f"features.{_TIMM_ENDS[layer]}.{part}" if layer in _TIMM_ENDS else key

    return {renamed(key): tensor for key, tensor in weights.items()}


def _tensors(path: Path) -> dict[str, torch.Tensor]:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            # In safetensors, a JSON header follows eight bytes that give its length.
            is_safetensors = file.read(9)[8:] == b"{"
            file.seek(0)
            saved: Any
            if is_safetensors:
                saved = safetensors.torch.load(file.read())
            else:
                saved = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises many kinds of error on foreign bytes
            raise BadInput(
                "It is damaged, or holds more than plain tensors, and covey never unpickles code. "
                "Save it with torch.save(model.state_dict(), path) or as safetensors, "
                "or export it to ONNX.",
                "bad_model",
            ) from error
    if not isinstance(saved, dict):
        raise _not_mobilenet(f"it holds a {type(saved).__name__}")
    saved = next((saved[k] for k in _CHECKPOINT_KEYS if isinstance(saved.get(k), dict)), saved)
    return {str(key): value for key, value in saved.items() if isinstance(value, torch.Tensor)}


def _not_mobilenet(cause: str) -> BadInput:
    return BadInput(
        f"It is not a state dict of torchvision's or timm's MobileNetV2: {cause}. "
        "Other networks can join a pool as ONNX files.",
        "bad_model",
    )
