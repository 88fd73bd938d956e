"""A confidence above which answers are right as often as was asked, promised with 90% confidence.

Samples are sorted by confidence, and ever longer starts of that order are put to an exact binomial
test until one fails. Stopping there is what lets many tests share one error rate (fixed-sequence
testing, as in Angelopoulos and others' "Learn then Test").
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from covey_selector.arrays import Array

_RISK = 0.1
_RISK_FROM_THE_TOP = 0.02
_MOST_LABELS = 100_000  # that are worth advising
_ROUND = (0.999, 0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7)


@dataclass(frozen=True)
class Promise:
    """`threshold` is None if no answer can be promised. `more_labels` then estimates how many
    would allow it, and is None if even the surest answers are wrong too often. `reachable` is a
    lower precision that these samples would allow."""

    threshold: float | None
    share: float = 0.0
    more_labels: int | None = None
    reachable: float | None = None


def promise(confidences: Array, right: Array, precision: float) -> Promise:
    order = np.argsort(-confidences, kind="stable")
    ranked, errors = confidences[order], np.concatenate([[0], np.cumsum(~right[order])])
    count = _passing(errors, precision)
    if 0 < count < len(ranked) and ranked[count] == ranked[count - 1]:
        # Equal confidences pass or fail together.
        equals = np.flatnonzero(ranked == ranked[count])
        whole = int(equals[-1]) + 1
        passes = _chance(int(errors[whole]), whole, precision) <= _RISK_FROM_THE_TOP
        count = whole if passes else int(equals[0])
    if count:
        return Promise(float(ranked[count - 1]), count / len(ranked))
    lower = (each for each in _ROUND if each < precision and _passing(errors, each))
    return Promise(None, 0.0, _more_labels(errors, precision), next(lower, None))


def _passing(errors: Array, precision: float) -> int:
    """How many of the surest samples pass. `errors[n]` counts the wrong ones among the first n.

    One early error would end a sequence from the top. So where there are samples enough, most of
    the risk goes to a second sequence, which starts halfway.
    """
    half = (len(errors) - 1) // 2
    if _needed(0, precision, _RISK_FROM_THE_TOP) > half:
        return _sequence(errors, precision, _RISK, 0)
    return max(
        _sequence(errors, precision, _RISK_FROM_THE_TOP, 0),
        _sequence(errors, precision, _RISK - _RISK_FROM_THE_TOP, half),
    )


def _sequence(errors: Array, precision: float, risk: float, start: int) -> int:
    """It tests the lengths at which one more error becomes allowed, and last the whole."""
    total, lengths, allowed = len(errors) - 1, [], 0
    while (length := _needed(allowed, precision, risk)) < total:
        lengths.append(length)
        allowed += 1 + allowed // 20
    lengths.append(total)
    passed = 0
    for length in lengths[max(0, bisect_left(lengths, start + 1) - 1) :]:
        if _chance(int(errors[length]), length, precision) > risk:
            break
        passed = length
    return passed


def _more_labels(errors: Array, precision: float) -> int | None:
    """Supposing that further samples are right and wrong as these are."""
    total = len(errors) - 1
    size = max(total + 1, _needed(0, precision, _RISK))
    while size <= _MOST_LABELS:
        places = np.linspace(0, total, size + 1)
        scaled = np.interp(places, np.arange(total + 1), errors) * size / max(total, 1)
        if _passing(np.ceil(scaled), precision):
            return size - total
        size = math.ceil(1.25 * size)
    return None


@lru_cache(maxsize=4096)
def _needed(errors: int, precision: float, risk: float) -> int:
    """The fewest samples among which so many errors pass the test."""
    most = math.ceil(4 * (errors + 5) / (1 - precision))
    return bisect_left(range(most), True, key=lambda n: _chance(errors, n, precision) <= risk)


def _chance(errors: int, count: int, precision: float) -> float:
    """The chance of so few errors, were answers right only as often as `precision`."""
    if errors >= count:
        return 1.0
    k = np.arange(errors)
    steps = np.log((count - k) / (k + 1) * (1 - precision) / precision)
    return float(np.exp(count * math.log(precision) + np.cumsum([0, *steps])).sum())
