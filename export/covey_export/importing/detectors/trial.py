"""What a detector gives on a picture, and what a way of reading that must supply."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from covey_core.arrays import Array
from covey_core.runner import Runner
from covey_export.importing.intake import batch_of, prepared
from covey_export.importing.pictures import PictureIntake
from covey_export.onnx.building import Builder

_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


@dataclass(frozen=True)
class Trial:
    """A model's numeric outputs on one picture, by name. `names` counts the known class names."""

    outputs: Mapping[str, Array]
    inputs: frozenset[str]
    height: int
    width: int
    names: int

    @property
    def tables(self) -> dict[str, Array]:
        """Those that hold rows and columns for each picture, without the batch's axis."""
        return {name: values[0] for name, values in self.outputs.items() if values.ndim == 3}

    @property
    def first(self) -> tuple[str, Array]:
        """The first table; or one that is too narrow for any reading."""
        return next(iter(self.tables.items()), ("", np.zeros((1, 1))))


class Nodes(Builder):
    """Builds a member's graph, with the steps that readings share."""

    def __init__(self, graph: onnx.GraphProto, trial: Trial, classes: int) -> None:
        super().__init__(graph)
        self.classes = classes
        self._sides = [trial.width, trial.height] * 2

    def picture(self, output: str) -> str:
        """The part of an output that is the first picture's."""
        return self.op("Gather", self.as_float(output), self.constant(0))

    def columns(self, x: str, start: int, end: int = 1 << 30) -> str:
        return self.op("Slice", x, *(self.constant([n]) for n in (start, end, 1)))

    def corners(self, centres_and_sizes: str) -> str:
        return self.by("MatMul", centres_and_sizes, _CORNERS)

    def shares(self, pixels: str) -> str:
        return self.by("Div", pixels, self._sides)

    def equal(self, x: str, numbers: object) -> str:
        """1 where they are equal, and else 0."""
        whole = self.op("Cast", x, to=TensorProto.INT64)
        return self.as_float(self.op("Equal", whole, self.constant(numbers)))

    def by_class(self, scores: str, labels: str) -> str:
        """A column for each class, from one score and one class number a row."""
        scores, labels = (self.reshape(x, [-1, 1]) for x in (scores, labels))
        return self.op("Mul", self.equal(labels, range(self.classes)), scores)


Decoded = tuple[str, str]
"""For one picture: its candidates' corners as shares of the input (N×4), and scores (N×classes)."""


class Reading(NamedTuple):
    """One way to read a trial's outputs, which their shapes and values allow.

    `counts` is how many classes may be named, and `likely` says that the family's marks are there.
    """

    counts: range
    likely: bool
    decode: Callable[[Nodes], Decoded]


def exactly(count: int) -> range:
    return range(count, count + 1)


def are_shares(values: Array) -> bool:
    return bool(((values >= -0.01) & (values <= 1.01)).all())


def in_pixels(rows: Array) -> bool:
    return bool(np.median(abs(rows[:, :2])) > 4)


def run(model: onnx.ModelProto, intake: PictureIntake) -> dict[str, Array]:
    """Its outputs on a picture of coloured blocks, in which a good detector is sure of nothing.

    So that it shows some rows all the same, its own suppression keeps even the faintest.
    """
    lenient = onnx.ModelProto()
    lenient.CopyFrom(model)
    for node in lenient.graph.node:
        if node.op_type == "NonMaxSuppression":
            del node.input[4:]
    pixels = prepared(intake, intake.trial()[-1:]).repeat(batch_of(model), 0)
    found = Runner(lenient.SerializeToString(), threads=1).outputs(pixels, len(pixels)).values()
    return {
        output.name: values.astype(np.float32)
        for output, values in zip(model.graph.output, found, strict=True)
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiu"
    }
