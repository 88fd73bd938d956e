"""Wrapping a foreign graph to a member's contract: any batch in, probabilities out."""

import copy
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from covey_core.errors import BadInput
from covey_core.runner import ONE_AT_A_TIME, Runner
from covey_export.importing.feeds import METADATA_KEY
from covey_export.importing.intake import Intake, batch_of, element_of
from covey_export.importing.outlets import Outlet
from covey_export.onnx.building import Builder
from covey_export.onnx.graphs import (
    converted,
    depends_on_batch,
    is_quantised,
    metadata_of,
    portable_bytes,
)
from covey_export.onnx.tracing import Trace, keep_only


@dataclass(frozen=True)
class Contract:
    """What joins a model to a pool. `order` gives the output for each of the pool's `classes`."""

    name: str
    intake: Intake
    outlet: Outlet
    classes: Sequence[str]
    order: Sequence[int]


def wrap(model: onnx.ModelProto, contract: Contract) -> bytes:
    """The first form of the member that answers, in a batch and alone, as the model itself did.

    A graph that is tied to its batch size is freed if it can be, and else run input by input.
    """
    inputs = contract.intake.trial()
    expected = contract.outlet.probabilities()[:, list(contract.order)]
    rtol, atol = 1e-3, 1e-5
    if is_quantised(model):  # a last bit that differs can move a value by a whole step
        atol = 0.05 * expected.max()
    elif TensorProto.FLOAT16 in (element_of(model), contract.outlet.element):
        rtol, atol = 0.02, 2e-3
    chunks = (1,) if depends_on_batch(model) else (len(inputs), 2)
    cause = "its answers change"
    for data in _forms(model, contract):
        try:
            runner = Runner(data, threads=1)
            found = [runner.run(inputs, chunk) for chunk in chunks]
        except BadInput as error:
            cause = str(error)
            continue
        if all(f.shape == expected.shape and np.allclose(f, expected, rtol, atol) for f in found):
            return data
    raise BadInput(f"It cannot be wrapped as a member: {cause}", "bad_model")


def _forms(model: onnx.ModelProto, contract: Contract) -> Iterator[bytes]:
    keep_only(model.graph, next(v for v in model.graph.output if v.name == contract.outlet.name))
    for source in filter(None, (converted(model), model)):
        for one_by_one in (False, True):
            yield _wrapped(source, contract, one_by_one)


def _wrapped(model: onnx.ModelProto, contract: Contract, one_by_one: bool) -> bytes:
    intake, outlet, builder = contract.intake, contract.outlet, Builder(model.graph)
    given, sample = next(builder.names), intake.trial()[:1]
    fed, own_metadata = intake.build(builder, given)
    if one_by_one:
        scores = _scanned(builder, model, fed, intake.prepare(sample).ndim, outlet)
    else:
        scores = _inlined(builder, model, fed, outlet)
    probabilities = outlet.build(builder, scores, contract.order)
    describe, element = helper.make_tensor_value_info, helper.np_dtype_to_tensor_dtype(sample.dtype)
    graph = helper.make_graph(
        builder.nodes,
        "member",
        [describe(given, element, ["batch", *intake.spec.shape])],
        [describe(probabilities, TensorProto.FLOAT, ["batch", outlet.classes])],
        builder.constants,
    )
    # The model's own metadata may hold its licence, so it stays, but for what it says of its input.
    metadata = {
        key: value
        for key, value in metadata_of(model).items()
        if key != METADATA_KEY and not key.lower().startswith("image.")
    }
    metadata |= {"covey.member": contract.name, "classes": json.dumps(list(contract.classes))}
    if depends_on_batch(model):
        metadata[ONE_AT_A_TIME] = "1"
    member = helper.make_model(graph, opset_imports=model.opset_import)
    return portable_bytes(member, metadata | own_metadata)


def _enter(builder: Builder, model: onnx.ModelProto, x: str) -> None:
    """Give float32 values to the model in its own type, unless it would only cast pixels back."""
    name, element = model.graph.input[0].name, element_of(model)
    readers = {node.op_type for node in model.graph.node if name in node.input}
    if element == TensorProto.FLOAT or (element == TensorProto.UINT8 and readers == {"Cast"}):
        builder.op("Identity", x, output=name)
    else:
        builder.op("Cast", x, output=name, to=element)


def _inlined(builder: Builder, model: onnx.ModelProto, x: str, outlet: Outlet) -> str:
    """The model's own nodes, where a Reshape to the fixed batch size now keeps any."""
    _enter(builder, model, x)
    builder.constants += model.graph.initializer
    trace = Trace(model.graph)
    for node in model.graph.node:
        if node.op_type == "Reshape" and len(node.input) > 1 and node.input[0] in trace.varying:
            shape = trace.constant(node.input[1])
            if shape is not None and shape[:1].tolist() == [batch_of(model)]:
                node = copy.deepcopy(node)
                node.input[1] = builder.constant([0, *shape[1:]])
                del node.attribute[:]  # `allowzero` would take the 0 literally
        builder.nodes.append(node)
    return outlet.name


def _scanned(builder: Builder, model: onnx.ModelProto, x: str, rank: int, outlet: Outlet) -> str:
    """The model as the body of a loop over the batch."""
    outer, builder.nodes = builder.nodes, []
    one, batch = next(builder.names), batch_of(model)
    _enter(builder, model, builder.op("Expand", one, builder.constant([batch, *[1] * (rank - 1)])))
    builder.nodes += model.graph.node
    rows = builder.reshape(builder.op("Cast", outlet.name, to=TensorProto.FLOAT), [batch, -1])
    row = builder.op("Gather", rows, builder.constant(0), axis=0)
    body = helper.make_graph(
        builder.nodes,
        "one input",
        [helper.make_tensor_value_info(one, TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info(row, TensorProto.FLOAT, None)],
        model.graph.initializer,
    )
    builder.nodes = outer
    return builder.op("Scan", x, body=body, num_scan_inputs=1)
