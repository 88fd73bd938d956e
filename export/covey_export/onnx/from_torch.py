"""From a torch module to one self-contained ONNX file that old runtimes load, checked."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
import onnx
import torch
from torch import nn

from covey_core.arrays import Array
from covey_core.errors import CoveyError
from covey_core.runner import Runner
from covey_export.onnx.graphs import IR_VERSION, OPSET

_TOLERANCE = 1e-4


def export(module: nn.Module, sample: Array, *outputs: str) -> bytes:
    """Export with a free batch size, and refuse a file that differs from torch on `sample`."""
    module = module.cpu().eval()
    example = torch.from_numpy(np.array(sample))
    with torch.no_grad():
        given = module(example)
    data: bytes = traced(module, example[:2], outputs or ("probabilities",)).SerializeToString()
    wanted = [tensor.numpy() for tensor in (given if isinstance(given, tuple) else [given])]
    if not all(np.isfinite(values).all() for values in wanted):
        raise CoveyError("The model gives NaN. If its training diverged, try another --seed.")
    found = Runner(data, threads=1).outputs(sample).values()
    for expected, values in zip(wanted, found, strict=True):
        difference = float(np.abs(values - expected).max())
        if not difference <= _TOLERANCE * max(1.0, float(np.abs(expected).max())):
            raise CoveyError(
                f"The exported file differs from torch by {difference:.2g}. "
                "Check that torch, onnx and onnxruntime are versions that work together."
            )
    return data


def traced(
    module: nn.Module, example: torch.Tensor, outputs: Sequence[str], free_batch: bool = True
) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but its successor starts at opset 18.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in ("input", *outputs)}
            if free_batch
            else None,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    model.ir_version = IR_VERSION
    return model
