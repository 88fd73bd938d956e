"""Turn Google's int8 YAMNet for TensorFlow Lite into a float ONNX file, to measure with.

python benchmarks/sound/yamnet.py yamnet_spectra_in.tflite yamnet.onnx    # pip install tflite
"""

import sys
from pathlib import Path

import numpy as np
import tflite
from onnx import GraphProto, TensorProto, helper

from covey_export.onnx.building import Builder
from covey_export.onnx.graphs import OPSET, portable_bytes


def convert(data):
    model, builder = tflite.Model.GetRootAsModel(data, 0), Builder(GraphProto())
    graph = model.Subgraphs(0)

    def weights(index):
        tensor = graph.Tensors(index)
        raw = model.Buffers(tensor.Buffer()).DataAsNumpy()
        raw = raw.view(np.int8 if tensor.Type() == tflite.TensorType.INT8 else np.int32)
        shape, scale = tensor.ShapeAsNumpy(), tensor.Quantization().ScaleAsNumpy()
        axis = tensor.Quantization().QuantizedDimension() if len(shape) > 1 else 0
        return raw.reshape(shape) * scale.reshape([-1] + [1] * (len(shape) - axis - 1))

    def constant(values):
        return builder.constant(values, np.float32)

    x = builder.reshape("patches", [-1, 1, 96, 64])
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        name = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs = operator.InputsAsNumpy()
        if name.endswith("CONV_2D"):
            kernel, bias = weights(inputs[1]), weights(inputs[2])
            each = name.startswith("DEPTHWISE")
            sides = (graph.Tensors(t).Shape(1) for t in (inputs[0], operator.Outputs(0)))
            stride = next(sides) // next(sides)
            kernel = kernel.transpose((3, 0, 1, 2) if each else (0, 3, 1, 2))
            x = builder.op(
                *("Conv", x, constant(kernel), constant(bias)),
                strides=[stride] * 2,
                auto_pad="SAME_UPPER",
                group=len(bias) if each else 1,
            )
            x = builder.op("Relu", x)
        elif name == "FULLY_CONNECTED":
            x = builder.op("Flatten", builder.op("GlobalAveragePool", x), output="embedding")
            x = builder.op("Gemm", x, *(constant(weights(i)) for i in inputs[1:]), transB=1)
            builder.op("Sigmoid", x, output="scores")
    shapes = {"patches": [96, 64], "scores": [521], "embedding": [1024]}
    given, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])
        for name, shape in shapes.items()
    )
    graph = helper.make_graph(builder.nodes, "yamnet", [given], outputs, builder.constants)
    return portable_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)]))


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(convert(Path(sys.argv[1]).read_bytes()))
