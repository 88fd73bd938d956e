"""The class names that a graph itself holds, as converters of table models write them."""

import onnx
from onnx import helper

from covey_core.arrays import Array
from covey_export.onnx.building import unshaped
from covey_export.onnx.tracing import PASSING, Trace


def labels_in_graph(graph: onnx.GraphProto) -> list[str] | None:
    """From a ZipMap, else from what makes the predicted label: a classifier or a look-up."""
    trace = Trace(graph)
    makers = [node for value in graph.output if (node := trace.source(value.name, PASSING))]
    for node in sorted(makers, key=lambda node: node.op_type != "ZipMap"):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels") and (attribute.strings or attribute.ints):
                return _text(helper.get_attribute_value(attribute))
        if node.op_type in ("ArrayFeatureExtractor", "Gather"):
            names, index = trace.constant(node.input[0]), trace.source(node.input[1])
            if names is not None and index is not None and index.op_type == "ArgMax":
                return _text(names.reshape(-1).tolist())
    return None


def unzip(graph: onnx.GraphProto) -> None:
    """In place of each list of maps from class to score, give the scores as a tensor."""
    trace = Trace(graph)
    for value in graph.output:
        node = trace.source(value.name)
        if node is not None and node.op_type == "ZipMap":
            value.CopyFrom(unshaped(node.input[0]))
    names = [value.name for value in graph.output]
    for index in reversed(range(len(names))):
        if names[index] in names[:index]:
            del graph.output[index]


def _text(labels: list[object] | Array) -> list[str]:
    return [
        label.decode(errors="replace")
        if isinstance(label, bytes)
        else str(label).removesuffix(".0" if isinstance(label, float) else "")
        for label in labels
    ]
