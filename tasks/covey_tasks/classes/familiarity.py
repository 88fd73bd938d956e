"""Telling an unfamiliar input: by the voters' features, or else by the vote's entropy."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from covey_core.arrays import Array
from covey_core.pool import Pool
from covey_selector.novelty import Memory, alarm_threshold, remember
from covey_tasks.voting import Vote

NOVELTY = "novelty"


@dataclass(frozen=True)
class Remembered:
    memory: Memory
    rows: Array  # the samples that its familiar novelties are of


_remembered: "WeakKeyDictionary[Pool, dict[int, Remembered | None]]" = WeakKeyDictionary()


def remembered(pool: Pool, member: int) -> Remembered | None:
    """Read once for each pool that is in use."""
    known = _remembered.setdefault(pool, {})
    if member not in known:
        features = pool.features(pool.members[member])
        found = features and remember(features.values, features.groups, features.others)
        known[member] = (
            Remembered(found[0], features.rows[found[1]]) if features and found else None
        )
    return known[member]


class Familiarity:
    """Each set of voters gets its own threshold, so the rate of false alarms holds in any mode."""

    def __init__(
        self, pool: Pool, members: Sequence[int], entropies: Array, false_alarms: float
    ) -> None:
        self._known = {m: found for m in members if (found := remembered(pool, m))}
        self._false_alarms = false_alarms
        self._entropy_alarm = alarm_threshold(entropies, false_alarms)
        self._alarms: dict[tuple[int, ...], float] = {}

    def judge(self, votes: Sequence[Vote], entropy: float) -> tuple[bool, float | None]:
        """Whether the input is unfamiliar, and its novelty if any voter gives features."""
        found = {v.member: float(v.outputs[NOVELTY]) for v in votes if NOVELTY in v.outputs}
        if not found:
            return entropy > self._entropy_alarm, None
        voters, novelty = tuple(found), sum(found.values()) / len(found)
        if voters not in self._alarms:
            self._alarms[voters] = alarm_threshold(self._familiar(voters), self._false_alarms)
        return novelty > self._alarms[voters], novelty

    def _familiar(self, voters: Sequence[int]) -> Array:
        """The voters' mean novelty on each sample that they all have one for."""
        known = [self._known[member] for member in voters]
        rows = known[0].rows
        for other in known[1:]:
            rows = np.intersect1d(rows, other.rows)
        mean: Array = np.mean([k.memory.familiar[np.isin(k.rows, rows)] for k in known], axis=0)
        return mean
