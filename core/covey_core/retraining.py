"""What a coordinator and its retraining worker send each other, as MessagePack."""

from collections.abc import Mapping

from msgspec import Struct, field

from covey_core.inputs.specs import InputSpec
from covey_core.text import some

MOST_UNLABELLED = 1000  # in one order
UNLABELLED_BYTES = 100 << 20  # of those together
FEWEST_LABELS = 2  # of each class, before an untaught pool is taught


class HistoryLabel(Struct, frozen=True):
    """A labelled input, as a caller would send it. A `fair` one is of the random share."""

    data: bytes
    label: str
    fair: bool
    name: str = ""  # its id


class RetrainingOrder(Struct, frozen=True, tag=True):
    """The pool in force, whose files lie in `folder`, and every label of its history."""

    folder: str
    manifest: bytes
    labels: list[HistoryLabel]
    unlabelled: list[bytes] = field(default_factory=list)  # for the tutor, the newest first


class Retrained(Struct, frozen=True):
    """The next version's manifest, whose new files lie beside the old, and notes for the user."""

    manifest: bytes
    notes: list[str]
    advice: str = ""  # on whether more labels would help


class DescribingOrder(Struct, frozen=True, tag=True):
    """Inputs of an untaught pool, whose features are wanted. `folder` is for temporary files."""

    folder: str
    spec: InputSpec
    inputs: list[bytes]


class Described(Struct, frozen=True):
    """Each input's features on this backbone, as a unit vector of float16; empty if it is bad."""

    backbone: str
    features: list[bytes]


def can_be_taught(counts: Mapping[str, int]) -> bool:
    """Whether an untaught pool can be made to learn now. By itself, it waits for every class."""
    return sum(count >= FEWEST_LABELS for count in counts.values()) >= 2


def lack_of_labels(counts: Mapping[str, int]) -> str:
    """Which classes have too few labels to be learnt; nothing if none has."""
    lacking = [name for name, count in counts.items() if count < FEWEST_LABELS]
    if not lacking:
        return ""
    return f"Label more examples of {some(lacking)}: each class needs {FEWEST_LABELS} at least."
