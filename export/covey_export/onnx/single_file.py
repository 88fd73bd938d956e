"""A pool's voters as one ONNX file, whose first output is the mean of their probabilities."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from onnx import GraphProto, TensorProto, helper

from covey_core.arrays import Array
from covey_core.errors import BadInput, CoveyError, TooLarge
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec
from covey_core.pool import Pool
from covey_core.pool.manifest import Member, member_file
from covey_core.pool.scoring import batch_for
from covey_core.runner import Runner
from covey_export.onnx import resizing
from covey_export.onnx.building import Builder, batch, unshaped
from covey_export.onnx.graphs import LARGEST_BYTES, all_nodes, converted, load_onnx, portable_bytes
from covey_export.onnx.tracing import rename_all
from covey_tasks import task_of

_FOLDER = "Export it as a folder, which `covey.load` and --local answer from."


class _Intake(NamedTuple):
    """One item of the file's input, and how the file and serving each fit it to a member."""

    element: int
    shape: Sequence[int | str]
    fit: Callable[[Builder, str, Any], str]
    in_serving: Callable[[Array, Any], Array]
    metadata: dict[str, str]


def _any_picture(specs: Sequence[InputSpec]) -> _Intake:
    side = min(2 * max(max(spec.shape[:2]) for spec in specs), 2048)
    metadata = {
        "Image.BitmapPixelFormat": "Rgb8",
        "Image.NominalPixelRange": "NominalRange_0_255",
        "imgsz": f"[{side}, {side}]",  # for a reader that must choose a size
    }
    return _Intake(TensorProto.UINT8, ("height", "width", 3), resizing.fitted, batch_for, metadata)


def _as_members_take_it(specs: Sequence[InputSpec]) -> _Intake:
    if len(set(specs)) > 1:
        raise BadInput(
            f"The voters take inputs of different forms, and one file has one. {_FOLDER}"
        )
    shape = specs[0].shape
    return _Intake(
        TensorProto.FLOAT, shape, lambda b, x, _: b.reshape(x, [1, *shape]), lambda x, _: x, {}
    )


_INTAKES = {"picture": _any_picture}


def single_file(pool: Pool, voters: Sequence[str]) -> bytes:
    """Each input runs alone, so its answer does not depend on the rest of a batch."""
    task, members = task_of(pool.task), [pool.members[pool.names.index(name)] for name in voters]
    if task.answers.tensor_name != "probabilities":
        raise BadInput(
            f"One file holds a mean of probabilities, and the task {task.kind} votes otherwise. "
            + _FOLDER
        )
    size = sum({k: v for member in members for k, v in member.models.items()}.values())
    if size > LARGEST_BYTES:
        raise TooLarge(f"The voters take {size:,} bytes, and one ONNX file 2 GB at most. {_FOLDER}")
    specs = [member.input for member in members]
    intake = _INTAKES.get(kind_of(pool.input).tag, _as_members_take_it)(specs)
    body, opsets = _vote_on_one(pool, members, intake)
    builder = Builder(body)
    builder.op("Scan", "input", output="probabilities", body=body, num_scan_inputs=1)
    given = batch("input", *intake.shape, element=intake.element)
    model = builder.model(given, batch("probabilities", *task.shape))
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in opsets.items())
    metadata = {
        "classes": json.dumps(list(task.vocabulary())),
        "covey.task": task.kind,
        "covey.preprocessing": msgspec.json.encode({m.name: m.input for m in members}).decode(),
    }
    data = portable_bytes(model, metadata | intake.metadata)
    _check(data, pool, members, intake)
    return data


def _vote_on_one(
    pool: Pool, members: Sequence[Member], intake: _Intake
) -> tuple[GraphProto, dict[str, int]]:
    """The graph for one input, and the further opsets that it needs. Voters share what they can."""
    builder = Builder()
    opsets: dict[str, int] = {}
    made: dict[tuple[object, ...], str] = {}

    def joined(sha256: str, x: str) -> str:
        if (sha256, x) not in made:
            model = load_onnx(pool.checked(member_file(sha256)))
            model = converted(model) or model
            opsets.update({each.domain: each.version for each in model.opset_import if each.domain})
            graph, prefix = model.graph, f"part{len(made)}/"
            rename_all(graph, lambda name: prefix + name)
            for node in all_nodes(graph):
                node.name = node.name and prefix + node.name
            builder.include(model, x)
            made[sha256, x] = graph.output[0].name
        return made[sha256, x]

    votes = []
    for member in members:
        if (member.input,) not in made:
            made[member.input,] = intake.fit(builder, "item", member.input)
        x = made[member.input,]
        x = joined(member.backbone.sha256, x) if member.backbone else x
        votes.append(joined(member.sha256, x))
    mean = builder.reshape(builder.op("Mean", *votes), [-1])
    given = helper.make_tensor_value_info("item", intake.element, intake.shape)
    return builder.graph(given, unshaped(mean)), opsets


def _check(data: bytes, pool: Pool, members: Sequence[Member], intake: _Intake) -> None:
    """Refuse a file that does not answer as its members do."""
    probe = pool.probe(members[0])[0][:1]
    votes = [pool.runner(m).run(intake.in_serving(probe, m.input)) for m in members]
    try:
        found = Runner(data).run(np.repeat(probe, 3, axis=3) if probe.shape[3:] == (1,) else probe)
    except BadInput as error:
        raise CoveyError(f"These members cannot share one file. {error} {_FOLDER}") from error
    if np.abs(found - np.mean(votes, axis=0)).max() > max(0.02, *(m.tolerance for m in members)):
        raise CoveyError(f"In one file these members would answer otherwise. {_FOLDER}")
