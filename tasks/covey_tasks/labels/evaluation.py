"""Live answers against their sets of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.text import percent, table
from covey_selector.labels import average_precision, mean_average_precision
from covey_tasks.labels.answers import LabelsAnswer, marks_of
from covey_tasks.measuring import Evaluation
from covey_tasks.shown import Report


class LabelsEvaluation(Evaluation[LabelsAnswer]):
    def measure_answers(self, answers: Sequence[LabelsAnswer], labels: Array) -> Report:
        """Means are over the classes that the data holds."""
        names = self.names
        scores = np.array([answer["probabilities"] for answer in answers])
        said = np.array([marks_of(answer) for answer in answers])
        flags = [answer["unfamiliar"] for answer in answers]
        right, claimed, held = (said & labels).sum(axis=0), said.sum(axis=0), labels.sum(axis=0)
        figures = {
            "average_precision": average_precision(scores, labels),
            "precision": right / np.maximum(claimed, 1),
            "recall": right / np.maximum(held, 1),
            "f1": 2 * right / np.maximum(claimed + held, 1),
        }
        present = np.flatnonzero(held).tolist()
        shares = {
            "mean_average_precision": mean_average_precision(scores, labels),
            "mean_f1": float(figures["f1"][present].sum() / max(1, len(present))),
            "exactly_right": float((said == labels).all(axis=1).mean()),
        }
        if None not in flags:
            shares["unfamiliar"] = sum(map(bool, flags)) / len(flags)
        classes = [
            {"class": names[c], "count": int(held[c])}
            | {k: float(v[c]) for k, v in figures.items()}
            for c in present
        ]
        rows = [(names[c], held[c], *(percent(v[c]) for v in figures.values())) for c in present]
        return Report(
            {"unfamiliar": None, **shares, "classes": classes},
            [table(["class", "count", "average precision", "precision", "recall", "F1"], rows)],
            facts={name.replace("_", " "): percent(share) for name, share in shares.items()},
        )

    def mistake(self, answer: LabelsAnswer, label: Any) -> float | None:
        wrong = marks_of(answer) != label
        return float(np.abs(answer["probabilities"] - label)[wrong].sum()) if wrong.any() else None
