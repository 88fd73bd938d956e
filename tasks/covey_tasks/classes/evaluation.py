"""A classifier's live answers against their labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.names import printable
from covey_core.text import percent, table
from covey_selector.classes.uncertainty import calibration_error, reliability
from covey_tasks.classes.answers import ClassAnswer
from covey_tasks.measuring import Evaluation
from covey_tasks.shown import Plot, Report

_MOST_IN_A_MATRIX = 1000
_MOST_SHOWN = 16
_COMMONEST = 10


class ClassEvaluation(Evaluation[ClassAnswer]):
    def measure_answers(self, answers: Sequence[ClassAnswer], labels: Array) -> Report:
        names = self.names
        said = np.array([a["index"] for a in answers])
        right, confidence = said == labels, np.array([a["confidence"] for a in answers])
        flags = [a["unfamiliar"] for a in answers if a["unfamiliar"] is not None]
        counts = np.bincount(labels, minlength=len(names)).tolist()
        hits = np.bincount(labels, right, len(names)).tolist()
        pairs = Counter(zip(labels.tolist(), said.tolist(), strict=True))
        value: dict[str, Any] = {
            "accuracy": float(right.mean()),
            "calibration_error": calibration_error(confidence, right),
            "unfamiliar": float(np.mean(flags)) if flags else None,
            "sure": None,
            "sure_accuracy": None,
            "coverage": None,
            "set_size": None,
            "classes": [
                {"name": name, "count": count, "recall": hit / count if count else None}
                for name, count, hit in zip(names, counts, hits, strict=True)
            ],
            # Rows are labels and columns answers, both in the order of `classes`.
            "confusion": _matrix(pairs, len(names)) if len(names) <= _MOST_IN_A_MATRIX else None,
            "reliability": [
                {"count": int(count), "confidence": float(claimed), "accuracy": float(found)}
                for count, claimed, found in zip(*reliability(confidence, right), strict=True)
            ],
        }
        facts = {
            key.replace("_", " "): percent(value[key])
            for key in ("accuracy", "calibration_error", "unfamiliar")
        }
        sure = np.array([answer.get("sure") is True for answer in answers])
        if answers[0].get("sure") is not None:
            value["sure"] = float(sure.mean())
            value["sure_accuracy"] = float(right[sure].mean()) if sure.any() else None
            of_which = f", of which {percent(value['sure_accuracy'])} are right"
            facts["sure"] = percent(value["sure"]) + of_which if sure.any() else "none"
        if asked := answers[0].get("coverage"):
            sets = [a["label_set"] for a in answers]
            covered = [names[label] in found for found, label in zip(sets, labels, strict=True)]
            value["coverage"] = float(np.mean(covered))
            value["set_size"] = float(np.mean([len(found) for found in sets]))
            facts["coverage"] = f"{value['coverage']:.2%} for {asked:.2%} asked"
            facts["set size"] = f"{value['set_size']:.4g}"
        rows = [(c["name"], c["count"], percent(c["recall"])) for c in value["classes"]]
        rows = rows if len(rows) <= _MOST_IN_A_MATRIX else [row for row in rows if row[1]]
        lines = [table(["class", "count", "recall"], rows), *_confusion_text(pairs, names)]
        return Report(value, lines, facts=facts)

    def mistake(self, answer: ClassAnswer, label: Any) -> float | None:
        return None if answer["index"] == label else answer["confidence"]

    def plot(self, measured: Mapping[str, Any]) -> Plot:
        title = f"Calibration error {measured['calibration_error']:.2%}"
        points = measured["reliability"]
        return Plot(title, "confidence", "accuracy", points, ((0, 0), (1, 1)), "calibrated")


def _matrix(pairs: Counter[tuple[int, int]], classes: int) -> list[list[int]]:
    return [[pairs[label, said] for said in range(classes)] for label in range(classes)]


def _confusion_text(pairs: Counter[tuple[int, int]], names: Sequence[str]) -> list[str]:
    if len(names) <= _MOST_SHOWN:
        short = [printable(name, 10) for name in names]
        rows = [(n, *row) for n, row in zip(names, _matrix(pairs, len(names)), strict=True)]
        return [table(["label \\ answer", *short], rows)]
    wrong = [(names[a], names[b], n) for (a, b), n in pairs.most_common() if a != b][:_COMMONEST]
    return [table(["label", "mistaken for", "times"], wrong)] if wrong else []
