"""A detector as a member: pixels in, and out the two tensors that `covey_tasks.boxes` describes."""

import json
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from covey_core.runner import ONE_AT_A_TIME
from covey_export.importing.detectors.families import Family
from covey_export.importing.detectors.trial import Nodes, Reading, Trial
from covey_export.importing.intake import batch_of
from covey_export.importing.pictures import PictureIntake
from covey_export.onnx.building import Builder
from covey_export.onnx.graphs import metadata_of, opset_of, portable_bytes
from covey_selector.boxes.fusion import MOST_BOXES
from covey_tasks.boxes.stored import BOXES

_FAINTEST = 0.001
_CANDIDATES = 3000


def wrap(
    model: onnx.ModelProto,
    intake: PictureIntake,
    family: Family,
    reading: Reading,
    trial: Trial,
    places: Sequence[int],
    classes: Sequence[str],
) -> bytes:
    """`places` gives the index among the pool's `classes` of each of the model's, or -1.

    It takes one picture at a time: most exports fix that, and a detector gains nothing from more.
    """
    b = Nodes(model.graph, trial, len(places))
    given = next(b.names)
    fed = b.op("Expand", intake.build(b, given)[0], b.constant([batch_of(model), 1, 1, 1]))
    b.include(model, fed)
    corners, scores = reading.decode(b)
    steps = _Steps(b, opset_of(model), corners, scores, places)
    summary, boxes = steps.summary(len(classes)), steps.boxes(family.overlap)
    for node in b.nodes:  # the model may have a tensor of that name itself
        for names in (node.input, node.output):
            names[:] = [f"{boxes}/own" if name == BOXES else name for name in names]
    b.op("Identity", boxes, output=BOXES)
    describe = helper.make_tensor_value_info
    member = b.around(
        model,
        describe(given, TensorProto.UINT8, [1, *intake.spec.shape]),
        describe(summary, TensorProto.FLOAT, [1, len(classes) + 4]),
        describe(BOXES, TensorProto.FLOAT, [1, MOST_BOXES, 6]),
    )
    metadata = metadata_of(model) | {"classes": json.dumps(list(classes)), ONE_AT_A_TIME: "1"}
    return portable_bytes(member, metadata)


class _Steps:
    """What follows every family's decoding. A candidate counts for its best class alone."""

    def __init__(
        self, b: Builder, opset: int, corners: str, scores: str, places: Sequence[int]
    ) -> None:
        self._b, self._opset, self._places = b, opset, np.array(places)
        self._corners, self._scores = corners, scores
        self._best = self._reduced("ReduceMax", scores, 1)

    def summary(self, classes: int) -> str:
        b, count = self._b, len(self._places)
        # Less the faintest, since a model that keeps its best 300 may keep another 300th.
        faintest = self._reduced("ReduceMin", self._best, 0)
        weights = b.op("Sub", self._best, faintest)
        total = b.op("Add", b.op("ReduceSum", weights), b.floats([1]))
        middle = b.op("Div", b.op("MatMul", weights, self._clipped(self._corners)), total)
        tops = b.op("Max", self._reduced("ReduceMax", self._scores, 0), faintest)
        sources = np.full(classes, count)
        sources[self._places[self._places >= 0]] = np.flatnonzero(self._places >= 0)
        tops = b.op("Gather", b.op("Concat", tops, b.floats([-1]), axis=0), b.constant(sources))
        return b.reshape(b.op("Concat", tops, middle, axis=0), [1, -1])

    def boxes(self, overlap: float) -> str:
        b = self._b
        few = b.op("Min", b.op("Shape", self._best), b.constant([_CANDIDATES]))
        best, rows = next(b.names), next(b.names)
        b.nodes.append(helper.make_node("TopK", [self._best, few], [best, rows]))
        own = b.op("ArgMax", b.op("Gather", self._scores, rows), axis=1)
        labels = b.op("Gather", b.floats(np.maximum(self._places, 0)), own)
        counts = b.op("Gather", b.floats(self._places >= 0), own)
        scores = b.op("Mul", b.op("Min", b.reshape(best, [-1, 1]), b.floats(1)), counts)
        corners = b.op("Gather", self._corners, rows)
        # Each class is moved to a place of its own, so that it suppresses no other. As in the
        # makers' code, a box's overlap includes what lies outside the picture.
        apart = b.op("Add", self._clipped(corners, 2), b.op("Mul", labels, b.floats(5)))
        kept = b.op(
            "NonMaxSuppression",
            b.reshape(apart, [1, -1, 4]),
            b.reshape(scores, [1, 1, -1]),
            b.constant([MOST_BOXES]),
            b.floats([overlap]),
            b.floats([_FAINTEST]),
        )
        table = b.op("Concat", self._clipped(corners), scores, labels, axis=1)
        table = b.op("Gather", table, b.op("Gather", kept, b.constant(2), axis=1))
        table = b.op("Concat", table, b.floats(np.zeros((MOST_BOXES, 6))), axis=0)
        table = b.op("Slice", table, b.constant([0]), b.constant([MOST_BOXES]))
        return b.reshape(table, [1, MOST_BOXES, 6])

    def _clipped(self, corners: str, margin: int = 0) -> str:
        return self._b.op("Clip", corners, self._b.floats(-margin), self._b.floats(1 + margin))

    def _reduced(self, operator: str, x: str, axis: int) -> str:
        if self._opset >= 18:
            return self._b.op(operator, x, self._b.constant([axis]), keepdims=0)
        return self._b.op(operator, x, axes=[axis], keepdims=0)
