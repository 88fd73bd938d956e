"""The interface of a kind of input. Nothing outside a kind asks which one it has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from covey_core.arrays import Array, Outputs
from covey_core.datasets.labelled import Inputs, Labelled, LabelledWriter, Medium, Sheet, Skipped
from covey_core.inputs.specs import Column

Spec = TypeVar("Spec")

Item: TypeAlias = bytes | Array | Mapping[str, object]
"""One input as a caller gives it: a file's bytes, raw values, or fields by name."""

Run: TypeAlias = Callable[[Array, int], Outputs]
"""Runs a member on a batch, so many rows at a time."""

Join: TypeAlias = Callable[[Outputs], Outputs]
"""Makes the outputs for one input that lasts, from a row for each of its windows."""

_BLOCK_BYTES = 4 << 20
_LARGEST_BLOCK = 256
_CHUNK_BYTES = 100_000  # large inputs run fastest one at a time


class Geometry(NamedTuple):
    """The part of the upright input, as it was sent, that a tensor shows. Padding lies outside."""

    left: float
    top: float
    right: float
    bottom: float
    width: int
    height: int


class Span(NamedTuple):
    """A window of an input that lasts, in seconds from its start."""

    start: float
    end: float


class Prepared(NamedTuple):
    """With `spans`, the tensor has one more axis in front: a member's input for each of them."""

    tensor: Array
    geometry: Geometry | None = None
    spans: tuple[Span, ...] = ()

    @property
    def batch(self) -> Array:
        return self.tensor if self.spans else self.tensor[None]

    @property
    def payload(self) -> bytes:
        return self.tensor.tobytes()


class Packed(NamedTuple):
    """In place of a `Prepared`: a smaller file, from which a device makes the same tensor."""

    payload: bytes
    geometry: Geometry | None = None
    spans: tuple[Span, ...] = ()


class Trial(NamedTuple):
    """A device is sent files only if it makes of these the batch that has this SHA-256."""

    recipe: bytes
    files: Sequence[bytes]
    digest: str


class Opened(NamedTuple):
    """An item that has been looked at but not decoded.

    `memory` is the most bytes that `prepare` will hold, and `quick` says that it takes less time
    than handing it to a thread would.
    """

    prepare: Callable[[], list[Prepared]]
    memory: int = 0
    quick: bool = True


class Packer(Generic[Spec]):
    """For the link to devices: sending an item as its file, where that is smaller than its tensors.

    This default packs nothing.
    """

    def recipes(self, specs: Sequence[Spec]) -> list[bytes]:
        """For each spec, how a device unpacks a file; nothing if items are never packed."""
        return []

    def pack(self, item: Item, specs: Sequence[Spec], max_pixels: int) -> list[Packed] | None:
        """For each spec, if the item is smaller than its tensors and cannot harm a device."""
        return None

    def trial(self, spec: Spec) -> Trial | None:
        return None


class RequestReader(ABC, Generic[Spec]):
    """For the routes: reading items from what callers send."""

    tensor_name: str  # in the Open Inference Protocol

    def recognises(self, data: bytes) -> bool:
        """Whether a form's part looks like an item, and not like a note that came with one."""
        return True

    def check_upload(self) -> None:
        """Refuse, unless labelled samples of this kind can be uploaded as a file each."""

    @abstractmethod
    def from_bytes(self, data: bytes) -> Item:
        """The item in a request's body, or in one file of a form."""

    @abstractmethod
    def from_json(self, value: Any) -> Item:
        """The item that one JSON value stands for."""

    @abstractmethod
    def from_text(self, text: bytes) -> Item:
        """The item in one string of a JSON tensor."""

    @abstractmethod
    def from_array(self, values: Array, spec: Spec) -> list[Item]:
        """The items along the first axis of a numeric tensor."""

    @abstractmethod
    def from_list(self, body: bytes) -> object:
        """The JSON value in the body of a batch that is no form."""


class SampleCodec(ABC, Generic[Spec]):
    """For pools and the history: inputs as they are stored, and as callers send them."""

    def compact(self, data: bytes) -> bytes:
        """An encoded input as a pool keeps it."""
        return data

    @abstractmethod
    def as_sent(self, sample: bytes | Array, spec: Spec) -> bytes | dict[str, object]:
        """A stored sample as a caller would send it: a file, or fields by name."""

    def as_stored(self, sent: bytes, spec: Spec) -> bytes | Array:
        """The other way: a file, or fields as JSON, as a sample that a pool could store."""
        return self.compact(sent)


