"""What the planners are given, and what they give. Members are hashes and devices are ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol


class Chooser(Protocol):
    k: int
    standbys: int
    costs: dict[str, float]  # every member's time for one input, on a reference machine
    reach: dict[str, float]  # the share of inputs that reach each of a cascade's; else empty

    def rank(self, candidates: frozenset[str], /) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class Candidate:
    """A device that is connected and not set aside."""

    id: str
    ready: frozenset[str] = frozenset()
    cached: frozenset[str] = frozenset()
    target: str | None = None  # the member that it was given last
    role: str | None = None  # the member that it votes for now
    failed: frozenset[str] = frozenset()  # members not to try on it for the present
    too_slow: frozenset[str] = frozenset()  # members that would break the latency budget on it
    slowness: float = 1.0  # its time for an input, over the reference machine's
    draining: bool = False
    new_heads: frozenset[str] = frozenset()  # members on the backbone of its outgoing member
    has_head: bool = False  # whether `target` is a head on a backbone
    slots: int = 1

    def can_take(self, member: str) -> bool:
        return member not in self.failed and member not in self.too_slow


@dataclass(frozen=True)
class CurrentEnsemble:
    members: tuple[str, ...]
    k: int


@dataclass(frozen=True)
class Plan:
    targets: dict[str, str]
    holds: dict[str, frozenset[str]]
    routes: dict[str, tuple[str, ...]]  # the voting members in order, each with its devices
    carried: bool  # whether these are (what is left of) the current ensemble, not a new choice
    wanted: tuple[str, ...]
    unplaced: tuple[str, ...]  # wanted members that failed on every device free to take them
    settled: bool  # whether the ensemble is the wanted one, as far as there are devices for it
    no_room: frozenset[str] = frozenset()  # the unplaced members that lack only memory
    further: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # in further slots

    @property
    def placed(self) -> set[str]:
        return {*self.targets.values()}.union(*self.further.values())


@dataclass(frozen=True)
class Placement:
    targets: dict[str, str]
    unplaced: tuple[str, ...]
    no_room: frozenset[str] = frozenset()


def load_of(chooser: Chooser, member: str) -> float:
    """The time that a voting member takes for the average input."""
    return chooser.costs[member] * chooser.reach.get(member, 1.0)
