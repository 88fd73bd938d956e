"""Labelled data as a reader finds it, before a task has said what its labels mean."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.names import printable

Inputs: TypeAlias = Array | Sequence[bytes]
"""Pixels (uint8, N×H×W or N×H×W×3), table rows (float32, N×columns) or encoded files."""


class Labels(Protocol):
    """The ways to read a data set's labels. Each names the first label that does not fit."""

    def among(self, names: Sequence[str]) -> Array:
        """The index of each label among these names."""

    def numbers(self) -> Array: ...


class Medium(NamedTuple):
    """What a folder's files are. `check` raises a `CoveyError` for one that cannot be used.

    `answer_seconds` is how long a caller waits for one's answer, if longer than is usual.
    """

    noun: str
    example: str
    seems_one: Callable[[Path], bool]
    check: Callable[[bytes], object]
    answer_seconds: float | None = None


@dataclass(frozen=True)
class Skipped:
    path: Path
    class_name: str
    reason: str

    def __str__(self) -> str:
        return printable(f"Skipped {self.path}: {self.reason}", 1000)

    def as_value(self) -> dict[str, str]:
        return {"path": printable(str(self.path), 4096), "reason": self.reason}


@dataclass(frozen=True)
class Labelled:
    """`places` says where each input came from, and `notes` what the reader took the data to be."""

    inputs: Inputs
    labels: Labels
    places: Sequence[str]
    skipped: Sequence[Skipped] = ()
    notes: Sequence[str] = ()


class Sheet(NamedTuple):
    """A file of many inputs. Each row is one as a caller sends it, or what is wrong with it.

    `numbers` are the rows' numbers in the file, and `others` the columns that are no input.
    """

    rows: Sequence[Mapping[str, object] | BadInput]
    numbers: Sequence[int]
    others: Mapping[str, Sequence[str]]


class LabelledWriter(Protocol):
    """Writes inputs as data to train on. `folders` has the folder of each class that got one."""

    folders: dict[str, str]

    def add(self, name: str, data: bytes, media_type: str, label: str | None) -> None:
        """An input with no label is of none of the classes."""

    def finish(self, task: str) -> list[str]:
        """The arguments by which `covey train` reads it all; none if it has too few classes."""
