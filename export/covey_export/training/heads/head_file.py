"""A fitted head as a small ONNX file, which runs on its backbone's features."""

import numpy as np
from onnx import GraphProto, TensorProto, helper

from covey_core.arrays import FEATURES, Array
from covey_export.onnx.building import Builder
from covey_export.onnx.graphs import OPSET, portable_bytes
from covey_selector.heads.kernel import COARSE, Head


def head_file(head: Head, metadata: dict[str, str]) -> bytes:
    """Features in; probabilities out, and then the same features."""
    builder, width = Builder(GraphProto()), len(head.centre)

    def by(operator: str, x: str, values: Array | float) -> str:
        return builder.op(operator, x, builder.constant(values, np.float32))

    def unit(x: str) -> str:
        return builder.op("Div", x, by("Max", builder.op("ReduceL2", x, axes=[1]), 1e-12))

    x = unit(by("Mul", by("Sub", unit("input"), head.centre), head.scale))
    cosines = builder.op("Gemm", x, unit(_landmarks(builder, head.landmarks)), transB=1)
    x = builder.op("Exp", by("Mul", by("Sub", cosines, 1), head.sharpness))
    x = by("MatMul", x, head.weights)
    builder.op(head.link.operator, by("Add", x, head.bias), output="probabilities")
    builder.op("Identity", "input", output=FEATURES)
    sizes = {"input": width, "probabilities": head.weights.shape[1], FEATURES: width}
    given, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])
        for name, size in sizes.items()
    )
    graph = helper.make_graph(builder.nodes, "head", [given], outputs, builder.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return portable_bytes(model, metadata)


def _landmarks(builder: Builder, values: Array) -> str:
    """Coarse values are stored two to a byte. A runtime unpacks them once, as it loads the file."""
    if np.abs(values).max() > COARSE:
        return builder.op("Cast", builder.constant(values, np.int8), to=TensorProto.FLOAT)
    shifted = np.pad(values + COARSE, ((0, len(values) % 2), (0, 0))).astype(np.uint8)
    first, second = np.split(shifted, 2)
    x = builder.op("Cast", builder.constant(16 * first + second, np.uint8), to=TensorProto.FLOAT)
    sixteen = builder.constant(16, np.float32)
    high = builder.op("Floor", builder.op("Div", x, sixteen))
    x = builder.op("Concat", high, builder.op("Sub", x, builder.op("Mul", high, sixteen)), axis=0)
    x = builder.op("Gather", x, builder.constant(np.arange(len(values)), np.int32), axis=0)
    return builder.op("Sub", x, builder.constant(COARSE, np.float32))
