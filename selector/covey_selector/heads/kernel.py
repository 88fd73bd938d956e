"""A head: kernel ridge regression on a backbone's features, then a softmax or sigmoid.

Ridge regression has a closed form for what it would answer had a group of rows been left out.
So one fit gives both the head that ships, and a score for every row from a head that never saw it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from covey_selector.arrays import Array
from covey_selector.heads.links import ONE_CLASS, Link
from covey_selector.novelty import unit

_MOST_BYTES = 1_400_000
_MOST_LANDMARKS = 2000
_FEWEST_LANDMARKS = 64
_RIDGES = (0.003, 0.03, 0.3)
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
    loss: float
    setting: Setting


def fit_heads(
    features: Mapping[str, Array],
    labels: Array,
    classes: int,
    groups: Array | None = None,
    tuning: Array | None = None,
    favour: Array | float = 1.0,
    link: Link = ONE_CLASS,
) -> dict[str, Fitted]:
    """A head for each backbone's features (N×D). Rows that share a group are left out together.

    `tuning` marks the rows whose out-of-fold scores choose the kernel, the ridge and the
    temperature. Leave out of it those that will calibrate. Where features are given a second
    time, that head sees a random half of their columns, so that it differs from the first.
    `favour` is a further factor on each class's score.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    tuning = np.ones(len(labels), bool) if tuning is None or not tuning.any() else tuning
    problem = _Problem(link.targets(labels, classes), link.strata(labels), groups, tuning)
    fitted: dict[str, Fitted] = {}
    for name, values in features.items():
        repeat = sum(np.array_equal(values, features[earlier]) for earlier in fitted)
        order = np.random.default_rng(repeat).permutation(values.shape[1])
        columns = order < (max(2, len(order) // 2) if repeat else len(order))
        values, settings = np.asarray(values, np.float32), _SETTINGS
        if len(labels) > _MOST_SEARCH_ROWS:
            rows = np.random.default_rng(0).permutation(np.flatnonzero(tuning))[:_MOST_SEARCH_ROWS]
            trial = _best(values[rows], columns, problem.of(rows), settings, favour, link)
            settings = [trial.setting]
        fitted[name] = _best(values, columns, problem, settings, favour, link)
    return fitted


@dataclass(frozen=True)
class _Problem:
    targets: Array
    strata: Array
    groups: Array
    tuning: Array

    def of(self, rows: Array) -> "_Problem":
        return _Problem(*(values[rows] for values in vars(self).values()))


def _best(
    features: Array,
    columns: Array,
    problem: _Problem,
    settings: Sequence[Setting],
    favour: Array | float,
    link: Link,
) -> Fitted:
    """The fit whose out-of-fold scores have the least log loss on the tuning rows."""
    targets, tuning, classes = problem.targets, problem.tuning, problem.targets.shape[1]
    marks = features[landmark_rows(problem.strata, features.shape[1], classes)]
    lift, lift_without = _lifts(targets, problem.groups, _RARITY if link.rivals else 0)
    best = None
    for setting in settings:
        kernel = kernel_of(marks, columns, classes, *setting)
        for weights, scores in ridges(kernel, features, targets, problem.groups):
            scores = scores * lift_without * favour
            loss, gain, bias = link.calibrate(scores[tuning], targets[tuning])
            if best is None or loss < best.loss:
                weights = (gain * weights * lift * favour).astype(np.float32)
                head = replace(kernel, weights=weights, bias=bias, link=link)
                best = Fitted(head, link.probabilities(gain * scores + bias), loss, setting)
    assert best is not None
    return best


def _lifts(targets: Array, groups: Array, power: float) -> tuple[Array, Array]:
    """A factor on each class's score: for the whole fit, and for each row without its group."""
    index = np.unique(groups, return_inverse=True)[1]
    in_group = np.zeros((index.max() + 1, targets.shape[1]))
    np.add.at(in_group, index, targets)
    counts, usual = targets.sum(axis=0), max(1, len(targets) / targets.shape[1])
    whole, without = (usual / np.maximum(n, 1) for n in (counts, counts - in_group[index]))
    return whole**power, without**power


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


def ridges(
    kernel: Head, features: Array, targets: Array, groups: Array
) -> Iterator[tuple[Array, Array]]:
    """For each ridge, the landmarks' weights, and each row's scores with its group left out."""
    marks = unit(kernel.landmarks.astype(np.float64))
    among = np.exp(kernel.sharpness * (marks @ marks.T - 1)) + _JITTER * np.eye(len(marks))
    whitening = np.linalg.inv(np.linalg.cholesky(among)).T
    mapped = kernel.similarities(features) @ whitening
    spectrum, axes = np.linalg.eigh(mapped.T @ mapped)
    mapped = mapped @ axes
    order = np.argsort(groups, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    for ridge in _RIDGES:
        inverse = 1 / (np.maximum(spectrum, 0) + ridge)
        solution = inverse[:, None] * (mapped.T @ targets)
        residuals = targets - mapped @ solution
        left_out = residuals / (1 - np.einsum("nd,nd,d->n", mapped, mapped, inverse))[:, None]
        for rows in (part for part in parts if len(part) > 1):
            own = (mapped[rows] * inverse) @ mapped[rows].T
            left_out[rows] = np.linalg.solve(np.eye(len(rows)) - own, residuals[rows])
        yield whitening @ (axes @ solution), targets - left_out
