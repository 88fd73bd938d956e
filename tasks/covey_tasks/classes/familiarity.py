"""Telling an unfamiliar input: by the voters' distances, or else by the vote's entropy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import fmean
from weakref import WeakKeyDictionary

import numpy as np

from covey_core.arrays import FEATURES, OWN_DISTANCE, Array, Outputs
from covey_core.pool import Pool
from covey_core.pool.manifest import Extra, Member
from covey_selector.classes.uncertainty import entropy
from covey_selector.novelty import Cosine, Scale, alarm_threshold, remember
from covey_tasks.voting import Vote

DISTANCE = "distance"
# A fixed camera's first labels are all but copies of each other, so any later frame would seem far.
# On the default backbones, this is two thirds of the cosine distance between photos of one class.
_SAME_SCENE = 0.12


@dataclass(frozen=True)
class Remembered:
    distance: Callable[[Outputs], Array]  # scaled, for a batch
    familiar: Array  # the same, for these samples:
    rows: Array
    entropy_weight: float
    spacing: float  # the usual cosine distance from a sample's features to the nearest other's
    near: float = -np.inf  # a scaled distance within which no input is unfamiliar


_remembered: "WeakKeyDictionary[Pool, dict[int, Remembered | None]]" = WeakKeyDictionary()


def remembered(pool: Pool, member: int) -> Remembered | None:
    """Read once for each pool that is in use."""
    known = _remembered.setdefault(pool, {})
    if member not in known:
        known[member] = _read(pool, pool.members[member])
    return known[member]


def _read(pool: Pool, member: Member) -> Remembered | None:
    features = pool.features(member)
    found = features and remember(features.values, features.groups, features.others)
    if not (features and found):
        return None
    memory, rows = found[0], features.rows[found[1]]
    if Extra(OWN_DISTANCE, (1,)) in member.extras:
        own = pool.scores(member)[OWN_DISTANCE][rows, 0]
        scale = Scale.of(own)
        return Remembered(
            lambda outputs: scale(outputs[OWN_DISTANCE][:, 0]),
            scale(own),
            rows,
            Cosine.entropy_weight,
            memory.spacing,
        )
    return Remembered(
        lambda outputs: memory.distance(outputs[FEATURES]),
        memory.familiar,
        rows,
        memory.known.entropy_weight,
        memory.spacing,
        float(memory.scale(_SAME_SCENE)) if pool.began_untaught else -np.inf,
    )


def distance_reader(pool: Pool, member: int) -> Callable[[Outputs], Outputs] | None:
    found = remembered(pool, member)
    if found is None:
        return None
    return lambda outputs: {**outputs, DISTANCE: found.distance(outputs)}


class Familiarity:
    """Novelty is the voters' mean scaled distance, plus a share of the vote's scaled entropy.

    Each set of voters gets its own scale and threshold, so the rate of false alarms holds
    whoever answers.
    """

    def __init__(
        self, pool: Pool, members: Sequence[int], entropies: Array, false_alarms: float
    ) -> None:
        self._false_alarms = false_alarms
        self._entropy_alarm = alarm_threshold(entropies, false_alarms)
        self._alarms: dict[tuple[int, ...], tuple[Scale, float, float, float]] = {}
        known = {member: found for member in members if (found := remembered(pool, member))}
        if known:
            rows = reduce(np.intersect1d, (each.rows for each in known.values()))
            rows = rows[pool.fair[rows]] if pool.fair[rows].any() else rows
            self._distances = {m: k.familiar[np.isin(k.rows, rows)] for m, k in known.items()}
            self._weights = {m: k.entropy_weight for m, k in known.items()}
            self._near = {m: k.near for m, k in known.items()}
            self._outputs = {member: pool.outputs_on(member, rows) for member in members}
            self._alarm(tuple(members))

    def judge(self, votes: Sequence[Vote], doubt: float) -> tuple[bool, float | None]:
        """Whether the input is unfamiliar, and its novelty if any voter gives features."""
        distances = [vote.outputs[DISTANCE] for vote in votes if DISTANCE in vote.outputs]
        if not distances:
            return doubt > self._entropy_alarm, None
        scale, weight, alarm, same_scene = self._alarm(tuple(vote.member for vote in votes))
        novelty = sum(map(float, distances)) / len(distances)
        near = novelty < same_scene
        novelty += weight * (doubt - scale.mean) / scale.spread
        return novelty > alarm and not near, novelty

    def _alarm(self, voters: tuple[int, ...]) -> tuple[Scale, float, float, float]:
        if voters not in self._alarms:
            doubts = entropy(np.mean([self._outputs[member] for member in voters], axis=0))
            seeing = [member for member in voters if member in self._distances]
            scale, weight = Scale.of(doubts), fmean(self._weights[member] for member in seeing)
            distances = np.mean([self._distances[member] for member in seeing], axis=0)
            familiar = distances + weight * scale(doubts)
            alarm = alarm_threshold(familiar, self._false_alarms)
            same_scene = fmean(self._near[member] for member in seeing)
            self._alarms[voters] = scale, weight, alarm, same_scene
        return self._alarms[voters]
