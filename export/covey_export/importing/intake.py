"""What an importer is asked, and what it answers: how a member's input reaches a foreign model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import onnx
from onnx import helper

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.inputs.specs import InputSpec
from covey_export.onnx.building import Builder, result_of
from covey_tasks import Task


@dataclass(frozen=True)
class Request:
    """What the user said of the models. `feed` holds the fields of a feed that flags set."""

    name: str | None = None
    classes: Sequence[str] | None = None
    output: str | None = None
    output_name: str | None = None
    preset: str | None = None
    feed: Mapping[str, Any] = field(default_factory=dict)
    size: tuple[int, int] | None = None
    columns: str | None = None
    target: str | None = None
    task: str | None = None
    input: str | None = None
    sample_rate: int | None = None


@dataclass(frozen=True)
class Destination:
    """What the pool holds already. All is None for a new pool."""

    spec: InputSpec | None = None
    classes: Sequence[str] | None = None
    target: str | None = None
    samples: Inputs | None = None


@dataclass(frozen=True)
class Foreign:
    """A model on its way into a pool. `warn` takes the rest of a sentence that its name begins."""

    path: Path
    name: str
    model: onnx.ModelProto
    request: Request
    pool: Destination
    warn: Callable[[str], None]


class Imported(NamedTuple):
    """`how` says what the model was taken to be."""

    data: bytes
    spec: InputSpec
    task: Task
    how: str


class Intake(Protocol):
    """One reading of a model's input. Its text says how the model is fed, and why."""

    @property
    def spec(self) -> InputSpec: ...

    @property
    def element(self) -> int: ...

    def trial(self) -> Array:
        """A few unlike inputs, as a member takes them."""

    def build(self, builder: Builder, x: str) -> tuple[str, dict[str, str]]:
        """The nodes that make the model's input of those, in float32; and the member's metadata."""


class Importer(Protocol):
    """The part of importing that is particular to an input kind."""

    takes: str  # the input that it needs, in words
    lone_logit: bool  # whether a model with one unbounded output is surely a classifier
    gives_features: bool  # whether what a last layer reads tells an unfamiliar input of this kind

    def fits(self, dims: Sequence[int | None], element: int) -> bool: ...

    def intakes(
        self, path: Path, model: onnx.ModelProto, request: Request, pool: Destination
    ) -> Iterable[Intake]:
        """Every reading of the model's input, the likeliest first."""


def prepared(intake: Intake, inputs: Array) -> Array:
    """A member's inputs as the model takes them."""
    values = result_of(lambda builder, x: intake.build(builder, x)[0], inputs)
    return values.astype(helper.tensor_dtype_to_np_dtype(intake.element))


def dims_of(model: onnx.ModelProto) -> list[int | None]:
    """The sides of its input, None where they are free. Empty if it states no shape."""
    dims = model.graph.input[0].type.tensor_type.shape.dim
    return [dim.dim_value if dim.dim_value > 0 else None for dim in dims]


def element_of(model: onnx.ModelProto) -> int:
    return int(model.graph.input[0].type.tensor_type.elem_type)


def batch_of(model: onnx.ModelProto) -> int:
    """The batch size that it fixes, or 1."""
    return next(iter(dims_of(model)), None) or 1
