"""Accuracy against cost, where members differ in the time that they take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from covey_selector.arrays import TINY, Array
from covey_selector.classes.ordering import greedy_order
from covey_selector.classes.voting import accuracy_curve, soft_vote
from covey_selector.search.choice import Selection, Size, check_choice

CHEAPEST = "cheapest"
WITHIN = 0.01
_MOST_VALUES = 1e8  # summed over all subsets; beyond it, the search is greedy
_MOST_CEILINGS = 8


@dataclass(frozen=True)
class Option:
    members: tuple[int, ...]
    cost: float
    accuracy: float


def cost_front(
    probabilities: Array, labels: Array, costs: Sequence[float], k: int | None = None
) -> list[Option]:
    """The ensembles, of k members or any, that no cheaper one matches; by rising cost."""
    options = [
        Option(members, sum(costs[m] for m in members), accuracy)
        for members, accuracy in _candidates(probabilities, labels, costs)
        if k in (None, len(members))
    ]
    front: list[Option] = []
    for option in sorted(options, key=lambda o: (round(o.cost, 6), -o.accuracy, o.members)):
        if not front or option.accuracy > front[-1].accuracy:
            front.append(option)
    return front


def cheapest_of(front: Sequence[Option], within: float = WITHIN) -> Option:
    return next(o for o in front if o.accuracy >= front[-1].accuracy - within - TINY)


def select_cheapest(
    probabilities: Array, labels: Array, costs: Sequence[float], k: Size, tolerance: float | None
) -> Selection:
    """The cheapest ensemble within `tolerance` (a point) of the most accurate one."""
    size = check_choice(len(probabilities), k, CHEAPEST, (CHEAPEST,))
    front = cost_front(probabilities, labels, costs, size)
    chosen = cheapest_of(front, WITHIN if tolerance is None else tolerance).members
    order = sorted(greedy_order(probabilities, labels, "log-margin"), key=lambda m: m not in chosen)
    return Selection(CHEAPEST, tuple(order), len(chosen))


def _candidates(
    probabilities: Array, labels: Array, costs: Sequence[float]
) -> Iterator[tuple[tuple[int, ...], float]]:
    count = len(probabilities)
    if count <= 12 and 2 ** (count - 1) * probabilities.size <= _MOST_VALUES:
        for size in range(1, count + 1):
            for members in combinations(range(count), size):
                vote = soft_vote(probabilities, members)
                yield members, float((vote.argmax(axis=1) == labels).mean())
        return
    for member in range(count):
        yield (member,), accuracy_curve(probabilities, labels, [member])[0]
    ceilings = np.quantile(costs, np.linspace(0, 1, _MOST_CEILINGS), method="higher")
    for ceiling in np.unique(ceilings):
        allowed = [member for member in range(count) if costs[member] <= ceiling]
        among = probabilities if len(allowed) == count else probabilities[allowed]
        order = [allowed[i] for i in greedy_order(among, labels, "log-margin")]
        for size, accuracy in enumerate(accuracy_curve(probabilities, labels, order), 1):
            yield tuple(sorted(order[:size])), accuracy
