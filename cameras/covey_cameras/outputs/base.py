"""What a coordinator's outputs are told: how its sensors stand, and each event."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import UNSET, Struct, UnsetType


class Event(Struct, frozen=True):
    """`id` is that of its frame in the history of `pool`, if that was kept.

    Its `type` is `state`, or for an object `arrived` or `left`; `state` is then its name or label.
    """

    sensor: str
    time: float  # Unix time
    type: str
    state: str
    confidence: float | None
    pool: str
    id: str | None
    object: int | UnsetType = UNSET
    label: str | UnsetType = UNSET
    name: str | UnsetType | None = UNSET
    box: list[int] | UnsetType = UNSET
    frigate_id: str | UnsetType = UNSET


class Visitors(Struct, frozen=True):
    count: int
    total: int
    last_name: str | None
    are_named: bool


class Standing(Struct, frozen=True):
    """A sensor. With `one_at_a_time` its state is one of `classes`; else it lists some of them."""

    name: str
    state: str | None
    since: float | None
    classes: Sequence[str]
    one_at_a_time: bool
    on: str | None  # the class that a binary sensor stands for
    is_on: bool
    visitors: Visitors | None = None  # if it follows objects


class Output(Protocol):
    """No call but `close` waits."""

    @property
    def shown(self) -> str:
        """Its address, without any secret."""

    @property
    def problem(self) -> str | None: ...

    @property
    def is_settled(self) -> bool:
        """Whether all is known that connecting can tell."""

    def show(self, sensors: Sequence[Standing]) -> None: ...

    def send(self, event: Event) -> None: ...

    def close(self) -> None: ...
