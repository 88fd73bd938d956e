"""Choosing k classifiers by a named method."""

import numpy as np

from covey_selector.arrays import TINY, Array
from covey_selector.classes.ordering import CRITERIA, greedy_order
from covey_selector.classes.voting import accuracy_curve, true_class
from covey_selector.search.choice import Selection, Size, check_choice, random_order
from covey_selector.search.pareto import Loss, Subset, prune

METHODS = (*CRITERIA, "pareto", "random")
DEFAULT_TOLERANCE = 0.002


def select(
    probabilities: Array,
    labels: Array,
    k: Size = "auto",
    method: str = "soft-margin",
    *,
    seed: int = 0,
    tolerance: float | None = None,
) -> Selection:
    """Choose k of M members from their probabilities (M×N×C) on N labelled samples.

    With `k="auto"`, take the smallest ensemble whose accuracy is within `tolerance` (0.002) of
    the best along the order. For `pareto` the tolerance is on its loss, and is 0 unless given.
    """
    probabilities, labels = np.asarray(probabilities), np.asarray(labels)
    if (
        probabilities.ndim != 3
        or labels.shape != probabilities.shape[1:2]
        or not probabilities.size
    ):
        raise ValueError(
            f"probabilities must be M×N×C and labels N, with none empty; "
            f"they are {probabilities.shape} and {labels.shape}."
        )
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= probabilities.shape[2]:
        raise ValueError(f"labels must be whole numbers from 0 to {probabilities.shape[2] - 1}.")
    members = len(probabilities)
    size = check_choice(members, k, method, METHODS)
    if method == "pareto":
        return prune(members, log_margin_loss(probabilities, labels), size, seed, tolerance)
    if method == "random":
        order = random_order(members, seed)
    else:
        order = greedy_order(probabilities, labels, method)
    if size is None:
        curve = accuracy_curve(probabilities, labels, order)
        enough = max(curve) - (DEFAULT_TOLERANCE if tolerance is None else tolerance) - TINY
        size = next(n for n, value in enumerate(curve, 1) if value >= enough)
    return Selection(method, tuple(order), size)


def log_margin_loss(probabilities: Array, labels: Array) -> Loss:
    true = true_class(probabilities, labels)

    def loss(subset: Subset) -> float:
        return -float(np.log(np.maximum(true[list(subset)].mean(axis=0), TINY)).mean())

    return loss
