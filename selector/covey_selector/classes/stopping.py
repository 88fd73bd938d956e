"""When to stop asking members: an exact early exit, and a cascade fitted on validation scores."""

import math
from collections.abc import Sequence

import numpy as np

from covey_selector.arrays import Array

# A member's probabilities may sum to slightly more than 1.
_MOST_FROM_ONE = 1.001
_THRESHOLDS = np.concatenate([np.linspace(0, 0.9, 46), 1 - np.geomspace(0.09, 1e-4, 20), [1.0]])
_ALIKE = 1.3
_DECAYS = (0.0, 0.5, 1.0, 1.5)


def lead(values: Array) -> Array:
    """The top value less the second, over the last axis."""
    top = np.partition(values, -2, axis=-1)
    difference: Array = top[..., -1] - top[..., -2]
    return difference


def is_decided(total: Array, outstanding: int) -> bool:
    """Whether no `outstanding` further members can change the label of these summed votes."""
    return bool(lead(total) > outstanding * _MOST_FROM_ONE)


def cascade_orders(costs: Sequence[float]) -> list[list[int]]:
    """The orders in which to ask, in turn. The cheapest members take turns to go first, so that
    their devices share the load, and the dearer ones follow by cost."""
    by_cost = sorted(range(len(costs)), key=costs.__getitem__)
    cheap = sorted(m for m in by_cost if costs[m] <= _ALIKE * costs[by_cost[0]])
    return [cheap[i:] + cheap[:i] + by_cost[len(cheap) :] for i in range(len(cheap))]


def fit_cascade(
    probabilities: Array, order: Sequence[int], disagreement: float
) -> tuple[float, ...]:
    """For each stage but the last, the lead of the mean vote above which to stop.

    They give the fewest member runs while differing from the full vote on at most `disagreement`
    of new samples. To hold on new samples, the search has only two free values (a threshold and
    its decay by stage), and must keep one standard deviation under the allowed count.
    """
    stages = np.arange(1, len(order))
    certain = np.minimum(1.0, (len(order) - stages) * _MOST_FROM_ONE / stages)
    # The samples cannot vouch for a share that is less than one of them.
    if not len(stages) or disagreement * probabilities.shape[1] < 1:
        return tuple(certain.tolist())
    total = np.zeros(probabilities.shape[1:], np.float64)
    leads, labels = [], []
    for asked, member in enumerate(order, 1):
        total += probabilities[member]
        leads.append(lead(total) / asked)
        labels.append(total.argmax(axis=1))
    differs = np.array(labels) != labels[-1]
    margins = np.array(leads[:-1])
    samples = np.arange(differs.shape[1])
    allowed = disagreement * len(samples) - math.sqrt(disagreement * len(samples))

    best, least_runs = certain, math.inf
    stops = np.ones(differs.shape, dtype=bool)
    for decay in _DECAYS:
        for first in _THRESHOLDS[::-1]:
            thresholds = np.minimum(first / stages**decay, certain)
            stops[:-1] = margins > thresholds[:, None]
            stage = stops.argmax(axis=0)
            if differs[stage, samples].sum() > allowed:
                break
            if stage.mean() < least_runs:
                best, least_runs = thresholds, stage.mean()
    return tuple(best.tolist())
