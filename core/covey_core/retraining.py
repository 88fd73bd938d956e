"""What a coordinator and its retraining worker send each other, as MessagePack."""

from msgspec import Struct


class HistoryLabel(Struct, frozen=True):
    """A labelled input, as a caller would send it. A `fair` one is of the random share."""

    data: bytes
    label: str
    fair: bool


class RetrainingOrder(Struct, frozen=True):
    """The pool in force, whose files lie in `folder`, and every label of its history."""

    folder: str
    manifest: bytes
    labels: list[HistoryLabel]


class Retrained(Struct, frozen=True):
    """The next version's manifest, whose new files lie beside the old, and notes for the user."""

    manifest: bytes
    notes: list[str]
