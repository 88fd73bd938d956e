"""Ordered aggregation: start with the most accurate member, then add the best by a criterion.

A criterion is a generator. It gets the list of members chosen so far, which grows between its
steps, and at each step yields a value for every member; the highest among those left wins, and
ties go to the lower index. To add one, write it and name it in `CRITERIA`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from covey_selector.arrays import TINY, Array
from covey_selector.classes.voting import true_class

MDM_TARGET = 0.075
_BLOCK_VALUES = 1 << 17
_TIE = 1e-12  # equal values can differ by this much when summed in another order


@dataclass(frozen=True)
class Scores:
    probabilities: Array
    labels: Array
    right: Array  # M×N: whether the member alone gives the label


Criterion = Callable[[Scores, list[int]], Iterator[Array]]


def soft_margin(scores: Scores, chosen: list[int]) -> Iterator[Array]:
    """The mean soft margin of the vote (He, Peng and He).

    The margin is linear in the members, so those chosen add the same to every candidate, and
    only the candidate's own mean true-class probability decides.
    """
    values = true_class(scores.probabilities, scores.labels).mean(axis=1)
    while True:
        yield values


def accuracy(scores: Scores, chosen: list[int]) -> Iterator[Array]:
    """The samples that the vote with the candidate gets right.

    Two bounds settle most samples without a pass over the classes: the label loses if the
    vote's strongest rival beats it, and wins if it beats that plus the candidate's strongest.
    """
    p, labels = scores.probabilities, scores.labels
    samples = np.arange(len(labels))
    true = true_class(p, labels)
    strongest = np.array([_rival(member.copy(), labels)[1] for member in p], np.float64)
    total = np.zeros(p.shape[1:], np.float64)
    while True:
        total += p[chosen[-1]]
        rival, rival_total = _rival(total.copy(), labels)
        own = true + total[samples, labels]
        wins = own > strongest + rival_total
        values = wins.sum(axis=1)
        for u in set(range(len(p))) - set(chosen):
            rows = np.flatnonzero(~wins[u])
            rows = rows[own[u, rows] >= rival_total[rows] + p[u, rows, rival[rows]]]
            values[u] += ((total[rows] + p[u, rows]).argmax(axis=1) == labels[rows]).sum()
        yield values


def diversity(scores: Scores, chosen: list[int]) -> Iterator[Array]:
    """The samples that the vote so far gets wrong and the candidate gets right."""
    total = np.zeros(scores.probabilities.shape[1:], np.float64)
    while True:
        total += scores.probabilities[chosen[-1]]
        yield (scores.right & (total.argmax(axis=1) != scores.labels)).sum(axis=1)


def log_margin(scores: Scores, chosen: list[int]) -> Iterator[Array]:
    """The mean logarithm of the probability that the vote gives the true class."""
    true = true_class(scores.probabilities, scores.labels)
    total = np.zeros(len(scores.labels))
    while True:
        total += true[chosen[-1]]
        left = np.setdiff1d(np.arange(len(true)), chosen)
        values = np.zeros(len(true))
        values[left] = np.log(np.maximum((true[left] + total) / (len(chosen) + 1), TINY)).mean(
            axis=1
        )
        yield values


def brier(scores: Scores, chosen: list[int]) -> Iterator[Array]:
    """Less the vote's squared distance from the one-hot label, from the errors' Gram matrix."""
    p, labels = scores.probabilities, scores.labels
    gram = np.zeros((len(p), len(p)))
    step = max(1, _BLOCK_VALUES // (len(p) * p.shape[2]))
    for start in range(0, len(labels), step):
        errors = p[:, start : start + step].astype(np.float64)
        errors[:, np.arange(errors.shape[1]), labels[start : start + step]] -= 1
        flat = errors.reshape(len(p), -1)
        gram += flat @ flat.T
    while True:
        yield -(2 * gram[chosen].sum(axis=0) + gram.diagonal()) / len(labels)


def mdm(scores: Scores, chosen: list[int]) -> Iterator[Array]:
    """Margin-distance minimisation: bring the mean ±1 signature near a small positive point."""
    signatures = np.where(scores.right, 1.0, -1.0)
    gram, sums = signatures @ signatures.T, signatures.sum(axis=1)
    while True:
        # The true values are multiples of 1/40, so rounding restores their ties exactly.
        yield np.round(MDM_TARGET * (len(chosen) + 1) * sums - gram[chosen].sum(axis=0), 4)


CRITERIA: dict[str, Criterion] = {
    "soft-margin": soft_margin,
    "accuracy": accuracy,
    "diversity": diversity,
    "log-margin": log_margin,
    "brier": brier,
    "mdm": mdm,
}


def greedy_order(
    probabilities: Array, labels: Array, method: str, steps: int | None = None
) -> list[int]:
    """The first `steps` members, or all, in the order in which the method adds them."""
    right = probabilities.argmax(axis=2) == labels
    chosen = [int(right.sum(axis=1).argmax())]
    criterion = CRITERIA[method](Scores(probabilities, labels, right), chosen)
    while len(chosen) < min(steps or len(right), len(right)):
        values = next(criterion).astype(np.float64)
        values[chosen] = -np.inf
        chosen.append(int((values >= values.max() - _TIE).argmax()))
    return chosen


def _rival(values: Array, labels: Array) -> tuple[Array, Array]:
    """The strongest wrong class of each row, and its value. Overwrites `values`."""
    samples = np.arange(len(labels))
    values[samples, labels] = -np.inf
    rival = values.argmax(axis=1)
    return rival, values[samples, rival]
