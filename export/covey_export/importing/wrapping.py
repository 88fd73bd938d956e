"""Wrapping a foreign graph to a member's contract: uint8 N×H×W×C in, probabilities out."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.runner import Runner
from covey_export.importing.feeds import METADATA_KEY, Feed, Wrapping
from covey_export.importing.foreign import Intake, Outlet, trial_pixels
from covey_export.onnx.graphs import converted, metadata_of, portable_bytes


@dataclass(frozen=True)
class Contract:
    """What joins a model to a pool. `order` gives the output for each of the pool's `classes`."""

    name: str
    intake: Intake
    outlet: Outlet
    feed: Feed
    classes: Sequence[str]
    order: Sequence[int]


def wrap(model: onnx.ModelProto, contract: Contract) -> bytes:
    """The first form of the member that answers, in a batch and alone, as the model itself did.

    A graph that is tied to its batch size is freed if it can be, and else run picture by picture.
    """
    pixels = trial_pixels(contract.intake)
    expected = contract.outlet.probabilities()[:, list(contract.order)]
    half = TensorProto.FLOAT16 in (contract.intake.element, contract.outlet.element)
    cause = "its answers change"
    for source in filter(None, (converted(model), model)):
        for one_by_one in (False, True):
            data = _wrapped(source, contract, one_by_one)
            try:
                runner = Runner(data, threads=1)
                found = [runner.run(pixels, chunk) for chunk in (len(pixels), 2)]
            except BadInput as error:
                cause = str(error)
                continue
            if all(f.shape == expected.shape for f in found) and np.allclose(
                found, expected, rtol=0.02 if half else 1e-3, atol=2e-3 if half else 1e-6
            ):
                return data
    raise BadInput(f"It cannot be wrapped as a member: {cause}", "bad_model")


class _Builder:
    """Collects nodes and constants, under names that the model does not use."""

    def __init__(self, model: onnx.ModelProto) -> None:
        taken = {value.name.split("/")[0] for value in model.graph.initializer}
        prefix = next(f"covey{n}" for n in count() if f"covey{n}" not in taken)
        self.names = (f"{prefix}/{n}" for n in count())
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: Any, dtype: type = np.int64) -> str:
        array: Array = np.asarray(values, dtype)
        self.constants.append(numpy_helper.from_array(array, next(self.names)))
        return str(self.constants[-1].name)

    def op(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or next(self.names)
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output


def _wrapped(model: onnx.ModelProto, contract: Contract, one_by_one: bool) -> bytes:
    intake, outlet, builder = contract.intake, contract.outlet, _Builder(model)
    pixels = next(builder.names)
    fed, wrapping = _feed(builder, pixels, intake, contract.feed)
    scores = (_scanned if one_by_one else _inlined)(builder, model, fed, intake, outlet)
    probabilities = _probabilities(builder, scores, outlet, contract.order)
    shape = (intake.height, intake.width, intake.channels)
    graph = helper.make_graph(
        builder.nodes,
        "member",
        [helper.make_tensor_value_info(pixels, TensorProto.UINT8, ["batch", *shape])],
        [
            helper.make_tensor_value_info(
                probabilities, TensorProto.FLOAT, ["batch", outlet.classes]
            )
        ],
        builder.constants,
    )
    # The model's own metadata may hold its licence, so it stays.
    metadata = {k: v for k, v in metadata_of(model).items() if k != METADATA_KEY}
    metadata |= {"covey.member": contract.name, "classes": json.dumps(list(contract.classes))}
    if wrapping:
        metadata[METADATA_KEY] = msgspec.json.encode(wrapping).decode()
    return portable_bytes(helper.make_model(graph, opset_imports=model.opset_import), metadata)


def _feed(builder: _Builder, x: str, intake: Intake, feed: Feed) -> tuple[str, Wrapping | None]:
    first = intake.layout == "NCHW"
    if first:
        x = builder.op("Transpose", x, perm=[0, 3, 1, 2])
    if feed.channel_order == "bgr" and intake.channels == 3:
        x = builder.op("Gather", x, builder.constant([2, 1, 0]), axis=1 if first else 3)
    wrapping = None
    if intake.element != TensorProto.UINT8:
        scale, shift = (
            builder.constant(np.reshape(values, (-1, 1, 1) if first else -1), np.float32)
            for values in feed.affine(intake.channels)
        )
        wrapping = Wrapping(1, feed, scale, shift, first)
        x = builder.op("Cast", x, to=TensorProto.FLOAT)
        x = builder.op("Add", builder.op("Mul", x, scale), shift)
        if intake.element != TensorProto.FLOAT:
            x = builder.op("Cast", x, to=intake.element)
    if intake.layout == "NHW":
        x = builder.op("Reshape", x, builder.constant([-1, intake.height, intake.width]))
    return x, wrapping


def _inlined(
    builder: _Builder, model: onnx.ModelProto, x: str, intake: Intake, outlet: Outlet
) -> str:
    """The model's own nodes, where a Reshape to the fixed batch size now keeps any."""
    builder.op("Identity", x, output=intake.name)
    builder.constants += model.graph.initializer
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        if node.op_type == "Reshape" and len(node.input) > 1 and node.input[1] in constants:
            shape = numpy_helper.to_array(constants[node.input[1]]).tolist()
            if shape[:1] == [intake.batch or 1] and node.input[0] not in constants:
                node = copy.deepcopy(node)
                node.input[1] = builder.constant([0, *shape[1:]])
                del node.attribute[:]  # `allowzero` would take the 0 literally
        builder.nodes.append(node)
    return outlet.name


def _scanned(
    builder: _Builder, model: onnx.ModelProto, x: str, intake: Intake, outlet: Outlet
) -> str:
    """The model as the body of a loop over the batch."""
    outer, builder.nodes = builder.nodes, []
    picture, batch = next(builder.names), intake.batch or 1
    shape = builder.constant([batch, *[1] * (2 if intake.layout == "NHW" else 3)])
    builder.op("Expand", picture, shape, output=intake.name)
    builder.nodes += model.graph.node
    rows = builder.op("Reshape", outlet.name, builder.constant([batch, -1]))
    row = builder.op("Gather", rows, builder.constant(0), axis=0)
    body = helper.make_graph(
        builder.nodes,
        "one picture",
        [helper.make_tensor_value_info(picture, intake.element, None)],
        [helper.make_tensor_value_info(row, outlet.element, None)],
        model.graph.initializer,
    )
    builder.nodes = outer
    return builder.op("Scan", x, body=body, num_scan_inputs=1)


def _probabilities(builder: _Builder, x: str, outlet: Outlet, order: Sequence[int]) -> str:
    width = outlet.values.shape[1]
    x = builder.op("Cast", x, to=TensorProto.FLOAT)
    x = builder.op("Reshape", x, builder.constant([-1, width]))
    if width == 1:
        x = builder.op("Sigmoid", x) if outlet.are_logits else x
        x = builder.op("Concat", builder.op("Sub", builder.constant(1, np.float32), x), x, axis=1)
    elif outlet.are_logits:
        x = builder.op("Softmax", x, axis=1)
    else:  # half-precision or quantised probabilities sum only nearly to 1
        ones = builder.constant(np.ones((width, 1)), np.float32)
        x = builder.op("Div", x, builder.op("MatMul", x, ones))
    return builder.op("Gather", x, builder.constant(order), axis=1)
