"""Boxes: each member finds objects in a picture, and the answer is their fusion.

A member's output `boxes` has 100 rows, with corners as shares of its input. Near-equal boxes may
swap places or suppress each other on another processor, so devices check themselves on its first
output instead, which changes smoothly: each class's best score before suppression (-1 for a class
that it lacks), then the corners of all candidates, averaged by score.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.datasets.boxes.labels import BoxLabels, true_boxes
from covey_core.datasets.boxes.reading import read_boxes
from covey_core.datasets.labelled import Labelled, Labels
from covey_core.errors import BadInput, Unavailable
from covey_core.inputs.specs import InputSpec
from covey_core.names import printable
from covey_core.pool import Pool, Scored
from covey_core.pool.manifest import Suggestion
from covey_core.text import percent, some, table
from covey_selector.boxes.fusion import MOST_BOXES, SEEN, Scale, fuse
from covey_selector.boxes.precision import CLASS, CROWD, SCORE, Matched, match
from covey_selector.boxes.selection import BOX_METHODS, select_detectors
from covey_selector.search.choice import Selection
from covey_tasks.base import Choice, Task
from covey_tasks.boxes import diagnosis, shown
from covey_tasks.boxes.shown import USUAL_CONFIDENCE
from covey_tasks.boxes.stored import BOXES, Stored, known, placed
from covey_tasks.remedies import Refed
from covey_tasks.shown import Entity, Field, Measure, Report, Summary
from covey_tasks.voting import Answer, Options, Vote

Calibration = Mapping[int, tuple[str, Scale]]
"""The name and scale of each member, by its index."""


@dataclass(frozen=True)
class Boxes(Task):
    names: Annotated[tuple[str, ...], Meta(min_length=1)]
    target: str | None = None

    kind = "boxes"
    methods = BOX_METHODS
    measure = Measure("validation_ap", "AP", "Average precision", share=True)
    answer_name = "Boxes"
    answer_fields: ClassVar[Mapping[str, Field]] = shown.FIELDS
    tensor = (BOXES, "FP32")
    measuring_query: ClassVar[Mapping[str, Any]] = {"min_confidence": 0}  # AP needs faint boxes
    fewest_samples = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names) + 4,)

    @property
    def tensor_shape(self) -> tuple[int, ...]:
        return (MOST_BOXES, 6)

    def valid(self, outputs: Outputs) -> Array:
        rows = outputs.get(BOXES, np.empty(0))
        if rows.shape[1:] != self.tensor_shape:
            return np.zeros(len(outputs[MAIN]), bool)
        ends = rows[..., SCORE:]
        mask: Any = ((ends >= 0) & (ends <= (1, len(self.names) - 1))).all(axis=(1, 2))
        mask &= np.isfinite(rows).all(axis=(1, 2)) & np.isfinite(outputs[MAIN]).all(axis=1)
        return np.asarray(mask)

    def read_data(self, path: Path, spec: InputSpec, choosing: bool = False) -> Labelled:
        return read_boxes(path, self.names, choosing)

    def read_labels(self, labels: Labels) -> Array:
        if not isinstance(labels, BoxLabels):
            raise BadInput(
                "This pool needs labels that are boxes. Run `covey pool score POOL DATA` on COCO "
                "JSON, YOLO text or Pascal VOC files, then `covey reselect`."
            )
        return labels.packed

    def vocabulary(self) -> Sequence[str]:
        return self.names

    def label_text(self, label: Any) -> str:
        return shown.counted(self.names[int(b[CLASS])] for b in true_boxes(label) if not b[CROWD])

    def select(self, scored: Scored, choice: Choice) -> Selection:
        stored = Stored(scored)
        sizes = len(scored.outputs), len(stored.truths)
        return select_detectors(
            stored.together, *sizes, choice.k, choice.method, choice.seed, choice.tolerance
        )

    def diagnose(self, scored: Scored, member: int, options: Iterable[Refed]) -> str | None:
        return diagnosis.diagnose(Stored(scored), member, self.names)

    def quality(self, scored: Scored) -> dict[str, float]:
        return {self.measure.field: Stored(scored).together(range(len(scored.outputs))).ap()}

    def usual_choice(self, pool: Pool) -> Suggestion:
        """Fusion can lose, so it must first be measured."""
        if pool.manifest.suggested:
            return super().usual_choice(pool)
        return Suggestion(self.methods[0], "auto")

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Calibration:
        if not pool.is_scored:
            return {member: (pool.names[member], Scale()) for member in members}
        stored = Stored(pool.selection.of(members))
        return {member: (pool.names[member], stored.scale(n)) for n, member in enumerate(members)}

    def combine(self, votes: Sequence[Vote], calibration: Calibration, options: Options) -> Answer:
        if options.coverage is not None:
            raise BadInput("Boxes have no coverage. Use min_confidence.", "coverage_unavailable")
        if options.min_voters > len(votes):  # no boxes would say that nothing is there
            raise Unavailable(
                f"min_voters is {options.min_voters}, but only {len(votes)} voted. Lower it, or "
                "see `covey status` for k and the devices.",
                "no_quorum",
            )
        names, scales = zip(*(calibration[vote.member] for vote in votes), strict=True)
        boxes, saw = fuse(
            [scale(_placed(vote)) for scale, vote in zip(scales, votes, strict=True)],
            known(np.array([vote.outputs[MAIN] for vote in votes])),
            USUAL_CONFIDENCE if options.min_confidence is None else options.min_confidence,
            options.min_voters,
        )
        answer = self._answer(boxes, votes[0])
        for box, flags in zip(answer["boxes"], saw.tolist(), strict=True):
            box["voters"] = [name for name, flag in zip(names, flags, strict=True) if flag]
        return answer

    def explain(self, vote: Vote) -> Answer:
        """With the member's own scores."""
        boxes = _placed(vote)
        return self._answer(boxes[boxes[:, SCORE] >= USUAL_CONFIDENCE], vote)

    def agrees(self, votes: Sequence[Vote], answer: Answer) -> list[bool]:
        """Whether it finds every class that the answer holds and, in an empty one, none."""
        classes = list({self.names.index(box["label"]) for box in answer["boxes"]})
        best = np.array([vote.outputs[MAIN][:-4] for vote in votes])
        found = abs(best[:, classes]).min(axis=1) >= SEEN if classes else best.max(axis=1) < 0.5
        return list(map(bool, found))

    def announced(self) -> Sequence[Entity]:
        return list(shown.entities(self.names))

    def findings(self, answer: Answer) -> dict[str, float]:
        sure = (box for box in reversed(answer["boxes"]) if box["confidence"] >= USUAL_CONFIDENCE)
        return {box["label"]: box["confidence"] for box in sure}

    def summarise(self, answer: Answer) -> Summary:
        return shown.summarise(answer)

    def as_tensor(self, answer: Answer) -> Sequence[Any]:
        """Rows of corners, confidence and class; those left over are 0."""
        rows = [[*b["box"], b["confidence"], self.names.index(b["label"])] for b in answer["boxes"]]
        return rows + [[0] * 6] * (MOST_BOXES - len(rows))

    def measure_answers(self, answers: Sequence[Answer], labels: Array) -> Report:
        rows = [shown.as_rows(answer, self.names) for answer in answers]
        matched = Matched.of(rows, list(map(true_boxes, labels)))
        classes = [
            {"label": self.names[c], "count": int(sum(matched.true_classes == c)), "ap": ap.mean()}
            for c, ap in matched.by_class().items()
        ]
        marks, figures = matched.marks[matched.scores >= USUAL_CONFIDENCE, 0], _figures(matched)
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

    def mistake(self, answer: Answer, label: Any) -> float | None:
        """The objects missed and the false alarms, at the usual confidence."""
        rows, truth = shown.as_rows(answer, self.names), true_boxes(label)
        marks = match(rows[rows[:, SCORE] >= USUAL_CONFIDENCE], truth)[:, 0]
        return float(sum(truth[:, CROWD] == 0) - sum(marks > 0) + sum(marks < 0)) or None

    def describe(self) -> Report:
        line = f"Boxes of {len(self.names)} classes: {printable(some(self.names), 300)}"
        return Report({"classes": list(self.names)}, [line])

    def describe_members(self, scored: Scored) -> list[dict[str, float]]:
        stored = Stored(scored, len(scored.labels))
        return [_figures(stored.together([member])) for member in range(len(scored.outputs))]

    def account(
        self, scored: Scored, names: Sequence[str], choice: Choice, chosen: Selection
    ) -> Report:
        report = super().account(scored, names, choice, chosen)
        return replace(report, lines=[*report.lines, *filter(None, [chosen.alone])])

    def _answer(self, boxes: Array, vote: Vote) -> Answer:
        assert vote.geometry
        return shown.as_answer(boxes, self.names, vote.geometry)


def _placed(vote: Vote) -> Array:
    assert vote.geometry
    return placed(vote.outputs[BOXES], vote.geometry)


def _figures(matched: Matched) -> dict[str, Any]:
    levels = np.mean(list(matched.by_class().values()) or [np.zeros(1)], axis=0)
    return {"ap": float(levels.mean()), "ap50": float(levels[0])}
