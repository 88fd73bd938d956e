"""Boxes: each member finds objects in a picture, and the answer is their fusion.

A member's output `boxes` has 100 rows, with corners as shares of its input. Near-equal boxes may
swap places or suppress each other on another processor, so devices check themselves on its first
output instead, which changes smoothly: each class's best score before suppression (-1 for a class
that it lacks), then the corners of all candidates, averaged by score.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.datasets.boxes.labels import BoxLabels, true_boxes
from covey_core.datasets.boxes.reading import read_boxes
from covey_core.datasets.labelled import Labelled, Labels
from covey_core.errors import BadInput
from covey_core.inputs.specs import InputSpec
from covey_core.names import printable
from covey_core.pool import Pool, Scored
from covey_core.pool.manifest import Suggestion
from covey_core.text import some
from covey_selector.boxes.fusion import MOST_BOXES
from covey_selector.boxes.precision import CLASS, CROWD, SCORE
from covey_selector.boxes.selection import BOX_METHODS, select_detectors
from covey_selector.search.choice import Selection
from covey_tasks.base import Task
from covey_tasks.boxes.answers import BoxAnswer, BoxView, counted
from covey_tasks.boxes.evaluation import BoxEvaluation
from covey_tasks.boxes.reports import BoxReports
from covey_tasks.boxes.stored import BOXES, Stored
from covey_tasks.boxes.voting import BoxVoting
from covey_tasks.choosing import Choice, Selector
from covey_tasks.data import LabelReader
from covey_tasks.shown import Measure

_BOXES_SHAPE = (MOST_BOXES, 6)


class BoxReader(LabelReader):
    fewest_samples = 2

    def read_data(self, path: Path, spec: InputSpec, choosing: bool = False) -> Labelled:
        return read_boxes(path, self.names, choosing)

    def read_labels(self, labels: Labels) -> Array:
        if not isinstance(labels, BoxLabels):
            raise BadInput(
                "This pool needs labels that are boxes. Run `covey pool score POOL DATA` on COCO "
                "JSON, YOLO text or Pascal VOC files, then `covey reselect`."
            )
        return labels.packed

    def label_text(self, label: Any) -> str:
        return counted(self.names[int(b[CLASS])] for b in true_boxes(label) if not b[CROWD])


class BoxSelector(Selector):
    methods = BOX_METHODS
    measure = Measure("validation_ap", "AP", "Average precision", share=True)

    def select(self, scored: Scored, choice: Choice) -> Selection:
        stored = Stored(scored)
        sizes = len(scored.outputs), len(stored.truths)
        return select_detectors(
            stored.together, *sizes, choice.k, choice.method, choice.seed, choice.tolerance
        )

    def quality(self, scored: Scored) -> dict[str, float]:
        return {self.measure.field: Stored(scored).together(range(len(scored.outputs))).ap()}

    def usual_choice(self, pool: Pool) -> Suggestion:
        """Fusion can lose, so it must first be measured."""
        if pool.manifest.suggested:
            return super().usual_choice(pool)
        return Suggestion(self.methods[0], "auto")


@dataclass
class Boxes(Task):
    names: Annotated[tuple[str, ...], Meta(min_length=1)]
    target: str | None = None

    kind = "boxes"
    answer_type = BoxAnswer
    answer_name = "Boxes"
    selector = BoxSelector()

    def __post_init__(self) -> None:
        self.shape = (len(self.names) + 4,)
        self.data = BoxReader(self.names)
        self.voting = BoxVoting(self.names)
        self.answers = self.finder = BoxView(_BOXES_SHAPE, self.names)
        self.evaluation = BoxEvaluation(self.names)
        heading = f"Boxes of {len(self.names)} classes: {printable(some(self.names), 300)}"
        self.reports = BoxReports(self.selector, heading, self.names)

    def valid(self, outputs: Outputs) -> Array:
        rows = outputs.get(BOXES, np.empty(0))
        if rows.shape[1:] != _BOXES_SHAPE:
            return np.zeros(len(outputs[MAIN]), bool)
        ends = rows[..., SCORE:]
        mask: Any = ((ends >= 0) & (ends <= (1, len(self.names) - 1))).all(axis=(1, 2))
        mask &= np.isfinite(rows).all(axis=(1, 2)) & np.isfinite(outputs[MAIN]).all(axis=1)
        return np.asarray(mask)
