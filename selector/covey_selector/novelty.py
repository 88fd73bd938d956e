"""How unlike the known samples an input is, from the distance between their features."""

from dataclasses import dataclass

import numpy as np

from covey_selector.arrays import Array
from covey_selector.conformal import quantile

ENTROPY_WEIGHT = 0.5
"""Distance alone tells inputs from elsewhere; the vote's doubt helps with a class never taught."""

_MOST_KNOWN = 4000
_MOST_MEASURED = 1000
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


@dataclass(frozen=True)
class Memory:
    """One member's known features at unit length, D×K, and how far familiar inputs lie from them.

    `familiar` holds the scaled distances of known samples, each measured without itself and its
    near duplicates, as a new input would be.
    """

    known: Array
    scale: Scale
    familiar: Array

    def distance(self, features: Array) -> Array:
        """For N×D features: the cosine distance to the nearest known ones, scaled."""
        lengths = np.maximum(np.sqrt(np.einsum("nd,nd->n", features, features)), 1e-20)
        return self.scale(1 - (features @ self.known).max(axis=1) / lengths)


def remember(features: Array, groups: Array, others: Array) -> tuple[Memory, Array] | None:
    """From samples' features and groups of near duplicates, and further known features.

    Also gives the rows that `familiar` is of. None if the samples are all one group.
    """
    count, generator = len(features), np.random.default_rng(0)
    measured = np.sort(generator.permutation(count)[:_MOST_MEASURED])
    kept = generator.permutation(count + len(others))[:_MOST_KNOWN]
    known = np.ascontiguousarray(unit(np.concatenate([features, others])[kept]).T)
    owners = np.concatenate([groups, np.full(len(others), -1)])[kept]
    alike = groups[measured, None] == owners
    if alike.all(axis=1).any():
        return None
    distances = 1 - np.where(alike, -1, unit(features[measured]) @ known).max(axis=1)
    scale = Scale.of(distances)
    return Memory(known, scale, scale(distances)), measured


def alarm_threshold(familiar: Array, false_alarms: float) -> float:
    """The value that `false_alarms` of new familiar inputs exceed, going by these.

    If they are too few to tell, it is the highest among them.
    """
    threshold = quantile(np.sort(familiar), 1 - false_alarms)
    return float(familiar.max()) if threshold is None else threshold


def unit(features: Array) -> Array:
    values: Array = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-20)
    return values
