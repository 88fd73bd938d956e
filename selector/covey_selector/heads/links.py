"""How a head's scores become probabilities: for one class an input, or for several labels."""

from typing import NamedTuple, Protocol

import numpy as np

from covey_selector.arrays import TINY, Array

_CLOSE_CALL = 0.2  # the lead of the top class over the second
_DOUBTED = 0.25


class Calibration(NamedTuple):
    """The factor and the offset on scores that give the least log loss, and that loss."""

    loss: float
    gain: float
    bias: float = 0.0


class Link(Protocol):
    operator: str  # in ONNX
    rivals: bool  # whether one class's gain is another's loss

    def targets(self, labels: Array, classes: int) -> Array:
        """What ridge regression aims at: N×classes, of 0 and 1."""

    def strata(self, labels: Array) -> Array:
        """One class to stand for each row."""

    def probabilities(self, logits: Array) -> Array: ...

    def taught(self, logits: Array) -> Array:
        """A tutor's targets. Plain ones teach better than its probabilities do."""

    def calibrate(self, scores: Array, targets: Array) -> Calibration:
        """Targets are softened by one sample's worth, or a perfect record would ask certainty."""


class _OneClass:
    operator = "Softmax"
    rivals = True

    def targets(self, labels: Array, classes: int) -> Array:
        return np.asarray(labels[:, None] == np.arange(classes), np.float64)

    def strata(self, labels: Array) -> Array:
        return labels

    def probabilities(self, logits: Array) -> Array:
        values = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(values / values.sum(axis=1, keepdims=True), np.float32)

    def taught(self, logits: Array) -> Array:
        """A close call gets a low target, so that the pupil is no surer of it than the tutor."""
        ranked = np.sort(self.probabilities(logits), axis=1)
        heights = np.where(ranked[:, -1] - ranked[:, -2] < _CLOSE_CALL, _DOUBTED, 1.0)
        return np.asarray(self.targets(logits.argmax(axis=1), logits.shape[1]) * heights[:, None])

    def calibrate(self, scores: Array, targets: Array) -> Calibration:
        doubt = 1 / (len(targets) + 2)
        targets = (1 - doubt) * targets + doubt / targets.shape[1]
        low, high = 1.0, 128.0
        for _ in range(10):
            gain = (low * high) ** 0.5
            found = self.probabilities(gain * scores)
            low, high = (low, gain) if ((found - targets) * scores).sum() > 0 else (gain, high)
        loss = -(targets * np.log(np.maximum(found, TINY))).sum(axis=1).mean()
        return Calibration(float(loss), gain)


class _SeveralLabels:
    operator = "Sigmoid"
    rivals = False

    def targets(self, labels: Array, classes: int) -> Array:
        return labels.astype(np.float64)

    def strata(self, labels: Array) -> Array:
        """A row's rarest label. A row without labels gets a class of its own."""
        rarest = np.where(labels, labels.sum(axis=0), np.inf).argmin(axis=1)
        return np.asarray(np.where(labels.any(axis=1), rarest, labels.shape[1]))

    def probabilities(self, logits: Array) -> Array:
        return np.asarray(0.5 + 0.5 * np.tanh(logits / 2), np.float32)

    def taught(self, logits: Array) -> Array:
        return np.asarray(logits > 0, np.float64)

    def calibrate(self, scores: Array, targets: Array) -> Calibration:
        """Platt's scaling, by Newton's method, with one line for all labels."""
        present = targets.sum()
        absent = targets.size - present
        targets = np.where(targets.ravel() > 0, 1 - 1 / (present + 2), 1 / (absent + 2))
        design = np.stack([scores.ravel(), np.ones(scores.size)], axis=1)

        def loss(line: Array) -> float:
            logits = design @ line
            return float((np.logaddexp(0, logits) - targets * logits).mean())

        line = np.zeros(2)
        for _ in range(15):
            found = self.probabilities(design @ line).astype(np.float64)
            curvature = (design.T * found * (1 - found)) @ design + 1e-6 * np.eye(2)
            step = np.linalg.solve(curvature, design.T @ (found - targets))
            line = min((line - share * step for share in (1, 0.25, 0)), key=loss)
        return Calibration(loss(line), float(line[0]), float(line[1]))


ONE_CLASS: Link = _OneClass()
SEVERAL_LABELS: Link = _SeveralLabels()
