"""Each member gives every class its own probability, and each class has its own threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs, mean_over_windows
from covey_core.datasets import labelled
from covey_core.datasets.label_sets import LabelSets, read_label_sets
from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec
from covey_core.pool import Pool, Scored
from covey_selector import labels as several
from covey_selector.classes.uncertainty import entropy
from covey_selector.search.choice import Selection
from covey_tasks.base import Choice, Task
from covey_tasks.classes import answers, reports
from covey_tasks.classes.familiarity import Familiarity, distance_reader
from covey_tasks.labels import evaluation
from covey_tasks.labels.reports import per_class
from covey_tasks.shown import UNFAMILIAR, Entity, Field, Measure, Report, Summary
from covey_tasks.voting import Answer, Options, Vote

_FIELDS = {
    "labels": Field(list[str], "Those that reach their threshold, the likeliest first."),
    "probabilities": answers.FIELDS["probabilities"],
    "thresholds": Field(list[float], "One a class, fitted for these voters."),
    "unfamiliar": answers.FIELDS["unfamiliar"],
    "novelty": answers.FIELDS["novelty"],
}


@dataclass(frozen=True)
class Calibration:
    thresholds: Array
    familiarity: Familiarity | None = None


@dataclass(frozen=True)
class Labels(Task):
    names: tuple[str, ...]
    target: str | None = None

    kind = "labels"
    methods = several.METHODS
    measure = Measure("mean_average_precision", "mAP", "Mean average precision", share=True)
    answer_name = "Labelling"
    answer_fields = _FIELDS
    tensor = ("probabilities", "FP32")
    entities = (
        Entity("sensor", "labels", "{{ (value_json.labels | join(', '))[:255] or 'nothing' }}"),
        answers.ENTITIES[-1],
    )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    def valid(self, outputs: Outputs) -> Array:
        rows = outputs[MAIN]
        mask: Array = (rows.min(axis=1) >= -1e-4) & (rows.max(axis=1) <= 1 + 1e-4)
        for values in outputs.values():
            mask &= np.isfinite(values.reshape(len(rows), -1)).all(axis=1)
        return mask

    def read_data(self, path: Path, spec: InputSpec, choosing: bool = False) -> labelled.Labelled:
        found = read_label_sets(path, kind_of(spec).medium, "choosing" if choosing else "measuring")
        return found or super().read_data(path, spec, choosing)

    def read_labels(self, labels: labelled.Labels) -> Array:
        if isinstance(labels, LabelSets):
            return labels.marks(self.names)
        marks: Array = labels.among(self.names)[:, None] == np.arange(len(self.names))
        return marks

    def vocabulary(self) -> Sequence[str]:
        return self.names

    def label_text(self, label: Any) -> str:
        return ", ".join(self.names[index] for index in np.flatnonzero(label)) or "nothing"

    def select(self, scored: Scored, choice: Choice) -> Selection:
        data = scored.outputs, scored.labels
        return several.select(*data, choice.k, choice.method, choice.seed, choice.tolerance)

    def quality(self, scored: Scored) -> dict[str, float]:
        vote = scored.outputs.mean(axis=0)
        return {self.measure.field: several.mean_average_precision(vote, scored.labels)}

    def reader(self, pool: Pool, member: int) -> Callable[[Outputs], Outputs] | None:
        return distance_reader(pool, member)

    def over_windows(self, outputs: Outputs) -> Outputs:
        """What any window holds, the whole holds."""
        return mean_over_windows(outputs) | {MAIN: outputs[MAIN].max(axis=0)}

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Calibration:
        if not pool.is_scored:
            return Calibration(np.full(len(self.names), several.USUAL_THRESHOLD))
        vote = pool.selection.of(members).outputs.mean(axis=0)
        familiarity = Familiarity(pool, members, entropy(vote), false_alarms)
        return Calibration(several.thresholds(vote, pool.selection.labels), familiarity)

    def combine(self, votes: Sequence[Vote], calibration: Calibration, options: Options) -> Answer:
        if options.coverage:
            raise BadInput(
                "Coverage is for one class or a number, and this pool gives several labels. "
                "Leave it out.",
                "coverage_unavailable",
            )
        mean = np.mean([vote.outputs[MAIN] for vote in votes], axis=0)
        answer = self._answer(mean, calibration.thresholds)
        answer["thresholds"] = calibration.thresholds.tolist()
        answer["unfamiliar"] = answer["novelty"] = None
        if calibration.familiarity:
            judged = calibration.familiarity.judge(votes, float(entropy(mean)))
            answer["unfamiliar"], answer["novelty"] = judged
        return answer

    def explain(self, vote: Vote) -> Answer:
        return self._answer(vote.outputs[MAIN], several.USUAL_THRESHOLD)

    def _answer(self, row: Array, thresholds: Array | float) -> Answer:
        present = sorted(np.flatnonzero(row >= thresholds), key=lambda index: -row[index])
        return {"labels": [self.names[index] for index in present], "probabilities": row.tolist()}

    def agrees(self, votes: Sequence[Vote], answer: Answer) -> list[bool]:
        thresholds, said = np.array(answer["thresholds"]), self._said(answer)
        return [bool(((vote.outputs[MAIN] >= thresholds) == said).all()) for vote in votes]

    def _said(self, answer: Answer) -> Array:
        said: Array = np.array(answer["probabilities"]) >= answer["thresholds"]
        return said

    def findings(self, answer: Answer) -> dict[str, float]:
        """A mixture of known sounds is often unfamiliar, so that counts only without a label."""
        other = {UNFAMILIAR: 1 - max(answer["probabilities"])} if answer["unfamiliar"] else {}
        return self._present(answer) or other

    def _present(self, answer: Answer) -> dict[str, float]:
        return {name: answer["probabilities"][self.names.index(name)] for name in answer["labels"]}

    def summarise(self, answer: Answer) -> Summary:
        found = self._present(answer)
        flags = tuple(flag for flag in ("unfamiliar", "degraded") if answer.get(flag))
        listed = ", ".join(f"{name} ({p:.1%})" for name, p in found.items())
        title = ", ".join(name for name in self.names if name in found) or "nothing"
        return Summary(title, "; ".join([listed or title, *flags]), listed, flags, claim=title)

    def as_tensor(self, answer: Answer) -> Sequence[Any]:
        return list(answer["probabilities"])

    def columns(self, coverage: float | None) -> list[str]:
        return ["labels", "unfamiliar"]

    def measure_answers(self, answers: Sequence[Answer], labels: Array) -> Report:
        scores = np.array([answer["probabilities"] for answer in answers])
        said = np.array([self._said(answer) for answer in answers])
        flags = [answer["unfamiliar"] for answer in answers]
        return evaluation.measure(scores, said, labels, self.names, flags)

    def mistake(self, answer: Answer, label: Any) -> float | None:
        wrong = self._said(answer) != label
        return float(np.abs(answer["probabilities"] - label)[wrong].sum()) if wrong.any() else None

    def describe_scores(self, scored: Scored, names: Sequence[str]) -> Report:
        return per_class(scored, self.names)

    def describe(self) -> Report:
        plain = reports.describe(self.names)
        return Report(plain.value, [*plain.lines, "An input may have several of them, or none."])
