"""What every method of selection is asked, and what it gives."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Size = int | Literal["auto"]


@dataclass(frozen=True)
class Point:
    members: tuple[int, ...]
    loss: float


@dataclass(frozen=True)
class Cascade:
    """Members in the order in which they are asked, and how that does on the samples.

    Each stage but the last answers if the vote's lead passes its threshold. With no thresholds,
    all are asked at once. `settles` is the share of inputs that each stage answers, and `cost` the
    members' mean time for an input.
    """

    members: tuple[int, ...]
    thresholds: tuple[float, ...]
    settles: tuple[float, ...]
    accuracy: float
    cost: float

    @property
    def reach(self) -> list[float]:
        """The share of inputs that each member is asked about."""
        return [sum(self.settles[stage:]) for stage in range(len(self.members))]


@dataclass(frozen=True)
class Selection:
    """`order` ranks every member, and its first `k` are the ensemble. `pareto` adds its front.

    `alone` says why the rest are not worth a device, which is better spent on a replica.
    """

    method: str
    order: tuple[int, ...]
    k: int
    front: tuple[Point, ...] = ()
    alone: str = ""
    cascade: Cascade | None = None

    @property
    def members(self) -> list[int]:
        """A cascade's are in the order in which they are asked."""
        return list(self.cascade.members if self.cascade else self.order[: self.k])


def check_choice(members: int, k: Size, method: str, methods: tuple[str, ...]) -> int | None:
    """Refuse an unknown method or a k out of range; return k, or None for `auto`."""
    if method not in methods:
        raise ValueError(f"There is no method {method!r} here. Use one of {', '.join(methods)}.")
    if k == "auto":
        return None
    if not 1 <= k <= members:
        raise ValueError(f"k is {k}, but there are {members} members. Use 1 to {members}, or auto.")
    return k


def random_order(members: int, seed: int) -> list[int]:
    return [int(member) for member in np.random.default_rng(seed).permutation(members)]
