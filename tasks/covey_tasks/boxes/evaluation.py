"""Detectors' live answers against their labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.boxes.labels import true_boxes
from covey_core.names import printable
from covey_core.text import percent, table
from covey_selector.boxes.precision import CROWD, SCORE, Matched, match
from covey_tasks.boxes.answers import USUAL_CONFIDENCE, BoxAnswer, as_rows
from covey_tasks.measuring import Evaluation
from covey_tasks.shown import Report


class BoxEvaluation(Evaluation[BoxAnswer]):
    query: Mapping[str, Any] = {"min_confidence": 0}  # AP needs faint boxes

    def measure_answers(self, answers: Sequence[BoxAnswer], labels: Array) -> Report:
        rows = [as_rows(answer, self.names) for answer in answers]
        matched = Matched.of(rows, list(map(true_boxes, labels)))
        classes = [
            {"label": self.names[c], "count": int(sum(matched.true_classes == c)), "ap": ap.mean()}
            for c, ap in matched.by_class().items()
        ]
        marks, figures = matched.marks[matched.scores >= USUAL_CONFIDENCE, 0], figures_of(matched)
        recall = float(sum(marks > 0) / max(len(matched.true_classes), 1))
        alarms = float(sum(marks < 0) / len(answers))
        facts = {
            "AP": f"{percent(figures['ap'])}; {percent(figures['ap50'])} at an overlap of 0.5",
            f"from {USUAL_CONFIDENCE}": f"{percent(recall)} of the objects found, with "
            f"{alarms:.2f} false alarms a picture",
        }
        lines = [(printable(str(c["label"])), c["count"], percent(c["ap"])) for c in classes]
        value = {**figures, "recall": recall, "false_alarms": alarms}
        value["classes"] = [{**c, "ap": float(c["ap"])} for c in classes]
        return Report(value, [table(["class", "boxes", "AP"], lines)], facts=facts)

    def mistake(self, answer: BoxAnswer, label: Any) -> float | None:
        """The objects missed and the false alarms, at the usual confidence."""
        rows, truth = as_rows(answer, self.names), true_boxes(label)
        marks = match(rows[rows[:, SCORE] >= USUAL_CONFIDENCE], truth)[:, 0]
        return float(sum(truth[:, CROWD] == 0) - sum(marks > 0) + sum(marks < 0)) or None


def figures_of(matched: Matched) -> dict[str, Any]:
    levels = np.mean(list(matched.by_class().values()) or [np.zeros(1)], axis=0)
    return {"ap": float(levels.mean()), "ap50": float(levels[0])}
