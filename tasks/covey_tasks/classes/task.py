"""Classifiers: each member gives one probability a class, and their mean is the answer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.datasets.labelled import Labels
from covey_core.text import some
from covey_tasks.base import Task
from covey_tasks.classes.answers import ClassAnswer, ClassView
from covey_tasks.classes.choosing import ClassSelector
from covey_tasks.classes.evaluation import ClassEvaluation
from covey_tasks.classes.familiarity import DISTANCE
from covey_tasks.classes.reports import ClassReports
from covey_tasks.classes.teacher import ClassTeacher
from covey_tasks.classes.voting import ClassVoting
from covey_tasks.data import LabelReader


class ClassReader(LabelReader):
    def read_labels(self, labels: Labels) -> Array:
        return labels.among(self.names)

    def label_text(self, label: Any) -> str:
        return self.names[int(label)]


@dataclass
class Classes(Task):
    names: tuple[str, ...]
    target: str | None = None

    kind = "classes"
    answer_type = ClassAnswer
    answer_name = "Classification"
    selector = ClassSelector()

    def __post_init__(self) -> None:
        self.shape = (len(self.names),)
        self.data = ClassReader(self.names, self.target)
        self.voting = ClassVoting(self.names)
        self.answers = ClassView(self.shape, self.names)
        self.evaluation = ClassEvaluation(self.names)
        self.teacher = ClassTeacher(self.names)
        heading = f"{len(self.names)} classes: {some(self.names)}"
        self.reports = ClassReports(self.selector, heading, self.names)

    def grown(self, texts: Sequence[str], lost: Collection[str]) -> "Classes":
        names = dict.fromkeys([*self.names, *texts])
        return replace(self, names=tuple(name for name in names if name not in lost))

    def valid(self, outputs: Outputs) -> Array:
        sums, least = np.add.reduce(outputs[MAIN], 1), np.minimum.reduce(outputs[MAIN], 1)
        mask: Array = (np.abs(sums - 1) < 0.02) & (least >= 0)
        return mask & np.isfinite(outputs[DISTANCE]) if DISTANCE in outputs else mask
