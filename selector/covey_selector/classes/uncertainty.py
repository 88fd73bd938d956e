"""How sure a soft vote is: entropy, disagreement and a temperature. Entropies are in nats."""

from collections.abc import Sequence

import numpy as np

from covey_selector.arrays import TINY, Array


def entropy(probabilities: Array) -> Array:
    """Over the last axis."""
    p = np.asarray(probabilities, np.float64)
    # A certain vote would otherwise give -0.0, or a little less if it sums to just over 1.
    values: Array = 0.0 - np.minimum(np.add.reduce(p * np.log(np.maximum(p, TINY)), -1), 0.0)
    return values


def doubts(probabilities: Sequence[Array] | Array) -> tuple[Array, float, float]:
    """From each member's probabilities for one input: their mean, its entropy, and their
    disagreement, which is that entropy less the mean of their own."""
    # The vote goes in as a last row, so one call gives every entropy.
    count = len(probabilities)
    table = np.array([*probabilities, probabilities[0]], np.float64)
    vote = np.divide(np.add.reduce(table[:-1]), count, table[-1])
    *own, doubt = entropy(table).tolist()
    return vote, doubt, max(doubt - sum(own) / count, 0.0)


def reliability(confidence: Array, right: Array, bins: int = 15) -> tuple[Array, Array, Array]:
    """The count, mean confidence and accuracy in each equally wide bin that holds an answer."""
    index = np.minimum((confidence * bins).astype(np.intp), bins - 1)
    counts, claimed, found = (np.bincount(index, w) for w in (None, confidence, right))
    filled = counts > 0
    return counts[filled], claimed[filled] / counts[filled], found[filled] / counts[filled]


def calibration_error(confidence: Array, right: Array, bins: int = 15) -> float:
    """The expected calibration error: how far accuracy is from confidence, bin by bin."""
    counts, claimed, found = reliability(confidence, right, bins)
    return float(np.average(np.abs(claimed - found), weights=counts))


def tempered(vote: Array, temperature: float) -> Array:
    logits = np.log(np.maximum(vote, TINY)) / temperature
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    result: Array = weights / weights.sum(axis=-1, keepdims=True)
    return result


def fit_temperature(vote: Array, labels: Array) -> float:
    """The temperature from 1/8 to 8 of least log loss, by bisection on the loss's slope."""
    logs = np.log(np.maximum(vote, TINY))
    true = logs[np.arange(len(labels)), labels].sum()
    low, high = 1 / 8, 8.0
    for _ in range(10):
        middle = (low * high) ** 0.5
        if (tempered(vote, middle) * logs).sum() > true:
            low = middle
        else:
            high = middle
    return float((low * high) ** 0.5)
