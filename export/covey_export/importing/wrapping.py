"""Wrapping a foreign graph to a member's contract: any batch in, probabilities out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from covey_core.errors import BadInput
from covey_core.runner import ONE_AT_A_TIME, Runner
from covey_export.importing.feeds import METADATA_KEY
from covey_export.importing.intake import Intake, batch_of, element_of, prepared
from covey_export.importing.outlets import Outlet
from covey_export.onnx.building import Builder, batch, result_of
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
    own = result_of(contract.outlet.probabilities, contract.outlet.values.astype(np.float32))
    expected = own[:, list(contract.order)]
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
        rank = prepared(intake, sample).ndim
        scores = builder.for_each(fed, lambda one: _alone(builder, model, one, rank, outlet.name))
    else:
        builder.include(model, fed)
        _free_batch(builder, model)
        scores = outlet.name
    member = builder.around(
        model,
        batch(given, *intake.spec.shape, element=helper.np_dtype_to_tensor_dtype(sample.dtype)),
        batch(outlet.build(builder, scores, contract.order), outlet.classes),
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
    return portable_bytes(member, metadata | own_metadata)


def _free_batch(builder: Builder, model: onnx.ModelProto) -> None:
    """Each of the model's Reshapes to its fixed batch size now keeps any."""
    trace = Trace(model.graph)
    for index, node in enumerate(builder.nodes):
        if node.op_type == "Reshape" and len(node.input) > 1 and node.input[0] in trace.varying:
            shape = trace.constant(node.input[1])
            if shape is not None and shape[:1].tolist() == [batch_of(model)]:
                # A new node, since the old one's `allowzero` would take the 0 literally.
                inputs = [node.input[0], builder.constant([0, *shape[1:]])]
                builder.nodes[index] = helper.make_node("Reshape", inputs, node.output, node.name)


def _alone(builder: Builder, model: onnx.ModelProto, one: str, rank: int, output: str) -> str:
    """The model's scores for one input, which fills its whole batch."""
    size = batch_of(model)
    builder.include(model, builder.op("Expand", one, builder.constant([size, *[1] * (rank - 1)])))
    rows = builder.reshape(builder.as_float(output), [size, -1])
    return builder.op("Gather", rows, builder.constant(0), axis=0)
