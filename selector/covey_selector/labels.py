"""Several labels at once: measures, a threshold for each class, and the choice of members.

`scores` is N×C and `truth` is N×C of booleans; members' `probabilities` are M×N×C.
"""

import numpy as np

from covey_selector.arrays import TINY, Array
from covey_selector.search.choice import Selection, Size, check_choice, random_order
from covey_selector.search.pareto import Subset, prune

METHODS = ("brier", "pareto", "random")
USUAL_THRESHOLD = 0.5
_TOLERANCE = 0.002


def average_precision(scores: Array, truth: Array) -> Array:
    """For each class, the mean precision at its samples' scores. NaN for one without samples."""
    found = np.full(truth.shape[1], np.nan)
    for index in np.flatnonzero(truth.any(axis=0)):
        every, own = np.sort(scores[:, index]), np.sort(scores[truth[:, index], index])
        right, said = (len(values) - np.searchsorted(values, own) for values in (own, every))
        found[index] = (right / said).mean()
    return found


def mean_average_precision(scores: Array, truth: Array) -> float:
    return float(np.nanmean(average_precision(scores, truth))) if truth.any() else 0.0


def thresholds(scores: Array, truth: Array) -> Array:
    """For each class, the cut between two scores that gives the best F1.

    A class that every sample has, or none, keeps the usual one.
    """
    found = np.full(truth.shape[1], USUAL_THRESHOLD)
    for index in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0)):
        order = np.argsort(-scores[:, index], kind="stable")
        falling, right = scores[order, index].astype(np.float64), np.cumsum(truth[order, index])
        below = np.append(falling[1:], 0)
        f1 = 2 * right / (right[-1] + np.arange(1, len(right) + 1))
        if (falling > below).any():
            best = np.where(falling > below, f1, -1).argmax()
            found[index] = (falling[best] + below[best]) / 2
    return found


def select(
    probabilities: Array, truth: Array, k: Size, method: str, seed: int, tolerance: float | None
) -> Selection:
    """By the vote's squared error. `auto` takes the fewest that come within `tolerance` of the
    best mean average precision along the order."""
    members = len(probabilities)
    size = check_choice(members, k, method, METHODS)
    errors = (probabilities - truth).reshape(members, -1).astype(np.float64)
    products = errors @ errors.T / len(truth)

    def loss(subset: Subset) -> float:
        return float(products[np.ix_(subset, subset)].mean())

    if method == "pareto":
        return prune(members, loss, size, seed, tolerance)
    order = random_order(members, seed) if method == "random" else []
    while left := [member for member in range(members) if member not in order]:
        order.append(min(left, key=lambda member: loss((*order, member))))
    if size is None:
        curve = [mean_average_precision(sums, truth) for sums in probabilities[order].cumsum(0)]
        enough = max(curve) - (_TOLERANCE if tolerance is None else tolerance) - TINY
        size = next(n for n, value in enumerate(curve, 1) if value >= enough)
    return Selection(method, tuple(order), size)
