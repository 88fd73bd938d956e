"""Choosing a cascade: its members, their order and their thresholds, for the least mean time.

Members are asked from the cheapest up. After each, the mean of the votes so far is the answer if
its top class leads the second by more than that stage's threshold.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from covey_selector.arrays import TINY, Array
from covey_selector.classes.ordering import greedy_order
from covey_selector.classes.stopping import lead
from covey_selector.classes.voting import member_accuracy
from covey_selector.search.choice import Cascade, Selection, Size, check_choice

CASCADE = "cascade"
CASCADE_TOLERANCE = 0.005
_THRESHOLDS = np.concatenate([1 - np.geomspace(1e-3, 0.1, 9), np.linspace(0.85, 0.05, 17)])
_SHORTLIST = 6  # members, all of whose subsets are tried
_WORTH_WAITING = 0.9  # of a plain vote's time; a cascade that saves less only delays its answers


def select_cascade(
    probabilities: Array, labels: Array, costs: Sequence[float], k: Size, tolerance: float | None
) -> Selection:
    """The quickest cascade, of k members or any, within `tolerance` of the most accurate one.

    A plain vote and a lone member count as cascades. The selection's order starts with the most
    accurate of the chosen members, since that is the one to serve on too few devices.
    """
    size = check_choice(len(probabilities), k, CASCADE, (CASCADE,))
    within = CASCADE_TOLERANCE if tolerance is None else tolerance
    alone = member_accuracy(probabilities, labels)
    by_vote = greedy_order(probabilities, labels, "log-margin")
    shortlist = _shortlist(by_vote, alone, costs, size or 0)
    asked = asking_order(shortlist, alone, costs)
    options = [
        option
        for count in ([size] if size else range(1, len(asked) + 1))
        for members in combinations(asked, count)
        for option in _options(probabilities, labels, costs, members)
    ]
    enough = max(option.accuracy for option in options) - within - TINY
    chosen = min(
        (option for option in options if option.accuracy >= enough),
        key=lambda option: (round(option.cost, 9), len(option.members), -option.accuracy),
    )
    strongest = min(chosen.members, key=lambda member: (-alone[member], costs[member]))
    order = dict.fromkeys([strongest, *chosen.members, *by_vote])
    return Selection(CASCADE, tuple(order), len(chosen.members), cascade=chosen)


def asking_order(members: Sequence[int], alone: Array, costs: Sequence[float]) -> list[int]:
    """By rising cost, and of equals the most accurate first."""
    return sorted(members, key=lambda member: (costs[member], -alone[member], member))


def cascade_vote(probabilities: Array, thresholds: Sequence[float]) -> tuple[Array, Array]:
    """For members' probabilities in asking order (M×N×C): the answers (N×C) and their stages."""
    means = _means(probabilities)
    stages = _stages(lead(means[:-1]), thresholds)
    return means[stages, np.arange(len(stages))], stages


def _shortlist(
    by_vote: Sequence[int], alone: Array, costs: Sequence[float], size: int
) -> list[int]:
    """The best member, those that no cheaper one matches, and then those that help a vote most."""
    front: list[int] = []
    for member in asking_order(by_vote, alone, costs):
        if not front or alone[member] > alone[front[-1]]:
            front.append(member)
    spread = np.unique(np.linspace(0, len(front) - 1, _SHORTLIST - 2).round().astype(int))
    listed = dict.fromkeys([*(front[place] for place in spread[::-1]), *by_vote])
    return list(listed)[: max(size, _SHORTLIST)]


def _options(
    probabilities: Array, labels: Array, costs: Sequence[float], members: tuple[int, ...]
) -> Iterator[Cascade]:
    """These members' plain vote, then their cascades from the most careful to the quickest.

    One threshold serves every stage, and none is credited with more accuracy than a more careful
    one has: a few hundred samples cannot vouch for a finer fit.
    """
    means = _means(probabilities[list(members)])
    right = means.argmax(axis=2) == labels
    spent = np.cumsum([costs[member] for member in members])
    everyone = (0.0,) * (len(members) - 1) + (1.0,)
    yield Cascade(members, (), everyone, float(right[-1].mean()), float(spent[-1]))
    if len(members) == 1:
        return
    leads, samples, accuracy = lead(means[:-1]), np.arange(len(labels)), math.inf
    for threshold in _THRESHOLDS.round(4).tolist():
        thresholds = (threshold,) * (len(members) - 1)
        stages = _stages(leads, thresholds)
        accuracy = min(accuracy, float(right[stages, samples].mean()))
        settles = np.bincount(stages, minlength=len(members)) / len(labels)
        if (cost := float(settles @ spent)) <= _WORTH_WAITING * spent[-1]:
            yield Cascade(members, thresholds, tuple(settles.tolist()), accuracy, cost)


def _means(probabilities: Array) -> Array:
    """The vote after each member."""
    counts = np.arange(1, len(probabilities) + 1, dtype=np.float32)
    means: Array = probabilities.cumsum(axis=0, dtype=np.float32) / counts[:, None, None]
    return means


def _stages(leads: Array, thresholds: Sequence[float]) -> Array:
    """The stage that settles each sample, from the leads at each stage but the last."""
    stops = np.ones((len(leads) + 1, leads.shape[1]), bool)
    stops[:-1] = leads > np.reshape(thresholds, (-1, 1)) if thresholds else False
    stages: Array = stops.argmax(axis=0)
    return stages
