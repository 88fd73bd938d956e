"""A fitted head as a small ONNX file, which runs on its backbone's features."""

import numpy as np

from covey_core.arrays import FEATURES, Array
from covey_export.onnx.building import Builder, batch
from covey_export.onnx.graphs import portable_bytes
from covey_selector.heads.kernel import COARSE, Head


def head_file(head: Head, metadata: dict[str, str]) -> bytes:
    """Features in; probabilities out, and then the same features."""
    builder, width = Builder(), len(head.centre)
    by = builder.by

    def unit(x: str) -> str:
        return builder.op("Div", x, by("Max", builder.op("ReduceL2", x, axes=[1]), 1e-12))

    x = unit(by("Mul", by("Sub", unit("input"), head.centre), head.scale))
    cosines = builder.op("Gemm", x, unit(_landmarks(builder, head.landmarks)), transB=1)
    x = builder.op("Exp", by("Mul", by("Sub", cosines, 1), head.sharpness))
    x = by("MatMul", x, head.weights)
    builder.op(head.link.operator, by("Add", x, head.bias), output="probabilities")
    builder.op("Identity", "input", output=FEATURES)
    outputs = batch("probabilities", head.weights.shape[1]), batch(FEATURES, width)
    return portable_bytes(builder.model(batch("input", width), *outputs), metadata)


def _landmarks(builder: Builder, values: Array) -> str:
    """Coarse values are stored two to a byte. A runtime unpacks them once, as it loads the file."""
    if np.abs(values).max() > COARSE:
        return builder.as_float(builder.constant(values, np.int8))
    shifted = np.pad(values + COARSE, ((0, len(values) % 2), (0, 0))).astype(np.uint8)
    first, second = np.split(shifted, 2)
    x = builder.as_float(builder.constant(16 * first + second, np.uint8))
    high = builder.op("Floor", builder.by("Div", x, 16))
    x = builder.op("Concat", high, builder.op("Sub", x, builder.by("Mul", high, 16)), axis=0)
    x = builder.op("Gather", x, builder.constant(np.arange(len(values)), np.int32), axis=0)
    return builder.by("Sub", x, COARSE)
