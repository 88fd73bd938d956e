"""What a coordinator's outputs are told: how its sensors stand, and each event."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct


class Event(Struct, frozen=True):
    """`id` is that of its frame in the history of `pool`, if that was kept."""

    sensor: str
    time: float  # Unix time
    type: str
    state: str
    confidence: float | None
    pool: str
    id: str | None


class Standing(Struct, frozen=True):
    """A sensor. With `one_at_a_time` its state is one of `classes`; else it lists some of them."""

    name: str
    state: str | None
    since: float | None
    classes: Sequence[str]
    one_at_a_time: bool
    on: str | None  # the class that a binary sensor stands for
    is_on: bool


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
