"""Giving a member a second output, `features`: what its last layer reads, as float32 N×D."""

import math

import numpy as np
import onnx

from covey_core.arrays import FEATURES, MAIN, Array
from covey_core.errors import BadInput
from covey_core.runner import Runner
from covey_export.onnx import building
from covey_export.onnx.building import Builder, unshaped
from covey_export.onnx.graphs import is_quantised, session_of
from covey_export.onnx.tracing import CONVOLUTIONS, Trace, rename

_MOST_FEATURES = 4096  # a pool stores them for every sample
_POOLING = ("Pool", "ReduceMean", "ReduceMax")


def with_features(member: bytes, batch: Array) -> bytes | None:
    """The member with that output, or None if it has no last layer with something before it.

    On `batch`, two or more unlike inputs, its answers must stay as they are, and an input's
    features must not depend on the others.
    """
    model = onnx.load_from_string(member)
    graph, builder = model.graph, Builder(model.graph)
    if any(value.name == FEATURES for value in graph.output):
        return member
    rename(graph, FEATURES, next(builder.names))
    x = _tap(builder, graph, graph.output[0].name)
    if x is None:
        return None
    try:
        graph.output.append(unshaped(x))
        shape = session_of(model).run([x], {graph.input[0].name: batch[:1]})[0].shape
    except Exception:  # onnxruntime's errors share no narrower base
        return None
    width = _flatten(builder, x, math.prod(shape[:-1]), shape[-1])
    builder.append_to(graph)
    graph.output[-1].CopyFrom(building.batch(FEATURES, width))
    data: bytes = model.SerializeToString()
    return data if _is_sound(member, data, batch, is_quantised(model)) else None


def _tap(builder: Builder, graph: onnx.GraphProto, output: str) -> str | None:
    """Append the last layer's input in float32, with its channels last."""
    trace = Trace(graph)
    nodes = trace.needed([output])
    last = next((n for n in reversed(nodes) if trace.is_layer(n) or n.op_type == "Scan"), None)
    if last is None:
        return None
    if last.op_type == "Scan":  # a model that runs input by input
        body = next(attribute.g for attribute in last.attribute if attribute.name == "body")
        if (inner := _tap(builder, body, body.output[0].name)) is None:
            return None
        body.output.append(unshaped(inner))
        last.output.append(next(builder.names))
        return str(last.output[-1])
    x = last.input[0]
    if not any(
        trace.is_layer(node) or node.op_type.endswith(_POOLING) for node in trace.needed([x])
    ):
        return None  # it reads the input itself
    before = trace.producers[x]
    if before.op_type == "DynamicQuantizeLinear":
        x = before.input[0]
    elif last.op_type.startswith("Q"):
        x = builder.op("DequantizeLinear", *last.input[:3])
    x = builder.as_float(x)
    if last.op_type in CONVOLUTIONS:
        x = builder.op("Flatten", builder.op("GlobalAveragePool", x))
    builder.append_to(graph)
    return x


def _flatten(builder: Builder, x: str, places: int, width: int) -> int:
    """Average over an input's places, and over neighbours in a long flattened map."""
    if places > 1:
        x = builder.op("Transpose", builder.reshape(x, [-1, places, width]), perm=[0, 2, 1])
        x = builder.op("GlobalAveragePool", x)
    if (step := math.ceil(width / _MOST_FEATURES)) > 1:
        x = builder.reshape(x, [-1, 1, width])
        x, width = builder.op("AveragePool", x, kernel_shape=[step], strides=[step]), width // step
    builder.op("Identity", builder.reshape(x, [-1, width]), output=FEATURES)
    return width


def _is_sound(before: bytes, after: bytes, batch: Array, quantised: bool) -> bool:
    try:
        expected, runner = Runner(before, threads=1).run(batch), Runner(after, threads=1)
        found = runner.outputs(batch)
        alone = np.concatenate([runner.outputs(one[None])[FEATURES] for one in batch])
    except BadInput:
        return False
    share = 0.05 if quantised else 5e-3
    return all(
        a.shape == b.shape and np.isfinite(a).all() and abs(a - b).max() <= share * abs(b).max()
        for a, b in ((found[MAIN], expected), (found[FEATURES], alone))
    )
