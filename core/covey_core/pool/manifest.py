"""The records in a pool's `pool.json`. Any change here is a change of the stored format."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

POOL_FORMAT = 1

Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Side = Annotated[int, Meta(ge=1, le=2048)]


class PictureSpec(Struct, frozen=True, tag="picture", tag_field="kind"):
    """How a picture becomes a member's input: uint8, height × width × channels, grey or RGB."""

    height: Side
    width: Side
    channels: Literal[1, 3] = 3
    resize: Literal["stretch", "crop", "pad"] = "stretch"
    crop_fraction: Annotated[float, Meta(ge=0.1, le=1)] = 1.0
    interpolation: Literal["nearest", "bilinear", "bicubic"] = "bilinear"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, self.width, self.channels)


class Column(Struct, frozen=True):
    """A numeric column, or with `categories` a text column sent as the category's index."""

    name: str
    categories: tuple[str, ...] | None = None


class TableSpec(Struct, frozen=True, tag="table", tag_field="kind"):
    """How a row becomes a member's input: float32, one value a column."""

    columns: tuple[Column, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns),)


InputSpec: TypeAlias = PictureSpec | TableSpec


class Classes(Struct, frozen=True, tag="classes", tag_field="kind"):
    """Members give one probability a class. `target` is a table's label column."""

    names: tuple[str, ...]
    target: str | None = None

    @property
    def outputs(self) -> int:
        return len(self.names)


class Interval(Struct, frozen=True, tag="interval", tag_field="kind"):
    """Members give a lower and an upper bound, in the units of the target column.

    `scale` is the target's standard deviation, and `coverage` the share aimed for in training.
    """

    target: str
    scale: Annotated[float, Meta(gt=0)]
    coverage: Annotated[float, Meta(gt=0, lt=1)] = 0.95

    @property
    def outputs(self) -> int:
        return 2


Task: TypeAlias = Classes | Interval


class Member(Struct, frozen=True):
    """One ONNX file. `probe` and `scores` are the hashes of `.npz` files in the pool.

    `tolerance` bounds how far a CPU's output on the probe may lie from the stored one, and
    `cost_ms` is the time for one input on one core of the machine that added the member.
    """

    name: str
    sha256: Sha256
    size: int
    input: InputSpec
    probe: Sha256
    tolerance: float
    cost_ms: float
    scores: Sha256 | None = None
    origin: str = ""


class SampleSet(Struct, frozen=True):
    """The labelled samples that every member is scored on, as hashes of `.npz` files."""

    count: int
    inputs: Sha256
    labels: Sha256


class Manifest(Struct, frozen=True):
    format: int
    task: Task
    members: tuple[Member, ...]
    samples: SampleSet | None = None

    def files(self) -> set[str]:
        """Every file that the pool needs, relative to its folder."""
        data = {m.probe for m in self.members} | {m.scores for m in self.members if m.scores}
        if self.samples:
            data |= {self.samples.inputs, self.samples.labels}
        return {member_file(m.sha256) for m in self.members} | {data_file(d) for d in data}


def member_file(sha256: str) -> str:
    return f"members/{sha256}.onnx"


def data_file(sha256: str) -> str:
    return f"data/{sha256}.npz"
