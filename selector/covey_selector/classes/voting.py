"""The soft vote and its accuracy."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

TINY = 1e-12
"""The floor under a probability before its logarithm: stored scores hold exact zeros."""


def soft_vote(probabilities: Array, members: Sequence[int] | None = None) -> Array:
    """The mean of the members' probabilities, N×C; of all members if none are named."""
    rows = range(len(probabilities)) if members is None else members
    total = np.zeros(probabilities.shape[1:], np.float64)
    for member in rows:
        total += probabilities[member]
    return total / len(rows)


def member_accuracy(probabilities: Array, labels: Array) -> Array:
    accuracy: Array = (probabilities.argmax(axis=2) == labels).mean(axis=1)
    return accuracy


def accuracy_curve(probabilities: Array, labels: Array, order: Sequence[int]) -> list[float]:
    """The accuracy of the soft vote of the first one, two, … members of `order`."""
    total = np.zeros(probabilities.shape[1:], np.float64)
    curve = []
    for member in order:
        total += probabilities[member]
        curve.append(float((total.argmax(axis=1) == labels).mean()))
    return curve


def true_class(probabilities: Array, labels: Array) -> Array:
    """What each member gives each sample's own class, M×N."""
    values: Array = probabilities[:, np.arange(len(labels)), labels]
    return np.ascontiguousarray(values, dtype=np.float64)
