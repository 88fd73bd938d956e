"""A detector that transformers has saved, as ONNX. No code from its folder runs."""

import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers

from covey_core.errors import BadInput
from covey_export.importing.hub_configs import Size, read_config
from covey_export.onnx.from_torch import traced
from covey_export.training.heads.hub import PREPROCESSOR

_USUAL_SIZE = (480, 640)  # for one whose processor keeps each picture's shape


class _LogitsAndBoxes(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.network(pixel_values=pixels)
        return outputs.logits, outputs.pred_boxes


def exported(folder: Path, size: Size | None) -> onnx.ModelProto:
    processor = read_config(folder / PREPROCESSOR) if (folder / PREPROCESSOR).is_file() else None
    height, width = size or (processor and processor[1]) or _USUAL_SIZE
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call,unused-ignore]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            network = transformers.AutoModelForObjectDetection.from_pretrained(
                folder, trust_remote_code=False
            )
        module, example = _LogitsAndBoxes(network).eval(), torch.zeros(1, 3, height, width)
        return traced(module, example, ("logits", "pred_boxes"), free_batch=False)
    except Exception as error:  # these libraries raise many kinds of error on foreign files
        cause = str(error).partition("\n")[0][:200]
        raise BadInput(
            f"transformers cannot export it as a detector ({cause}). "
            "For a classifier on it, run `covey train DATA --out POOL --backbone NAME`.",
            "bad_model",
        ) from error
