"""Each member gives every class its own probability, and each class has its own threshold."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs, mean_over_windows
from covey_core.datasets.label_sets import LabelSets, read_label_sets
from covey_core.datasets.labelled import Labelled, Labels
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec
from covey_core.pool import Scored
from covey_core.text import some
from covey_selector import labels as several
from covey_selector.search.choice import Selection
from covey_tasks.base import Task
from covey_tasks.choosing import Choice, Selector
from covey_tasks.data import LabelReader
from covey_tasks.labels.answers import LabelsAnswer, LabelsView, LabelsVoting
from covey_tasks.labels.evaluation import LabelsEvaluation
from covey_tasks.labels.reports import LabelsReports
from covey_tasks.shown import Measure


class LabelSetReader(LabelReader):
    def read_data(self, path: Path, spec: InputSpec, choosing: bool = False) -> Labelled:
        found = read_label_sets(
            path, kind_of(spec).data.medium, "choosing" if choosing else "measuring"
        )
        return found or super().read_data(path, spec, choosing)

    def read_labels(self, labels: Labels) -> Array:
        if isinstance(labels, LabelSets):
            return labels.marks(self.names)
        marks: Array = labels.among(self.names)[:, None] == np.arange(len(self.names))
        return marks

    def label_text(self, label: Any) -> str:
        return ", ".join(self.names[index] for index in np.flatnonzero(label)) or "nothing"


class LabelsSelector(Selector):
    methods = several.METHODS
    measure = Measure("mean_average_precision", "mAP", "Mean average precision", share=True)

    def select(self, scored: Scored, choice: Choice) -> Selection:
        data = scored.outputs, scored.labels
        return several.select(*data, choice.k, choice.method, choice.seed, choice.tolerance)

    def quality(self, scored: Scored) -> dict[str, float]:
        vote = scored.outputs.mean(axis=0)
        return {self.measure.field: several.mean_average_precision(vote, scored.labels)}


@dataclass
class SeveralLabels(Task):
    names: tuple[str, ...]
    target: str | None = None

    kind = "labels"
    answer_type = LabelsAnswer
    answer_name = "Labelling"
    selector = LabelsSelector()

    def __post_init__(self) -> None:
        self.shape = (len(self.names),)
        self.data = LabelSetReader(self.names, self.target)
        self.voting = LabelsVoting(self.names)
        self.answers = LabelsView(self.shape, self.names)
        self.evaluation = LabelsEvaluation(self.names)
        heading = (
            f"{len(self.names)} classes: {some(self.names)}\n"
            "An input may have several of them, or none."
        )
        self.reports = LabelsReports(self.selector, heading, self.names)

    def valid(self, outputs: Outputs) -> Array:
        rows = outputs[MAIN]
        mask: Array = (rows.min(axis=1) >= -1e-4) & (rows.max(axis=1) <= 1 + 1e-4)
        for values in outputs.values():
            mask &= np.isfinite(values.reshape(len(rows), -1)).all(axis=1)
        return mask

    def over_windows(self, outputs: Outputs) -> Outputs:
        """What any window holds, the whole holds."""
        return mean_over_windows(outputs) | {MAIN: outputs[MAIN].max(axis=0)}
