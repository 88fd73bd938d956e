"""Adding nodes to a graph, under names that it does not use."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from covey_core.arrays import Array
from covey_core.runner import Runner
from covey_export.onnx.graphs import OPSET, all_nodes, portable_bytes


def batch(name: str, *shape: int | str, element: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    """A model's input or output, with any number of rows of this shape."""
    return helper.make_tensor_value_info(name, element, ["batch", *shape])


def unshaped(name: str, element: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    """An input or output whose shape is left to the runtime."""
    return helper.make_tensor_value_info(name, element, None)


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

    def floats(self, values: Any) -> str:
        return self.constant(values, np.float32)

    def op(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = next(self.names)
        self.nodes.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name

    def by(self, operator: str, x: str, values: Any) -> str:
        """An operation of a tensor with float32 constants."""
        return self.op(operator, x, self.floats(values))

    def as_float(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.op("Reshape", x, self.constant(shape))

    def include(self, model: onnx.ModelProto, x: str) -> None:
        """The model's own nodes, on `x` in the type that it takes."""
        name = model.graph.input[0].name
        element = model.graph.input[0].type.tensor_type.elem_type
        readers = {node.op_type for node in all_nodes(model.graph) if name in node.input}
        only_cast_back = element == TensorProto.UINT8 and readers == {"Cast"}
        if element == TensorProto.FLOAT or only_cast_back:
            self.op("Identity", x, output=name)
        else:
            self.op("Cast", x, output=name, to=element)
        self.nodes += model.graph.node
        self.constants += model.graph.initializer

    def for_each(self, x: str, body: Callable[[str], str]) -> str:
        """A loop over the first axis. `body` adds the nodes for one row, and gives their result."""
        outer = self.nodes, self.constants
        self.nodes, self.constants = [], []
        row = next(self.names)
        graph = self.graph(unshaped(row), unshaped(body(row)))
        self.nodes, self.constants = outer
        return self.op("Scan", x, body=graph, num_scan_inputs=1)

    def around(
        self, inner: onnx.ModelProto, given: onnx.ValueInfoProto, *found: onnx.ValueInfoProto
    ) -> onnx.ModelProto:
        """What has been collected so far, as a model at the opsets of the one that it includes."""
        return helper.make_model(self.graph(given, *found), opset_imports=inner.opset_import)

    def model(self, given: onnx.ValueInfoProto, *found: onnx.ValueInfoProto) -> onnx.ModelProto:
        """Move what has been collected into a model at covey's opset."""
        model = helper.make_model(
            helper.make_graph([], "covey", [given], found),
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        self.append_to(model.graph)
        return model

    def append_to(self, graph: onnx.GraphProto) -> None:
        """Move what has been collected to the end of a graph."""
        graph.node.extend(self.nodes)
        graph.initializer.extend(self.constants)
        self.nodes, self.constants = [], []

    def graph(self, given: onnx.ValueInfoProto, *found: onnx.ValueInfoProto) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, "covey", [given], found, self.constants)


def result_of(build: Callable[[Builder, str], str], inputs: Array) -> Array:
    """What the nodes that `build` adds make of these inputs."""
    builder = Builder()
    given = unshaped("input", helper.np_dtype_to_tensor_dtype(inputs.dtype))
    model = builder.model(given, unshaped(build(builder, "input")))
    return Runner(portable_bytes(model), threads=1).run(inputs, len(inputs))
