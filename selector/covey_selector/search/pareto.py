"""Pareto pruning (Hu and others, arXiv 1902.09238): minimise a subset's size and loss at once."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from itertools import combinations

import numpy as np

from covey_selector.search.choice import Point, Selection

Subset = tuple[int, ...]
Loss = Callable[[Subset], float]

_EXHAUSTIVE_UP_TO = 8
_MOST_ROUNDS = 1500


class Search:
    """The best subset found of each size. Those that no smaller one matches are the front."""

    def __init__(self, members: int, loss: Loss, seed: int) -> None:
        self._all = range(members)
        self._loss = cache(loss)
        self._best: dict[int, Point] = {}
        if members <= _EXHAUSTIVE_UP_TO:
            for size in range(1, members + 1):
                for subset in combinations(self._all, size):
                    self._offer(subset)
        else:
            self._evolve(np.random.default_rng(seed))

    def front(self) -> list[Point]:
        """By rising size and falling loss, so the last has the lowest loss."""
        front: list[Point] = []
        for _, point in sorted(self._best.items()):
            if not front or point.loss < front[-1].loss:
                front.append(point)
        return front

    def best(self, k: int) -> Subset:
        return self._best[k].members

    def order(self, k: int) -> list[int]:
        """Every member: first the best subset of size k, then the rest as they help most."""
        return self._extend(self._extend([], self.best(k)), self._all)

    def _evolve(self, generator: np.random.Generator) -> None:
        # Starting from the greedy order gives every size an entry, and the search a floor.
        members = len(self._all)
        greedy = self._extend([], self._all)
        for size in range(1, members + 1):
            self._offer(tuple(sorted(greedy[:size])))
        for _ in range(min(_MOST_ROUNDS, math.ceil(members**2 * math.log(members)))):
            front = self.front()
            parent = front[generator.integers(len(front))].members
            flips = np.flatnonzero(generator.random(members) < 1 / members).tolist()
            child = tuple(sorted(set(parent) ^ set(flips)))
            if self._offer(child) and any(point.members == child for point in self.front()):
                for member in self._all:
                    self._offer(tuple(sorted(set(child) ^ {member})))

    def _offer(self, subset: Subset) -> bool:
        held = self._best.get(len(subset))
        if not subset or (held and self._loss(subset) >= held.loss):
            return False
        self._best[len(subset)] = Point(subset, self._loss(subset))
        return True

    def _extend(self, order: list[int], candidates: Iterable[int]) -> list[int]:
        left = sorted(set(candidates) - set(order))
        while left:
            order.append(min(left, key=lambda u: self._loss(tuple(sorted([*order, u])))))
            left.remove(order[-1])
        return order


def prune(members: int, loss: Loss, k: int | None, seed: int, tolerance: float | None) -> Selection:
    """Without k: the smallest subset within `tolerance`, if any, of the lowest loss."""
    search = Search(members, loss, seed)
    front = search.front()
    k = k or next(len(p.members) for p in front if p.loss <= front[-1].loss + (tolerance or 0))
    return Selection("pareto", tuple(search.order(k)), k, tuple(front))
