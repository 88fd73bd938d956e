"""How unlike the known samples an input is, from the distance between their features."""

from dataclasses import dataclass

import numpy as np

from covey_selector.arrays import Array
from covey_selector.conformal import quantile

_MOST_KNOWN = 4000
_MOST_MEASURED = 1000
_NEAREST = 1e-4  # features are stored in half precision, so less than this is rounding
_LEAST_SPREAD = 0.1


@dataclass(frozen=True)
class Memory:
    """One member's known features at unit length, D×K, and how far familiar inputs lie from them.

    `familiar` holds the novelty of known samples, each measured without itself and its near
    duplicates, as a new input would be.
    """

    known: Array
    middle: float
    spread: float
    familiar: Array

    def novelty(self, features: Array) -> Array:
        """For N×D features: the logarithm of the cosine distance to the nearest known ones, in
        deviations above that of a usual familiar input. So members' values can be averaged."""
        values: Array = (_log_distance(unit(features) @ self.known) - self.middle) / self.spread
        return values


def remember(features: Array, groups: Array, others: Array) -> tuple[Memory, Array] | None:
    """From samples' features and groups of near duplicates, and further known features.

    Also gives the rows that `familiar` is of, which are the same for every member. None if no
    sample has an unlike one to be measured against.
    """
    count, generator = len(features), np.random.default_rng(0)
    measured = np.sort(generator.permutation(count)[:_MOST_MEASURED])
    kept = generator.permutation(count + len(others))[:_MOST_KNOWN]
    known = np.ascontiguousarray(unit(np.concatenate([features, others])[kept]).T)
    owners = np.concatenate([groups, np.full(len(others), -1)])[kept]
    alike = groups[measured, None] == owners
    if alike.all(axis=1).any():
        return None
    distances = _log_distance(np.where(alike, -1, unit(features[measured]) @ known))
    low, middle, high = np.quantile(distances, [0.16, 0.5, 0.84]).tolist()
    spread = max((high - low) / 2, _LEAST_SPREAD)
    return Memory(known, middle, spread, (distances - middle) / spread), measured


def alarm_threshold(familiar: Array, false_alarms: float) -> float:
    """The value that `false_alarms` of new familiar inputs exceed, going by these.

    If they are too few to tell, it is the highest among them.
    """
    threshold = quantile(np.sort(familiar), 1 - false_alarms)
    return float(familiar.max()) if threshold is None else threshold


def unit(features: Array) -> Array:
    lengths = np.sqrt(np.einsum("nd,nd->n", features, features))
    values: Array = features / np.maximum(lengths, 1e-20)[:, None]
    return values


def _log_distance(similarities: Array) -> Array:
    values: Array = np.log(np.maximum(1 - similarities.max(axis=1), _NEAREST))
    return values
