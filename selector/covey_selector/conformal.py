"""Split-conformal label sets and intervals.

The guarantee is marginal, and holds for inputs exchangeable with the calibration samples.
"""

import math

import numpy as np

from covey_selector.arrays import Array


def quantile(sorted_scores: Array, coverage: float) -> float | None:
    """The ⌈(n+1)·coverage⌉-th smallest score, or None if there are too few to promise that."""
    rank = max(1, math.ceil((len(sorted_scores) + 1) * coverage - 1e-9))
    return float(sorted_scores[rank - 1]) if rank <= len(sorted_scores) else None


def samples_needed(coverage: float) -> int:
    return max(1, math.ceil(coverage / (1 - coverage) - 1e-6))


def label_scores(vote: Array, labels: Array) -> Array:
    """How far each true label is from certain, sorted."""
    return np.sort(1 - vote[np.arange(len(labels)), labels])


def label_set(vote: Array, threshold: float) -> list[int]:
    """The classes of one vote that pass, most probable first. The top class always does."""
    ranked = np.argsort(-vote, kind="stable")
    return [int(c) for c in ranked[: max(1, int((1 - vote <= threshold).sum()))]]


def interval_scores(vote: Array, targets: Array) -> Array:
    """How far each target lies outside its interval (N×2), negative inside it, sorted."""
    return np.sort(np.maximum(vote[:, 0] - targets, targets - vote[:, 1]))


def corrected(vote: Array, correction: float) -> Array:
    """Intervals (…×2) moved outwards by the correction. A negative one stops at the middle."""
    middle = vote.mean(axis=-1)
    lower, upper = vote[..., 0] - correction, vote[..., 1] + correction
    return np.stack([np.minimum(lower, middle), np.maximum(upper, middle)], axis=-1)
