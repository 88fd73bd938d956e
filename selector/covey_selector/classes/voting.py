"""The soft vote and its accuracy."""

from collections.abc import Sequence

import numpy as np

from covey_selector.arrays import Array


def soft_vote(probabilities: Array, members: Sequence[int] | None = None) -> Array:
    """The mean of the members' probabilities, N×C; of all members if none are named."""
    rows = range(len(probabilities)) if members is None else members
    total = np.zeros(probabilities.shape[1:], np.float64)
    for member in rows:
        total += probabilities[member]
    return total / len(rows)


def vote_labels(probabilities: Array) -> Array:
    """The label of all members' vote, in little memory however many classes there are."""
    step = max(1, (1 << 20) // probabilities.shape[2])
    blocks = (probabilities[:, i : i + step] for i in range(0, probabilities.shape[1], step))
    return np.concatenate([soft_vote(block).argmax(axis=1) for block in blocks])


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
