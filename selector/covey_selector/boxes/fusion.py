"""Putting detectors' scores on one scale, and merging their boxes.

After weighted boxes fusion (Solovyev, Wang and Gabruseva, 2021), with one box from each member.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey_selector.arrays import Array
from covey_selector.boxes.precision import CLASS, SCORE, Matched, overlaps

MOST_BOXES = 100
SAME_OBJECT = 0.55
SEEN = 0.1  # a fainter box helps to place an object, but its member is no witness


class Scale(NamedTuple):
    """Platt's scaling: from a score to the chance that its box is right. It keeps their order."""

    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, boxes: Array) -> Array:
        scaled = boxes.astype(float)
        scaled[:, SCORE] = _sigmoid(self.slope * _logit(scaled[:, SCORE]) + self.shift)
        return scaled

    @classmethod
    def fit(cls, matched: Matched) -> "Scale":
        """Logistic regression, drawn towards no change so that a few boxes say little.

        People label only the classes that they care about, so a box of another is no false alarm.
        """
        counted = (matched.marks[:, 0] != 0) & np.isin(matched.classes, matched.true_classes)
        x = np.c_[_logit(matched.scores[counted]), np.ones(counted.sum())]
        right, prior = matched.marks[counted, 0] > 0, np.array(cls())

        def loss(w: Array) -> float:
            return float(np.logaddexp(0, x @ w).sum() - right @ x @ w + sum((w - prior) ** 2) / 2)

        w = prior
        for _ in range(50):
            p = _sigmoid(x @ w)
            curvature = (x.T * p * (1 - p)) @ x + np.eye(2)
            step, before = np.linalg.solve(curvature, x.T @ (p - right) + w - prior), loss(w)
            while np.abs(step).max() > 1e-6 and loss(w - step) > before:
                step /= 2
            w = w - step
            if np.abs(step).max() <= 1e-6:
                break
        return cls(max(float(w[0]), 0.05), float(w[1]))


def fuse(
    found: Sequence[Array], knows: Array, least: float = 0.0, fewest: int = 1
) -> tuple[Array, Array]:
    """The merged boxes of one picture, best first, and which members saw each (boxes × members).

    The best box left takes, from each other member, its best box of the same object. The score is
    the mean over the members that know the class (`knows` is members × classes), with 0 for those
    that have no such box. Only scores from `least`, seen by `fewest` or more, are kept.
    """
    boxes = np.concatenate(found)
    order = np.argsort(-boxes[:, SCORE], kind="stable")
    boxes, owners = boxes[order], np.repeat(range(len(found)), list(map(len, found)))[order]
    leaders = int((boxes[:, SCORE] >= least).sum())  # a mean is never above its leader
    near: list[list[int]] = [[] for _ in range(leaders)]
    if len(found) > 1:
        same = (overlaps(boxes[:leaders], boxes) > SAME_OBJECT) & (owners[:leaders, None] != owners)
        for leader, other in np.argwhere(same).tolist():
            near[leader].append(other)
    groups, taken, owner = [], set(), owners.tolist()
    for leader in range(leaders):
        if leader not in taken:
            group = [-1] * len(found)
            for row in (leader, *near[leader]):
                if row not in taken and group[owner[row]] < 0:
                    group[owner[row]] = row
                    taken.add(row)
            groups.append(group)
    rows = np.array(groups, int).reshape(-1, len(found))
    parts = boxes[rows] * (rows >= 0)[..., None]
    scores, classes = parts[..., SCORE], parts[..., CLASS].max(axis=1)
    total = scores.sum(axis=1)
    merged = np.empty((len(rows), 6))
    merged[:, :4] = (parts[..., :4] * scores[..., None]).sum(axis=1) / total[:, None]
    merged[:, SCORE] = total / np.maximum(knows[:, classes.astype(int)], rows.T >= 0).sum(axis=0)
    merged[:, CLASS] = classes
    saw = scores >= np.minimum(SEEN, scores.max(axis=1, keepdims=True))
    best = np.argsort(-merged[:, SCORE], kind="stable")
    best = best[((merged[:, SCORE] >= least) & (saw.sum(axis=1) >= fewest))[best]][:MOST_BOXES]
    return merged[best], saw[best]


def _logit(scores: Array) -> Array:
    scores = np.minimum(np.maximum(scores, 1e-7), 1 - 1e-7)
    logits: Array = np.log(scores / (1 - scores))
    return logits


def _sigmoid(logits: Array) -> Array:
    chances: Array = np.exp(-np.logaddexp(0, -logits))
    return chances
