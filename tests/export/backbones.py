"""Tiny backbones, as users would bring them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def saved(path, nodes, constants, shape, element=TensorProto.FLOAT):
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("input", element, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def convolution(path, seed=0, batch="n", side=16):
    """It gives a map of 24 channels."""
    weights = np.random.default_rng(seed).normal(size=(24, 3, 3, 3)).astype("f4")
    nodes = [
        helper.make_node("Conv", ["input", "w"], ["sums"], strides=[2, 2]),
        helper.make_node("Relu", ["sums"], ["map"]),
    ]
    return saved(path, nodes, {"w": weights}, (batch, 3, side, side))


def transformer(path, outlier=1.0, classifies=False):
    """One layer of attention over 16 patches. `outlier` enlarges one token in its perceptron."""
    generator = np.random.default_rng(0)
    constants = {
        name: (generator.normal(size=(32, 32)) / 6).astype("f4") for name in ("q", "up", "down")
    }
    constants |= {
        "patch": (generator.normal(size=(32, 3, 4, 4)) / 7).astype("f4"),
        "shape": np.array([0, 32, 16]),
        "lengths": np.array([1] * 15 + [outlier], "f4")[:, None],
    }
    steps = [
        ("Conv", ["input", "patch"], "map", {"strides": [4, 4]}),
        ("Reshape", ["map", "shape"], "keys", {}),
        ("Transpose", ["keys"], "tokens", {"perm": [0, 2, 1]}),
        ("MatMul", ["tokens", "q"], "queries", {}),
        ("MatMul", ["queries", "keys"], "matches", {}),
        ("Softmax", ["matches"], "attention", {}),
        ("MatMul", ["attention", "tokens"], "mixed", {}),
        ("MatMul", ["mixed", "up"], "hidden", {}),
        ("Mul", ["hidden", "lengths"], "uneven", {}),
        ("MatMul", ["uneven", "down"], "wide", {}),
        ("Div", ["wide", "lengths"], "last", {}),
    ]
    if classifies:
        constants["classes"] = generator.normal(size=(32, 3)).astype("f4")
        steps += [
            ("ReduceMean", ["last"], "mean", {"axes": [1], "keepdims": 0}),
            ("MatMul", ["mean", "classes"], "logits", {}),
        ]
    nodes = [helper.make_node(op, given, [out], **more) for op, given, out, more in steps]
    return saved(path, nodes, constants, ("n", 3, 16, 16))
