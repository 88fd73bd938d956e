"""Following a graph backwards from an output: its last layer, and what comes after that."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import onnx
from onnx import numpy_helper

from covey_core.arrays import Array
from covey_export.onnx.graphs import all_nodes

CONVOLUTIONS = {"Conv", "ConvInteger", "QLinearConv", "FusedConv"}
LAYERS = CONVOLUTIONS | {
    *("Gemm", "QGemm", "FusedGemm", "Einsum"),
    *("MatMul", "MatMulInteger", "QLinearMatMul", "FusedMatMul", "MatMulNBits"),
    *("DynamicQuantizeMatMul", "MatMulIntegerToFloat"),
}
RESHAPING = {"Identity", "Dropout", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose"}
PASSING = RESHAPING | {"Cast", "QuantizeLinear", "DequantizeLinear"}
"""Operators that leave the values of their first input as they are, but for rounding."""


class Trace:
    """A graph, indexed. Its nodes are in the order of running, as ONNX requires."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self.varying = {value.name for value in graph.input} - set(self._constants)
        """The tensors that depend on the input's values."""
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants[node.output[0]] = node.attribute[0].t
            elif node.op_type != "Shape" and not self.varying.isdisjoint(_reads(node)):
                self.varying.update(filter(None, node.output))

    def constant(self, name: str) -> Array | None:
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    def source(self, name: str, through: set[str] = PASSING) -> onnx.NodeProto | None:
        """The node that makes a tensor's values."""
        while name in self.producers and self.producers[name].op_type in through:
            name = self.producers[name].input[0]
        return self.producers.get(name)

    def needed(self, names: Iterable[str]) -> list[onnx.NodeProto]:
        """The nodes that these tensors need, in order."""
        wanted, nodes = set(names) - {""}, []
        for node in reversed(self.graph.node):
            if not wanted.isdisjoint(node.output):
                wanted.update(filter(None, _reads(node)))
                nodes.append(node)
        return nodes[::-1]

    def is_layer(self, node: onnx.NodeProto) -> bool:
        """Whether it applies weights to one tensor. A product with ones is only a sum."""
        if node.op_type not in LAYERS or node.input[0] not in self.varying:
            return False
        weights = self.constant(node.input[1]) if node.op_type == "MatMul" else None
        is_sum = weights is not None and weights.shape[1:] == (1,) and (weights == 1).all()
        return self.varying.isdisjoint(node.input[1:2]) and not is_sum

    def tail(self, name: str) -> list[str]:
        """The operators that change values between the last layer and this tensor, last first."""
        wanted, operators = {name}, []
        for node in reversed(self.graph.node):
            ends = self.is_layer(node) or node.op_type == "DynamicQuantizeLinear"
            if not wanted.isdisjoint(node.output) and not ends:
                wanted.update(self.varying.intersection(_reads(node)))
                if node.op_type not in PASSING:
                    operators.append(node.op_type.removeprefix("QLinear"))
        return operators


def keep_only(graph: onnx.GraphProto, output: onnx.ValueInfoProto) -> None:
    """Make this the one output, and drop all that it does not need."""
    needed = {name for node in Trace(graph).needed([output.name]) for name in node.output} - {""}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
    read = {name for node in all_nodes(graph) for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in read:
            del graph.initializer[index]
    del graph.output[:]
    graph.output.append(output)


def rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    rename_all(graph, lambda name: new if name == old else name)


def rename_all(graph: onnx.GraphProto, renamed: Callable[[str], str]) -> None:
    """Every tensor, within loops and branches too."""
    values: list[Any] = [*graph.input, *graph.output, *graph.initializer, *graph.value_info]
    for value in values:
        value.name = renamed(value.name)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and renamed(name) for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename_all(attribute.g, renamed)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """A loop or a branch may read tensors that it does not list."""
    yield from node.input
    for attribute in node.attribute:
        for inner in all_nodes(attribute.g):
            yield from inner.input
