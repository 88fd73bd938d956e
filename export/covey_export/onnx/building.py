"""Adding nodes to a graph, under names that it does not use."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from covey_core.arrays import Array
from covey_export.onnx.graphs import OPSET, all_nodes


def batch(name: str, *shape: int | str, element: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    """A model's input or output, with any number of rows of this shape."""
    return helper.make_tensor_value_info(name, element, ["batch", *shape])


class Builder:
    """Collects nodes and constants that are to join `graph`."""

    def __init__(self, graph: onnx.GraphProto | None = None) -> None:
        graph = graph or onnx.GraphProto()
        names = [t.name for t in graph.initializer] + [value.name for value in graph.input]
        names += [name for node in all_nodes(graph) for name in (*node.input, *node.output)]
        taken = {name.split("/")[0] for name in names}
        prefix = next(f"covey{n}" for n in count() if f"covey{n}" not in taken)
        self.names = (f"{prefix}/{n}" for n in count())
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: Any, dtype: type = np.int64) -> str:
        array: Array = np.asarray(values, dtype)
        self.constants.append(numpy_helper.from_array(array, next(self.names)))
        return str(self.constants[-1].name)

    def op(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = next(self.names)
        self.nodes.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name

    def by(self, operator: str, x: str, values: Array | float) -> str:
        """An operation of a tensor with float32 constants."""
        return self.op(operator, x, self.constant(values, np.float32))

    def model(self, given: onnx.ValueInfoProto, *found: onnx.ValueInfoProto) -> onnx.ModelProto:
        """What has been collected, as a whole model."""
        model = helper.make_model(
            helper.make_graph([], "covey", [given], found),
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        self.append_to(model.graph)
        return model

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.op("Reshape", x, self.constant(shape))

    def append_to(self, graph: onnx.GraphProto) -> None:
        """Move what has been collected to the end of a graph."""
        graph.node.extend(self.nodes)
        graph.initializer.extend(self.constants)
        self.nodes, self.constants = [], []
