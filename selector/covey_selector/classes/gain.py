"""Is an ensemble worth it? Its cross-validated gain over the best single member."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from covey_selector.arrays import Array
from covey_selector.classes.cascade import cascade_vote
from covey_selector.classes.voting import soft_vote
from covey_selector.search.choice import Cascade

FOLDS, REPEATS = 5, 3
NEGLIGIBLE = 0.01
"""A gain below this, one point of accuracy, is too small to call for more samples."""


@dataclass(frozen=True)
class Gain:
    """Accuracies on samples that had no part in the choice, and a 95% interval for the gain."""

    ensemble: float
    single: float
    low: float
    high: float

    @property
    def value(self) -> float:
        return self.ensemble - self.single

    @property
    def verdict(self) -> Literal["ensemble_helps", "one_is_enough", "too_few_samples"]:
        if self.low > 0:
            return "ensemble_helps"
        return "one_is_enough" if self.high < NEGLIGIBLE else "too_few_samples"


def cross_validated_gain(
    probabilities: Array,
    labels: Array,
    choose: Callable[[Array, Array], Sequence[int] | Cascade],
    seed: int = 0,
) -> Gain:
    """Choose the ensemble and the best member on four fifths, and judge both on the rest, in turn.

    The interval is Agresti and Min's for paired proportions, which stays wide on few samples even
    when the two never differ. Folds share the samples that they choose on, so Nadeau and Bengio's
    correction widens it. Needs two samples or more.
    """
    count, generator = len(labels), np.random.default_rng(seed)
    right = probabilities.argmax(axis=2) == labels
    ensemble, single = np.zeros((2, REPEATS, count), bool)
    for repeat in range(REPEATS):
        shuffled = generator.permutation(count)
        by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
        for fold in range(min(FOLDS, count)):
            held = by_class[fold::FOLDS]
            seen = np.setdiff1d(by_class, held)
            choosing = probabilities.take(seen, axis=1), labels[seen]
            vote = _vote(probabilities.take(held, axis=1), choose(*choosing))
            ensemble[repeat, held] = vote.argmax(axis=1) == labels[held]
            single[repeat, held] = right[right[:, seen].sum(axis=1).argmax(), held]
    wins, losses = (ensemble & ~single).sum() / REPEATS, (single & ~ensemble).sum() / REPEATS
    centre = float(wins - losses) / (count + 2)
    variance = ((wins + losses + 1) / (count + 2) - centre**2) / (count + 2)
    correction = 1 / REPEATS + FOLDS / (FOLDS - 1)
    reach = NormalDist().inv_cdf(0.975) * math.sqrt(variance * correction)
    low, high = max(-1.0, centre - reach), min(1.0, centre + reach)
    return Gain(float(ensemble.mean()), float(single.mean()), low, high)


def _vote(probabilities: Array, chosen: Sequence[int] | Cascade) -> Array:
    if isinstance(chosen, Cascade):
        return cascade_vote(probabilities[list(chosen.members)], chosen.thresholds)[0]
    return soft_vote(probabilities, chosen)
