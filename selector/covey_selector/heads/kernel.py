"""A head: kernel ridge regression on a backbone's features, then a softmax or sigmoid.

Ridge regression has a closed form for what it would answer had a group of rows been left out.
So one fit gives both the head that ships, and a score for every row from a head that never saw it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from covey_selector.arrays import Array
from covey_selector.heads.groups import rows_by_group
from covey_selector.heads.links import ONE_CLASS, Link
from covey_selector.novelty import unit

_MOST_BYTES = 1_400_000
_MOST_LANDMARKS = 2000
_FEWEST_LANDMARKS = 64
RIDGES = (0.003, 0.03, 0.3)
# Ridge regression neglects a rare class. This power of its rarity mends that, at no cost overall.
_RARITY = 0.2
_JITTER = 1e-3  # keeps the weights small enough for float32
_MOST_SEARCH_ROWS = 1000
COARSE = 7  # where room is short, a landmark's values run from -7 to 7, so two fit in a byte

Setting = tuple[bool, float]
"""Whether features count equally, and the kernel's sharpness on their cosine distances."""

_SETTINGS: Sequence[Setting] = tuple(product((False, True), (0.5, 1.5)))


@dataclass(frozen=True)
class Head:
    """`landmarks` are training pictures' directions, rounded; `weights` has a row for each."""

    centre: Array
    scale: Array
    landmarks: Array
    sharpness: float
    weights: Array
    bias: float = 0.0
    link: Link = ONE_CLASS

    def directions(self, features: Array) -> Array:
        return unit((unit(features) - self.centre) * self.scale)

    def similarities(self, features: Array) -> Array:
        cosines = self.directions(features) @ unit(self.landmarks.astype(np.float32)).T
        values: Array = np.exp(self.sharpness * (cosines - 1))
        return values

    def probabilities(self, features: Array) -> Array:
        return self.link.probabilities(self.similarities(features) @ self.weights + self.bias)


@dataclass(frozen=True)
class Fitted:
    """`head` is fitted on every row. A row of `out_of_fold` is from a fit without its group."""

    head: Head
    out_of_fold: Array
    setting: Setting
    ridge: float
    gain: float


@dataclass(frozen=True)
class Problem:
    """What heads are to learn. Rows that share a group are left out together.

    `tuning` marks the rows whose out-of-fold scores choose the kernel, the ridge and the
    temperature: leave out of it those that will calibrate. `favour` is a factor on each class.
    """

    targets: Array
    strata: Array
    groups: Array
    tuning: Array
    favour: Array | float
    link: Link

    @classmethod
    def of_labels(
        cls,
        labels: Array,
        classes: int,
        groups: Array | None = None,
        tuning: Array | None = None,
        favour: Array | float = 1.0,
        link: Link = ONE_CLASS,
    ) -> "Problem":
        groups = np.arange(len(labels)) if groups is None else groups
        tuning = np.ones(len(labels), bool) if tuning is None else tuning
        return cls(link.targets(labels, classes), link.strata(labels), groups, tuning, favour, link)

    def of(self, rows: Array) -> "Problem":
        arrays = (self.targets, self.strata, self.groups, self.tuning)
        targets, strata, groups, tuning = (values[rows] for values in arrays)
        return Problem(targets, strata, groups, tuning, self.favour, self.link)

    @cached_property
    def lifts(self) -> tuple[Array, Array]:
        """A factor on each class's score: for the whole fit, and for each row without its group."""
        index = np.unique(self.groups, return_inverse=True)[1]
        in_group = np.zeros((index.max() + 1, self.targets.shape[1]))
        np.add.at(in_group, index, self.targets)
        counts = self.targets.sum(axis=0)
        usual = max(1, len(self.targets) / len(counts))
        power = _RARITY if self.link.rivals else 0
        whole = (usual / np.maximum(counts, 1)) ** power
        without = (usual / np.maximum(counts - in_group[index], 1)) ** power
        return self.favour * whole, self.favour * without


class Solution(NamedTuple):
    """One regression: the landmarks' weights, and each row's scores with its group left out."""

    kernel: Head
    setting: Setting
    ridge: float
    weights: Array
    scores: Array


