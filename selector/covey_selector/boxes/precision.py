"""Average precision as COCO defines it, and false alarms at a given recall."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covey_selector.arrays import Array

SCORE, CROWD, CLASS = 4, 4, 5
THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


def overlaps(these: Array, those: Array, crowds: Array | bool = False) -> Array:
    """Intersection over union, and 0 across classes. With a crowd, it is over the box alone."""
    a, b = these.T[:, :, None], those.T[:, None]
    across = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    shared = across * np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    own, other = ((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b))
    whole = np.where(crowds, own, own + other - shared)
    found: Array = shared / np.maximum(whole, 1e-12) * (a[CLASS] == b[CLASS])
    return found


def match(boxes: Array, truth: Array) -> Array:
    """For each box and threshold: 1 for a hit, -1 for a false alarm, 0 if it lies in a crowd."""
    marks = np.full((len(boxes), len(THRESHOLDS)), -1, np.int8)
    if not (len(boxes) and len(truth)):
        return marks
    crowds = truth[:, CROWD] > 0
    near = overlaps(boxes, truth, crowds)
    marks[(near * crowds).max(axis=1)[:, None] >= THRESHOLDS] = 0
    near *= ~crowds
    free, levels = np.ones((len(THRESHOLDS), len(truth)), bool), np.arange(len(THRESHOLDS))
    order = np.argsort(-boxes[:, SCORE], kind="stable")
    for row in order[near.max(axis=1)[order] >= THRESHOLDS[0]]:
        left = near[row] * free
        best = len(truth) - 1 - left[:, ::-1].argmax(axis=1)  # the last of equals, as COCO has it
        hit = left[levels, best] >= THRESHOLDS
        marks[row, hit], free[levels[hit], best[hit]] = 1, False
    return marks


@dataclass(frozen=True)
class Matched:
    """Every box of some pictures, best first, and the picture and class of every true box.

    `weights` says how often each picture counts, as in a bootstrap.
    """

    pictures: Array
    scores: Array
    classes: Array
    marks: Array
    true_pictures: Array
    true_classes: Array

    @classmethod
    def of(cls, found: Sequence[Array], truths: Sequence[Array]) -> "Matched":
        marks = np.concatenate([match(*pair) for pair in zip(found, truths, strict=True)])
        boxes, truth = np.concatenate(found), np.concatenate(truths)
        order, real = np.argsort(-boxes[:, SCORE], kind="stable"), truth[:, CROWD] == 0
        pictures, true = (np.repeat(range(len(x)), list(map(len, x))) for x in (found, truths))
        scores, classes = boxes[order, SCORE], boxes[order, CLASS]
        return cls(pictures[order], scores, classes, marks[order], true[real], truth[real, CLASS])

    def by_class(self, weights: Array | None = None) -> dict[int, Array]:
        """The AP at each threshold, for the classes that have true boxes."""
        own, true = self._weights(weights)
        figures = {}
        for label in np.unique(self.true_classes[true > 0]):
            rows = np.flatnonzero((self.classes == label) & (own > 0))
            hits, alarms = (np.cumsum((m == self.marks[rows].T) * own[rows], 1) for m in (1, -1))
            precision = np.c_[hits / np.maximum(hits + alarms, 1e-12), np.zeros(len(hits))]
            precision = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            recall = hits / true[self.true_classes == label].sum()
            at = np.array([np.searchsorted(level, _RECALLS) for level in recall])
            figures[int(label)] = np.take_along_axis(precision, at, 1).mean(axis=1)
        return figures

    def ap(self, weights: Array | None = None) -> float:
        return float(np.mean(list(self.by_class(weights).values()) or 0))

    def false_alarms(self, recall: float, weights: Array | None = None) -> float | None:
        """How many come before this share of the true boxes is found; None if it never is."""
        own, true = self._weights(weights)
        hits, alarms = (np.cumsum((self.marks[:, 0] == mark) * own) for mark in (1, -1))
        at = np.searchsorted(hits, recall * true.sum())
        return float(alarms[at]) if at < len(hits) else None

    def _weights(self, weights: Array | None) -> tuple[Array, Array]:
        if weights is None:
            return np.ones(len(self.pictures)), np.ones(len(self.true_pictures))
        return weights[self.pictures], weights[self.true_pictures]


def resamples(pictures: int, count: int, seed: int = 0) -> Array:
    """Weights for a bootstrap over pictures."""
    return np.random.default_rng(seed).multinomial(pictures, np.full(pictures, 1 / pictures), count)
