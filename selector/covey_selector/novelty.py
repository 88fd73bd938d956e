"""How unlike the known samples an input is, from the distance between their features."""

from dataclasses import dataclass

import numpy as np

from covey_selector.arrays import Array
from covey_selector.conformal import quantile

_MOST_KNOWN = 4000
_MOST_MEASURED = 1000
_WIDEST_WHITENED, _FEWEST_WHITENED = 256, 400  # features, and groups of samples
_VARIANCE_FLOOR = 1e-3  # of the mean variance
_LEAST_SPREAD = 1e-3  # features are stored in half precision, so less than this is rounding


@dataclass(frozen=True)
class Scale:
    """Puts a value in standard deviations above the mean of familiar inputs' values."""

    mean: float
    spread: float

    @classmethod
    def of(cls, familiar: Array) -> "Scale":
        return cls(float(familiar.mean()), max(float(familiar.std()), _LEAST_SPREAD))

    def __call__(self, values: Array | float) -> Array:
        scaled: Array = np.subtract(values, self.mean) / self.spread
        return scaled


class Cosine:
    """Distances to known features, by their angles.

    They tell inputs from elsewhere, and the vote's doubt helps with a class never taught.
    """

    entropy_weight = 0.5

    def __init__(self, known: Array) -> None:
        self._known = np.ascontiguousarray(unit(known).T)

    def nearest(self, features: Array, hidden: Array | None = None) -> Array:
        """For N×D features. `hidden` marks, N×K, the known ones that each must not see."""
        alike = features @ self._known
        if hidden is not None:
            alike[hidden] = -np.inf
        lengths = np.maximum(np.sqrt(np.einsum("nd,nd->n", features, features)), 1e-20)
        distances: Array = 1 - np.maximum.reduce(alike, 1) / lengths
        return distances


class Whitened:
    """Mahalanobis distances to known features, under the covariance of a sample.

    A small network trained from scratch spends a few directions on its classes. What is strange
    about an input shows in the faint others, which an angle hardly sees. Such a network is often
    sure of what it has never seen, so its doubt would only blur the distance.
    """

    entropy_weight = 0.0

    def __init__(self, known: Array, sample: Array) -> None:
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))
        floor = max(_VARIANCE_FLOOR * variances.mean(), 1e-12)
        self._centre = sample.mean(axis=0)
        self._whiten = (axes / np.sqrt(variances + floor)).astype(np.float32)
        points = (known - self._centre) @ self._whiten
        self._known, self._squares = np.ascontiguousarray(-2 * points.T), (points**2).sum(axis=1)

    def nearest(self, features: Array, hidden: Array | None = None) -> Array:
        points = (features - self._centre) @ self._whiten
        squares = points @ self._known
        squares += self._squares
        if hidden is not None:
            squares[hidden] = np.inf
        least = np.minimum.reduce(squares, 1) + np.einsum("nd,nd->n", points, points)
        distances: Array = np.sqrt(np.maximum(least, 0))
        return distances


@dataclass(frozen=True)
class Memory:
    """One member's known features, and how far familiar inputs lie from them.

    `familiar` holds the scaled distances of known samples, each measured without itself and its
    near duplicates, as a new input would be. `spacing` is their mean cosine distance, unscaled.
    """

    known: Cosine | Whitened
    scale: Scale
    familiar: Array
    spacing: float

    def distance(self, features: Array) -> Array:
        """For N×D features: the distance to the nearest known ones, scaled."""
        return self.scale(self.known.nearest(features))


def remember(features: Array, groups: Array, others: Array) -> tuple[Memory, Array] | None:
    """From samples' features and groups of near duplicates, and further known features.

    Also gives the rows that `familiar` is of. None if the samples are all one group.
    """
    (count, width), generator = features.shape, np.random.default_rng(0)
    order = generator.permutation(count)
    kept = generator.permutation(count + len(others))[:_MOST_KNOWN]
    values = np.concatenate([features, others])[kept]
    # Rows that gave the covariance would seem too near, so half of the groups do only that.
    fitting = np.isin(groups, np.unique(groups)[::2])
    angles = Cosine(values)
    known: Cosine | Whitened = angles
    if width <= _WIDEST_WHITENED and len(np.unique(groups)) >= max(4 * width, _FEWEST_WHITENED):
        known, order = Whitened(values, features[fitting]), order[~fitting[order]]
    measured = np.sort(order[:_MOST_MEASURED])
    alike = groups[measured, None] == np.concatenate([groups, np.full(len(others), -1)])[kept]
    if alike.all(axis=1).any():
        return None
    distances = known.nearest(features[measured], alike)
    scale = Scale.of(distances)
    spacings = distances if known is angles else angles.nearest(features[measured], alike)
    return Memory(known, scale, scale(distances), Scale.of(spacings).mean), measured


def alarm_threshold(familiar: Array, false_alarms: float) -> float:
    """The value that `false_alarms` of new familiar inputs exceed, going by these.

    If they are too few to tell, it is the highest among them.
    """
    threshold = quantile(np.sort(familiar), 1 - false_alarms)
    return float(familiar.max()) if threshold is None else threshold


def unit(features: Array) -> Array:
    values: Array = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-20)
    return values
