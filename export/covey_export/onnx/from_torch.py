"""From a torch module to one self-contained ONNX file that old runtimes load, checked."""

import io
import warnings

import numpy as np
import onnx
import torch
from torch import nn

from covey_core.arrays import Array
from covey_core.errors import CoveyError
from covey_core.runner import Runner
from covey_export.onnx.graphs import IR_VERSION, OPSET

_TOLERANCE = 1e-4


def export(module: nn.Module, sample: Array, output: str = "probabilities") -> bytes:
    """Export with a free batch size, and refuse a file that differs from torch on `sample`."""
    module = module.cpu().eval()
    example = torch.from_numpy(np.array(sample))
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor starts at opset 18.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example[:2],),
            buffer,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=[output],
            dynamic_axes={"input": {0: "batch"}, output: {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    model.ir_version = IR_VERSION
    data: bytes = model.SerializeToString()
    with torch.no_grad():
        expected = module(example).numpy()
    if not np.isfinite(expected).all():
        raise CoveyError("Training diverged: the model gives NaN. Try another --seed.")
    difference = float(np.abs(Runner(data, threads=1).run(sample) - expected).max())
    if not difference <= _TOLERANCE * max(1.0, float(np.abs(expected).max())):
        raise CoveyError(
            f"The exported file differs from torch by {difference:.2g}. "
            "Check that torch, onnx and onnxruntime are versions that work together."
        )
    return data
