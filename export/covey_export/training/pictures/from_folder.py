"""From a timm or transformers folder to a backbone, through torch.

The features are the last layer's, and then averages of earlier layers, each scaled to length 1.
The last layer knows objects, and the earlier ones keep the textures and colours that it drops.
No code in the folder is run.
"""

import json
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from covey_core.arrays import FEATURES
from covey_core.inputs.specs import PictureSpec
from covey_export.onnx.from_torch import export
from covey_export.training.heads.hub import CONFIG
from covey_export.training.pictures.from_onnx import USUAL_SIDE, normalisation_of, trial_pictures
from covey_export.training.pictures.network import Classifier, joined

_LARGEST_SIDE = 384  # DINOv2 names 518, which costs seven times as much as 224


class _Timm(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if hasattr(self.model, "forward_intermediates"):
            last, layers = self.model.forward_intermediates(x)
        else:
            last, layers = self.model.forward_features(x), []
        is_transformer = len({layer.shape[1] for layer in layers}) == 1
        earlier = [layers[(len(layers) - 1) // 2]] if is_transformer else layers[-3:-1]
        return joined([self.model.forward_head(last, pre_logits=True), *earlier])


class _Transformers(nn.Module):
    def __init__(self, model: Any, bgr: bool) -> None:
        super().__init__()
        self.model, self.bgr = model, bgr

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        found = self.model(pixel_values=x.flip(1) if self.bgr else x, output_hidden_states=True)
        last, layers = found.last_hidden_state, found.hidden_states
        if last.dim() == 4:
            return joined([last, *layers[-3:-1]])
        middle = layers[len(layers) // 2]
        # A few tokens are a hundred times as long as the rest, and would decide the average.
        middle = functional.layer_norm(middle, [int(middle.shape[-1])])
        names = [name for name, _ in self.model.named_parameters()]
        has_class_token = any("cls_token" in name or "class_embedding" in name for name in names)
        return joined([last[:, 0] if has_class_token else last.mean(1), middle.mean(1)])


def _timm(folder: Path, side: int) -> tuple[nn.Module, int]:
    import timm

    model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True)
    settings = model.pretrained_cfg
    own = settings["input_size"][-1]
    side = side or (own if own <= _LARGEST_SIDE else USUAL_SIDE)
    if side != own and settings.get("fixed_input_size"):
        if hasattr(model, "set_input_size"):
            model.set_input_size((side, side))
        else:
            side = own
    return Classifier(_Timm(model), settings["mean"], settings["std"]), side


def _transformers(folder: Path, side: int) -> tuple[nn.Module, int]:
    from transformers import AutoModel

    model = AutoModel.from_pretrained(folder, attn_implementation="eager", trust_remote_code=False)
    model = getattr(model, "vision_model", model).float()
    if model.main_input_name != "pixel_values":
        raise ValueError("it is not a model for pictures.")
    if model.config.model_type.startswith("dinov2"):
        side = side or USUAL_SIDE
        _fix_positions(model, side)
    side = side or getattr(model.config, "image_size", USUAL_SIDE)
    mean, std, bgr = normalisation_of(folder)
    return Classifier(_Transformers(model, bgr), mean, std), side


def _fix_positions(model: Any, side: int) -> None:
    """Resize DINOv2's position embeddings now, and not within the graph."""
    tokens = torch.zeros(1, (side // model.config.patch_size) ** 2 + 1, model.config.hidden_size)
    positions = model.embeddings.interpolate_pos_encoding(tokens, side, side).detach()
    model.embeddings.interpolate_pos_encoding = lambda *_: positions


def convert(folder: Path, side: int = 0) -> bytes:
    """A `side` of 0 stands for the model's own."""
    load = _timm if "architecture" in json.loads((folder / CONFIG).read_bytes()) else _transformers
    module, side = load(folder, side)
    return export(module, trial_pictures(PictureSpec(side, side)), FEATURES)
