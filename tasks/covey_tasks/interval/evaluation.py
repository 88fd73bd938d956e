"""Live intervals against their targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_selector.intervals import coverage_and_width
from covey_tasks.interval.answers import IntervalAnswer
from covey_tasks.measuring import Evaluation
from covey_tasks.shown import Plot, Report

_BINS = 10


class IntervalEvaluation(Evaluation[IntervalAnswer]):
    def measure_answers(self, answers: Sequence[IntervalAnswer], labels: Array) -> Report:
        intervals = np.array([(a["lower"], a["upper"]) for a in answers])
        estimates = np.array([a["estimate"] for a in answers])
        coverage, width = coverage_and_width(intervals, labels)
        error = float(np.abs(estimates - labels).mean())
        bins = np.array_split(np.argsort(estimates), min(_BINS, 1 + len(labels) // 50))
        value = {
            "coverage": coverage,
            "width": width,
            "mean_absolute_error": error,
            "reliability": [
                {
                    "count": len(rows),
                    "estimate": float(estimates[rows].mean()),
                    "coverage": coverage_and_width(intervals[rows], labels[rows])[0],
                }
                for rows in bins
            ],
        }
        facts = {
            "coverage": f"{coverage:.2%} for {answers[0]['coverage']:.2%} asked",
            "width": f"{width:.4g}",
            "mean absolute error": f"{error:.4g}",
        }
        return Report(value, facts=facts)

    def mistake(self, answer: IntervalAnswer, label: Any) -> float | None:
        outside = float(max(answer["lower"] - label, label - answer["upper"]))
        return outside if outside > 0 else None

    def plot(self, measured: Mapping[str, Any]) -> Plot:
        points, asked = measured["reliability"], measured["promised_coverage"]
        ideal = ((points[0]["estimate"], asked), (points[-1]["estimate"], asked))
        lowest = min(0.5, *(point["coverage"] for point in points)) - 0.02
        title = f"Coverage {measured['coverage']:.2%}"
        return Plot(title, "estimate", "coverage", points, ideal, "asked", (lowest, 1.02))
