"""Intervals: each member gives a lower and an upper bound, and their medians are the answer."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.datasets.labelled import Labels
from covey_core.pool.manifest import Member
from covey_tasks.base import Task
from covey_tasks.data import LabelReader
from covey_tasks.interval.answers import IntervalAnswer, IntervalView, IntervalVoting, short_number
from covey_tasks.interval.choosing import IntervalReports, IntervalSelector
from covey_tasks.interval.evaluation import IntervalEvaluation
from covey_tasks.interval.teacher import IntervalTeacher

_ROUNDING = 1e-3


class NumberReader(LabelReader):
    fewest_samples = 40

    def read_labels(self, labels: Labels) -> Array:
        return labels.numbers()

    def label_text(self, label: Any) -> str:
        return short_number(label)


@dataclass
class Interval(Task):
    """Bounds are in the units of the target column.

    `scale` is the target's standard deviation, and `coverage` the share aimed for in training.
    """

    target: str
    scale: Annotated[float, Meta(gt=0)]
    coverage: Annotated[float, Meta(gt=0, lt=1)] = 0.95

    kind = "interval"
    answer_type = IntervalAnswer
    answer_name = "Interval"
    shape = (2,)
    answers = IntervalView(shape)
    evaluation = IntervalEvaluation()

    def __post_init__(self) -> None:
        self.data = NumberReader(target=self.target)
        self.selector = IntervalSelector(self.scale, self.coverage)
        self.voting = IntervalVoting(self.coverage)
        self.teacher = IntervalTeacher(self.voting, self.scale)
        self.reports = IntervalReports(self.selector, self.target)

    def valid(self, outputs: Outputs) -> Array:
        rows = outputs[MAIN]
        mask: Array = np.isfinite(rows).all(axis=1) & (rows[:, 0] <= rows[:, 1])
        return mask

    def allowed_error(self, member: Member, expected: Array) -> tuple[float, float]:
        """Rounding errors are in the target's units, so neither large nor small ones loosen it."""
        return _ROUNDING, self.scale + float(np.abs(expected).max()) / 100
