"""Voting on and pruning interval members. `bounds` is M×N×2: lower, then upper."""

import numpy as np

from covey_selector.arrays import TINY, Array
from covey_selector.search.choice import Selection, Size, check_choice, random_order
from covey_selector.search.pareto import Loss, Subset, prune

INTERVAL_METHODS = ("pareto", "random")


def median_vote(bounds: Array) -> Array:
    """The median of the lower bounds and that of the upper bounds, over the first axis."""
    ordered = np.sort(bounds, axis=0)
    low, high = ordered[(len(bounds) - 1) // 2], ordered[len(bounds) // 2]
    vote: Array = (low.astype(np.float64) + high) / 2
    return vote


def coverage_and_width(intervals: Array, targets: Array) -> tuple[float, float]:
    """The share of targets inside their intervals (N×2), and the mean width: PICP and MPIW."""
    lower, upper = intervals.astype(np.float64).T
    return float(((lower <= targets) & (targets <= upper)).mean()), float((upper - lower).mean())


def interval_loss(bounds: Array, targets: Array, scale: float, coverage: float) -> Loss:
    """MBPEP's objective, the margin term plus the captured width, for intervals as served.

    Served intervals are corrected to the coverage. So a subset is judged after that correction,
    and pays for a shortfall with the width that it would cost, in place of a fixed penalty.
    """
    bounds, targets = bounds.astype(np.float64) / scale, targets.astype(np.float64) / scale
    widths = bounds[..., 1] - bounds[..., 0]
    below, share = divmod(coverage * (len(targets) - 1), 1)
    ranks = [int(below), min(int(below) + 1, len(targets) - 1)]

    def loss(subset: Subset) -> float:
        lower, upper = median_vote(bounds[list(subset)]).T
        outside = np.maximum(lower - targets, targets - upper)
        low, high = np.partition(outside, ranks)[ranks]
        correction = low + share * (high - low)
        captured = np.maximum(upper - lower + 2 * correction, 0) * (outside <= correction)
        margin = np.log(np.maximum(widths[list(subset)].mean(axis=0), TINY))
        return float((margin + captured).mean())

    return loss


def select_intervals(
    bounds: Array,
    targets: Array,
    k: Size = "auto",
    method: str = "pareto",
    *,
    scale: float,
    coverage: float = 0.95,
    seed: int = 0,
    tolerance: float | None = None,
) -> Selection:
    """Choose interval members. `scale` is the target's standard deviation."""
    size = check_choice(len(bounds), k, method, INTERVAL_METHODS)
    loss = interval_loss(bounds, targets, scale, coverage)
    if method == "pareto":
        return prune(len(bounds), loss, size, seed, tolerance)
    order = random_order(len(bounds), seed)
    if size is None:
        losses = [loss(tuple(order[:n])) for n in range(1, len(order) + 1)]
        size = next(n for n, f in enumerate(losses, 1) if f <= min(losses) + (tolerance or 0.0))
    return Selection(method, tuple(order), size)
