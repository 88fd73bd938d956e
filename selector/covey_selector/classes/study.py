"""The protocol of He, Peng and He: select on one half, measure on the other, and repeat."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from covey_selector.arrays import Array
from covey_selector.classes.ordering import greedy_order
from covey_selector.classes.selection import METHODS, log_margin_loss
from covey_selector.classes.voting import accuracy_curve, soft_vote
from covey_selector.search.choice import random_order
from covey_selector.search.pareto import Search

LARGEST_K = 10


@dataclass(frozen=True)
class Difference:
    """A mean paired difference and its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Study:
    """Held-out accuracy in each repeat: repeats×sizes for a method, one value for a baseline."""

    sizes: tuple[int, ...]
    methods: dict[str, Array]
    best_single: Array
    whole_pool: Array
    selected_on: int
    measured_on: int

    def accuracy(self, method: str, k: int) -> Array:
        return self.methods[method][:, self.sizes.index(k)]

    def difference(self, first: Array, second: Array) -> Difference:
        """With Nadeau and Bengio's correction, since the repeats share their samples."""
        differences = first - second
        repeats, mean = len(differences), float(differences.mean())
        variance = differences.var(ddof=1) * (1 / repeats + self.measured_on / self.selected_on)
        reach = student_quantile(0.975, repeats - 1) * math.sqrt(variance)
        return Difference(mean, mean - reach, mean + reach)


def run_study(
    probabilities: Array,
    labels: Array,
    repeats: int = 50,
    seed: int = 0,
    methods: Sequence[str] = METHODS,
    progress: Callable[[int], object] | None = None,
) -> Study:
    """Every method at k = 2..10, or up to M, on the same splits. Needs M, N and repeats ≥ 2."""
    sizes = tuple(range(2, min(LARGEST_K, len(probabilities)) + 1))
    right = probabilities.argmax(axis=2) == labels
    whole_right = soft_vote(probabilities).argmax(axis=1) == labels
    results = {method: np.empty((repeats, len(sizes))) for method in methods}
    single, whole = np.empty(repeats), np.empty(repeats)
    generator = np.random.default_rng(seed)
    for repeat in range(repeats):
        seen, unseen = halves(labels, generator)
        method_seed = int(generator.integers(2**31))
        choosing = probabilities.take(seen, axis=1), labels[seen]
        judging = probabilities.take(unseen, axis=1), labels[unseen]
        for method in methods:
            results[method][repeat] = _held_out(method, choosing, judging, sizes, method_seed)
        single[repeat] = right[right[:, seen].sum(axis=1).argmax(), unseen].mean()
        whole[repeat] = whole_right[unseen].mean()
        if progress:
            progress(1)
    return Study(sizes, results, single, whole, (len(labels) + 1) // 2, len(labels) // 2)


def halves(labels: Array, generator: np.random.Generator) -> tuple[Array, Array]:
    """The rows of two random halves, with every class divided as evenly as it can be."""
    shuffled = generator.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return np.sort(by_class[::2]), np.sort(by_class[1::2])


def student_quantile(share: float, freedom: int) -> float:
    """With t = √freedom · tan θ, Student's density is a power of cos θ on a finite range."""
    edges = np.linspace(-math.pi / 2, math.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(float(np.interp(share * mass[-1], mass, edges[1:])))


def _held_out(
    method: str,
    choosing: tuple[Array, Array],
    judging: tuple[Array, Array],
    sizes: tuple[int, ...],
    seed: int,
) -> list[float]:
    probabilities, labels = judging
    if method == "pareto":
        search = Search(len(probabilities), log_margin_loss(*choosing), seed)
        votes = (soft_vote(probabilities, search.best(k)) for k in sizes)
        return [float((vote.argmax(axis=1) == labels).mean()) for vote in votes]
    if method == "random":
        order = random_order(len(probabilities), seed)[: sizes[-1]]
    else:
        order = greedy_order(*choosing, method, sizes[-1])
    return accuracy_curve(probabilities, labels, order)[1:]