class Display(Generic[Spec]):
    """For the dashboard and the commands: showing inputs, and asking people for one."""

    accept = ""  # the files that a browser should offer
    draws = False  # whether it has thumbnails

    def media_type(self, sent: bytes) -> str:
        return "application/octet-stream"

    def thumbnail(self, data: bytes, side: int) -> bytes | None:
        """A PNG that shows a file of this kind."""
        return None

    def sketch(self, data: bytes) -> Array | None:
        """A small uint8 H×W×C grid that changes if any part of a still scene does."""
        return None

    def preview(self, data: bytes) -> dict[str, bytes]:
        """What a browser needs beside a file to show it: a `thumbnail` PNG, a `playable` WAV."""
        return {}

    def playable(self, data: bytes) -> tuple[str, bytes] | None:
        """A media type and a file that a browser plays, if this kind is played."""
        return None

    def fields(self, spec: Spec) -> tuple[Column, ...]:
        """What a person types to make an item; nothing if an item is a file."""
        return ()


class DataReader(ABC, Generic[Spec]):
    """For the commands: reading and writing a user's data sets."""

    medium: Medium | None = None  # if an item is a file

    @abstractmethod
    def read_labelled(
        self, path: Path, spec: Spec, target: str | None, choosing: bool = False
    ) -> Labelled:
        """A user's data to score or measure members on. `target` names a table's label column.

        `choosing` says that members will be chosen on it, so a test split is best left alone.
        """

    @abstractmethod
    def read_unlabelled(self, path: Path, spec: Spec) -> tuple[Inputs, Sequence[Skipped]]:
        """Every input of a user's data, whatever its labels."""

    def read_sheet(self, path: Path, spec: Spec) -> Sheet | None:
        """The inputs in a table; None if this kind's do not come in tables."""
        return None

    @abstractmethod
    def writer(self, folder: Path, spec: Spec, target: str) -> LabelledWriter: ...


class InputKind(ABC, Generic[Spec]):
    """Makes members' tensors of items. `Spec` is the record in `specs.py` with this kind's tag."""

    tag: str
    noun: str
    dtype: Literal["uint8", "float32"]
    timed = False  # an item lasts, and is prepared as windows
    # How members are chosen unless the pool or the user says otherwise.
    usual_method = "soft-margin"
    usual_k: int | Literal["auto"] = 3

    packer: Packer[Spec] = Packer()
    requests: RequestReader[Spec]
    samples: SampleCodec[Spec]
    display: Display[Spec]
    data: DataReader[Spec]

    @abstractmethod
    def open(self, item: Item, specs: Sequence[Spec], max_pixels: int) -> Opened:
        """Refuse what can be refused cheaply. Its `prepare` gives one tensor for each spec."""

    @abstractmethod
    def batch(self, inputs: Inputs, spec: Spec) -> Array:
        """Stored samples as one batch for a member. Of one that lasts, its first window."""

    def outputs_on(self, inputs: Inputs, spec: Any, run: Run, join: Join) -> Iterator[Outputs]:
        """A member's outputs on stored samples, in blocks that have a row for each sample."""
        size = math.prod(spec.shape)
        block = max(1, min(_LARGEST_BLOCK, _BLOCK_BYTES // size))
        chunk = max(1, _CHUNK_BYTES // size)
        for start in range(0, len(inputs), block):
            yield run(self.batch(inputs[start : start + block], spec), chunk)

    @abstractmethod
    def blank(self, count: int, spec: Spec) -> Array:
        """A batch to try a member on, where there are no samples."""

    def window_seconds(self, spec: Spec) -> float:
        """How much of an item that lasts a member takes at once; 0 if items do not last."""
        return 0.0

    def camera_refusal(self, cropped: bool) -> str | None:
        """Why a camera, or a `cropped` part of its picture, cannot give these items."""
        return f"takes {self.noun}s, which no camera gives"

    @abstractmethod
    def describe(self, spec: Spec) -> str: ...
