"""The records in a pool's `pool.json`. Any change here is a change of the stored format.

Every field that a later format added has a default, with which these records read formats 1 and 2.
"""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from covey_core.inputs.specs import InputSpec

POOL_FORMAT = 3

_HASH = r"^[0-9a-f]{64}\Z"
Sha256 = Annotated[str, Meta(pattern=_HASH)]

# Up to 0.22, msgspec corrupts its memory on a union of a pattern and a tuple. So `Manifest` checks.
Parts = str | Annotated[tuple[str, ...], Meta(min_length=1)]
"""The `.npz` files that hold some rows between them. Before format 3 there was always one."""


class Backbone(Struct, frozen=True):
    """An ONNX file whose output is a head's input. Members, and pools, may share one."""

    sha256: Sha256
    size: int


class Extra(Struct, frozen=True):
    """An output after a member's first, with its shape for one input."""

    name: str
    shape: tuple[int, ...]


class Member(Struct, frozen=True):
    """One ONNX file, alone or as the head of a backbone. Its hash is the member's identity.

    `probe` and `scores` are the hashes of `.npz` files in the pool.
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
    backbone: Backbone | None = None
    extras: tuple[Extra, ...] = ()
    one_at_a_time: bool = False  # its outputs would depend on the rest of a batch
    training_features: Parts | None = None

    @property
    def models(self) -> dict[str, int]:
        """The hash and size of each file that a device needs."""
        backbone = {self.backbone.sha256: self.backbone.size} if self.backbone else {}
        return {**backbone, self.sha256: self.size}

    @property
    def whole_size(self) -> int:
        return sum(self.models.values())

    def files(self) -> set[str]:
        data = data_files(self.probe, self.scores, self.training_features)
        return {*map(member_file, self.models), *data}


class SampleSet(Struct, frozen=True):
    """Labelled samples, as hashes of `.npz` files."""

    count: int
    inputs: Parts
    labels: Sha256


class Tutoring(Struct, frozen=True):
    """`samples.Unlabelled`, as hashes of `.npz` files."""

    keys: Sha256
    own: int
    features: dict[str, Parts]
    tutor: str
    tutor_features: Parts


class Suggestion(Struct, frozen=True):
    """How the pool's maker would choose its members, unless the user says otherwise."""

    method: str
    k: Annotated[int, Meta(ge=1)] | Literal["auto"]
    seed: int = 0
    tolerance: Annotated[float, Meta(ge=0, le=1)] | None = None
    precision: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class Manifest(Struct, frozen=True):
    """`task` is a task kind's own record, tagged by its `kind`; the core never reads it.

    Every member is scored on `samples`. `training` is what the heads were fitted on. An
    untaught pool has no members yet, so it says what they will take in `untaught_input`.
    """

    format: int
    task: dict[str, Any]
    members: tuple[Member, ...]
    samples: SampleSet | None = None
    training: SampleSet | None = None
    suggested: Suggestion | None = None
    untaught_input: InputSpec | None = None
    tutoring: Tutoring | None = None
    began_untaught: bool = False  # set on export, after which its samples no longer show that

    def __post_init__(self) -> None:
        for name in self.files():
            if not re.match(_HASH, name.partition("/")[2].rpartition(".")[0]):
                raise ValueError(f"{name[:80]!r} is not named by its hash")

    @property
    def is_scored_on_training(self) -> bool:
        if self.samples is None or self.training is None:
            return False
        return data_files(self.samples.inputs) == data_files(self.training.inputs)

    def files(self) -> set[str]:
        """Every file that the pool needs, relative to its folder."""
        sets = filter(None, (self.samples, self.training))
        data = {name for each in sets for name in data_files(each.inputs, each.labels)}
        if taught := self.tutoring:
            data.update(data_files(taught.keys, taught.tutor_features, *taught.features.values()))
        return data.union(*(member.files() for member in self.members))


def member_file(sha256: str) -> str:
    return f"members/{sha256}.onnx"


def data_file(sha256: str) -> str:
    return f"data/{sha256}.npz"


def data_files(*stored: Parts | None) -> list[str]:
    parts = ((each,) if isinstance(each, str) else each for each in stored if each is not None)
    return [data_file(sha256) for each in parts for sha256 in each]
