"""Classifiers: each member gives one probability a class, and their mean is the answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.datasets.labelled import Labels
from covey_core.pool import Pool, Scored
from covey_selector import conformal
from covey_selector.classes import stopping, uncertainty
from covey_selector.classes.costs import CHEAPEST, select_cheapest
from covey_selector.classes.duplicates import duplicate_warnings
from covey_selector.classes.selection import METHODS, select
from covey_selector.classes.voting import member_accuracy, soft_vote, vote_labels
from covey_selector.search.choice import Selection
from covey_tasks.base import Choice, Task
from covey_tasks.classes import answers, diagnosis, evaluation, reports
from covey_tasks.classes.familiarity import DISTANCE, Familiarity, distance_reader
from covey_tasks.classes.teacher import ClassTeacher
from covey_tasks.remedies import Refed
from covey_tasks.shown import UNFAMILIAR, Measure, Plot, Report, Summary
from covey_tasks.voting import Answer, Options, Stopping, Vote, conformal_quantile


@dataclass(frozen=True)
class Calibration:
    """`scores` are the sorted conformal ones. A pool without scores has none of this."""

    scores: Array
    temperature: float = 1.0
    familiarity: Familiarity | None = None


class ByLead:
    """Stopping by how far the top class leads the second."""

    def is_decided(self, votes: Sequence[Vote], outstanding: int) -> bool:
        return stopping.is_decided(self._total(votes), outstanding)

    def lead(self, votes: Sequence[Vote]) -> float:
        return float(stopping.lead(self._total(votes))) / len(votes)

    def thresholds(self, scored: Scored, order: Sequence[int], share: float) -> Sequence[float]:
        return stopping.fit_cascade(scored.outputs, order, share)

    def _total(self, votes: Sequence[Vote]) -> Array:
        total: Array = np.add.reduce(np.array([v.outputs[MAIN] for v in votes], np.float64))
        return total


@dataclass(frozen=True)
class Classes(Task):
    names: tuple[str, ...]
    target: str | None = None

    kind = "classes"
    methods = (*METHODS, CHEAPEST)
    measure = Measure("validation_accuracy", "Accuracy", "Validation accuracy", share=True)
    answer_name = "Classification"
    answer_fields = answers.FIELDS
    tensor = ("probabilities", "FP32")
    entities = answers.ENTITIES
    stopping: ClassVar[Stopping] = ByLead()

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    def valid(self, outputs: Outputs) -> Array:
        rows = outputs[MAIN]
        mask: Array = (np.abs(rows.sum(axis=1) - 1) < 0.02) & (rows.min(axis=1) >= 0)
        return mask & np.isfinite(outputs[DISTANCE]) if DISTANCE in outputs else mask

    def read_labels(self, labels: Labels) -> Array:
        return labels.among(self.names)

    def vocabulary(self) -> Sequence[str]:
        return self.names

    def label_text(self, label: Any) -> str:
        return self.names[int(label)]

    def teacher(self) -> ClassTeacher:
        return ClassTeacher(self)

    def select(self, scored: Scored, choice: Choice) -> Selection:
        data, k, tolerance = (scored.outputs, scored.labels), choice.k, choice.tolerance
        if choice.method == CHEAPEST:
            return select_cheapest(*data, scored.costs_ms or [1] * len(data[0]), k, tolerance)
        return select(*data, k, choice.method, seed=choice.seed, tolerance=tolerance)

    def quality(self, scored: Scored) -> dict[str, float]:
        right = vote_labels(scored.outputs) == scored.labels
        return {self.measure.field: float(right.mean())}

    def warnings(self, scored: Scored, names: Sequence[str]) -> list[str]:
        return duplicate_warnings(scored.outputs, names)

    def diagnose(self, scored: Scored, member: int, options: Iterable[Refed]) -> str | None:
        said = scored.outputs[member].argmax(axis=1)
        return diagnosis.diagnose(said, scored.labels, self.names, options)

    def reader(self, pool: Pool, member: int) -> Callable[[Outputs], Outputs] | None:
        return distance_reader(pool, member)

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Calibration:
        if not pool.is_scored:
            return Calibration(np.empty(0))
        vote = soft_vote(pool.selection.outputs, members)
        temperature = uncertainty.fit_temperature(vote, pool.selection.labels)
        familiarity = Familiarity(pool, members, uncertainty.entropy(vote), false_alarms)
        kept = pool.calibration
        tempered = uncertainty.tempered(soft_vote(kept.outputs, members), temperature)
        return Calibration(conformal.label_scores(tempered, kept.labels), temperature, familiarity)

    def combine(self, votes: Sequence[Vote], calibration: Calibration, options: Options) -> Answer:
        mean, entropy, disagreement = uncertainty.doubts(np.array([v.outputs[MAIN] for v in votes]))
        answer = self._answer(mean)
        answer["entropy"], answer["disagreement"] = float(entropy), float(disagreement)
        answer["unfamiliar"] = answer["novelty"] = None
        if calibration.familiarity:
            judged = calibration.familiarity.judge(votes, answer["entropy"])
            answer["unfamiliar"], answer["novelty"] = judged
        if options.coverage is not None:
            threshold = conformal_quantile(calibration.scores, options.coverage)
            tempered = uncertainty.tempered(mean, calibration.temperature)
            answer["label_set"] = [self.names[c] for c in conformal.label_set(tempered, threshold)]
            answer["coverage"] = options.coverage
        if options.top is not None:
            answer["top"] = [
                {"label": self.names[c], "index": c, "probability": answer["probabilities"][c]}
                for c in np.argsort(-mean, kind="stable")[: options.top].tolist()
            ]
        return answer

    def explain(self, vote: Vote) -> Answer:
        return self._answer(vote.outputs[MAIN])

    def _answer(self, row: Array) -> Answer:
        index, values = int(row.argmax()), row.tolist()
        return {
            "label": self.names[index],
            "index": index,
            "confidence": values[index],
            "probabilities": values,
        }

    def agrees(self, votes: Sequence[Vote], answer: Answer) -> list[bool]:
        return [int(vote.outputs[MAIN].argmax()) == answer["index"] for vote in votes]

    def summarise(self, answer: Answer) -> Summary:
        return answers.summarise(answer)

    def as_tensor(self, answer: Answer) -> Sequence[Any]:
        return list(answer["probabilities"])

    def findings(self, answer: Answer) -> dict[str, float]:
        return {UNFAMILIAR if answer["unfamiliar"] else answer["label"]: answer["confidence"]}

    def columns(self, coverage: float | None) -> list[str]:
        plain = ["label", "confidence", "entropy", "disagreement", "unfamiliar"]
        return [*plain, "label_set", "coverage"] if coverage else plain

    def measure_answers(self, answers: Sequence[Answer], labels: Array) -> Report:
        return evaluation.measure(answers, labels, self.names)

    def mistake(self, answer: Answer, label: Any) -> float | None:
        return None if answer["index"] == label else float(answer["confidence"])

    def plot(self, measured: Mapping[str, Any]) -> Plot:
        return evaluation.plot(measured)

    def describe(self) -> Report:
        return reports.describe(self.names)

    def describe_members(self, scored: Scored) -> list[dict[str, float]]:
        return [{"accuracy": a} for a in member_accuracy(scored.outputs, scored.labels).tolist()]

    def describe_scores(self, scored: Scored, names: Sequence[str]) -> Report:
        return reports.recalls(scored, self.names, self.warnings(scored, names))

    def account(
        self, scored: Scored, names: Sequence[str], choice: Choice, chosen: Selection
    ) -> Report:
        return reports.account(self.select, scored, names, choice, chosen)
