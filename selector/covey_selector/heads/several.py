"""A head for several labels at once: the same kernel ridge regression, then a sigmoid."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from covey_selector.arrays import Array
from covey_selector.heads.kernel import SHARPNESS, Fitted, Head, kernel_of, landmark_rows, ridges


@dataclass(frozen=True)
class LabelHead(Head):
    bias: float

    def probabilities(self, features: Array) -> Array:
        return _sigmoid(self.similarities(features) @ self.weights + self.bias)


def fit_label_head(features: Array, marks: Array, groups: Array) -> Fitted:
    """`marks` is N×C of booleans. Rows that share a group are left out together."""
    features, targets = np.asarray(features, np.float32), marks.astype(np.float64)
    classes, columns = marks.shape[1], np.ones(features.shape[1], bool)
    landmarks = features[landmark_rows(rarest_label(marks), len(columns), classes)]
    least = np.inf
    for setting in product((False, True), SHARPNESS):
        kernel = kernel_of(landmarks, columns, classes, *setting)
        for weights, scores in ridges(kernel, features, targets, groups):
            loss, gain, bias = _platt(scores.ravel(), targets.ravel())
            if loss < least:
                parts: dict[str, Any] = vars(kernel) | {
                    "weights": (gain * weights).astype(np.float32)
                }
                found = Fitted(LabelHead(**parts, bias=bias), _sigmoid(gain * scores + bias))
                least = loss
    return found


def rarest_label(marks: Array) -> Array:
    """One class to stand for each row; a row without labels gets a class of its own."""
    rarest = np.where(marks, marks.sum(axis=0), np.inf).argmin(axis=1)
    labels: Array = np.where(marks.any(axis=1), rarest, marks.shape[1])
    return labels


def _platt(scores: Array, targets: Array) -> tuple[float, float, float]:
    """The least log loss, with its gain and bias. Targets are softened by one sample's worth."""
    doubt = 1 / (targets.sum() + 2)
    targets = np.where(targets > 0, 1 - doubt, 1 / (len(targets) - targets.sum() + 2))
    design, line = np.stack([scores, np.ones_like(scores)], axis=1), np.zeros(2)

    def loss(line: Array) -> float:
        logits = design @ line
        return float((np.logaddexp(0, logits) - targets * logits).mean())

    for _ in range(15):
        found = _sigmoid(design @ line).astype(np.float64)
        curvature = (design.T * found * (1 - found)) @ design + 1e-6 * np.eye(2)
        step = np.linalg.solve(curvature, design.T @ (found - targets))
        line = min((line - share * step for share in (1, 0.25, 0)), key=loss)
    return loss(line), float(line[0]), float(line[1])


def _sigmoid(logits: Array) -> Array:
    values: Array = (0.5 + 0.5 * np.tanh(logits / 2)).astype(np.float32)
    return values