def fit_all(features: Mapping[str, Array], problem: Problem) -> dict[str, Fitted]:
    """A head for each backbone's features (N×D).

    Where features are given a second time, that head sees a random half of their columns, so that
    it differs from the first.
    """
    fitted: dict[str, Fitted] = {}
    for name, values in features.items():
        repeat = sum(np.array_equal(values, features[earlier]) for earlier in fitted)
        order = np.random.default_rng(repeat).permutation(values.shape[1])
        columns = order < (max(2, len(order) // 2) if repeat else len(order))
        values, settings = np.asarray(values, np.float32), _SETTINGS
        if len(values) > _MOST_SEARCH_ROWS:
            order = np.random.default_rng(0).permutation(len(values))
            rows = order[np.argsort(~problem.tuning[order], kind="stable")[:_MOST_SEARCH_ROWS]]
            part = problem.of(rows)
            settings = [best_of(_solutions(values[rows], columns, part, settings), part).setting]
        fitted[name] = best_of(_solutions(values, columns, problem, settings), problem)
    return fitted


def _solutions(
    features: Array, columns: Array, problem: Problem, settings: Sequence[Setting]
) -> Iterator[Solution]:
    classes = problem.targets.shape[1]
    marks = features[landmark_rows(problem.strata, features.shape[1], classes)]
    for setting in settings:
        kernel = kernel_of(marks, columns, classes, *setting)
        regression = Regression(kernel, features)
        for ridge in RIDGES:
            weights, scores = regression.solve(ridge, problem.targets, problem.groups)
            yield Solution(kernel, setting, ridge, weights, scores)


def best_of(solutions: Iterable[Solution], problem: Problem) -> Fitted:
    """The one whose out-of-fold scores have the least log loss on the tuning rows."""
    link, (lift, lift_without) = problem.link, problem.lifts
    tuning = problem.tuning if problem.tuning.any() else ~problem.tuning
    judged = (
        (link.calibrate((each.scores * lift_without)[tuning], problem.targets[tuning]), each)
        for each in solutions
    )
    (_, gain, bias), best = min(judged, key=lambda pair: pair[0].loss)
    weights = (gain * best.weights * lift).astype(np.float32)
    head = replace(best.kernel, weights=weights, bias=bias, link=link)
    out_of_fold = link.probabilities(gain * best.scores * lift_without + bias)
    return Fitted(head, out_of_fold, best.setting, best.ridge, gain)


def landmark_rows(labels: Array, width: int, classes: int) -> Array:
    """Every row if the head has room, and else rows from each class in turn."""
    room = np.clip(_MOST_BYTES // (width // 2 + 4 * classes), _FEWEST_LANDMARKS, _MOST_LANDMARKS)
    rows = np.random.default_rng(0).permutation(len(labels))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    turn = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    return np.sort(rows[np.argsort(turn, kind="stable")[:room]])


def kernel_of(
    features: Array, columns: Array, classes: int, equalised: bool, sharpness: float
) -> Head:
    """A head without weights. Whether features should count equally depends on the pictures."""
    sample = unit(features)
    centre, spread = sample.mean(axis=0), sample.std(axis=0)
    # The floor keeps a feature that almost never fires from outweighing the others when it does.
    scale = 1 / (spread + 0.1 * spread.mean() + 1e-6) if equalised else np.ones_like(spread)
    scale *= columns
    directions = (sample - centre) * scale
    peaks = np.maximum(np.abs(directions).max(axis=1, keepdims=True), 1e-12)
    levels = 127 if directions.size + 4 * classes * len(directions) <= _MOST_BYTES else COARSE
    landmarks = np.rint(levels * directions / peaks).astype(np.int8)
    return Head(centre, scale, landmarks, sharpness, np.empty(0))


class Regression:
    """Ridge regression on these rows, decomposed once for any ridge and any targets."""

    def __init__(self, kernel: Head, features: Array) -> None:
        marks = unit(kernel.landmarks.astype(np.float64))
        among = np.exp(kernel.sharpness * (marks @ marks.T - 1)) + _JITTER * np.eye(len(marks))
        whitening = np.linalg.inv(np.linalg.cholesky(among)).T
        mapped = kernel.similarities(features) @ whitening
        spectrum, axes = np.linalg.eigh(mapped.T @ mapped)
        self._kernel = kernel
        self._spectrum = np.maximum(spectrum, 0)
        self._mapped = mapped @ axes
        self._whitening = whitening
        self._axes = axes

    def solve(self, ridge: float, targets: Array, groups: Array) -> tuple[Array, Array]:
        """The landmarks' weights, and each row's scores with its group left out."""
        mapped, inverse = self._mapped, 1 / (self._spectrum + ridge)
        solution = inverse[:, None] * (mapped.T @ targets)
        residuals = targets - mapped @ solution
        left_out = residuals / (1 - np.einsum("nd,nd,d->n", mapped, mapped, inverse))[:, None]
        for rows in rows_by_group(groups):
            if len(rows) > 1:
                own = (mapped[rows] * inverse) @ mapped[rows].T
                left_out[rows] = np.linalg.solve(np.eye(len(rows)) - own, residuals[rows])
        return self._whitening @ (self._axes @ solution), targets - left_out

    def influence(self, ridge: float, features: Array) -> Array:
        """For each of these inputs, how much every fitted row's target counts in its scores."""
        mapped = self._kernel.similarities(features) @ self._whitening @ self._axes
        return np.asarray((mapped / (self._spectrum + ridge)) @ self._mapped.T)
