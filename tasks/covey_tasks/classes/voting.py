"""Classifiers' votes: the answer is the mean of their probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.pool import Pool, Scored
from covey_selector import conformal
from covey_selector.classes import stopping, uncertainty
from covey_selector.classes.cascade import cascade_vote
from covey_selector.classes.voting import soft_vote
from covey_selector.precision import Promise, promise
from covey_tasks.classes.answers import ClassAnswer, ClassVote
from covey_tasks.classes.familiarity import Familiarity, distance_reader
from covey_tasks.voting import Options, Vote, Voting, conformal_quantile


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

    def as_served(self, outputs: Array, thresholds: Sequence[float]) -> tuple[Array, Array]:
        return cascade_vote(outputs, thresholds)

    def _total(self, votes: Sequence[Vote]) -> Array:
        total: Array = np.add.reduce(np.array([v.outputs[MAIN] for v in votes], np.float64))
        return total


class ClassVoting(Voting[ClassAnswer, Calibration]):
    options = ("top", "coverage")
    stopping = ByLead()
    tells_unfamiliar = True
    promises_precision = True

    def reader(self, pool: Pool, member: int) -> Callable[[Outputs], Outputs] | None:
        return distance_reader(pool, member)

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Calibration:
        if not pool.is_scored:
            return Calibration(np.empty(0))
        vote = soft_vote(pool.selection.outputs, members)
        temperature = uncertainty.fit_temperature(vote, pool.selection.labels)
        familiarity = Familiarity(pool, members, uncertainty.entropy(vote), false_alarms)
        held = pool.calibration
        tempered = uncertainty.tempered(soft_vote(held.outputs, members), temperature)
        return Calibration(conformal.label_scores(tempered, held.labels), temperature, familiarity)

    def combine(
        self, votes: Sequence[Vote], calibration: Calibration, options: Options
    ) -> ClassAnswer:
        mean, entropy, disagreement = uncertainty.doubts([v.outputs[MAIN] for v in votes])
        index, values = int(mean.argmax()), mean.tolist()
        answer: ClassAnswer = {
            "label": self.names[index],
            "index": index,
            "confidence": values[index],
            "probabilities": values,
            "entropy": entropy,
            "disagreement": disagreement,
            "unfamiliar": None,
            "novelty": None,
            "sure": None,
        }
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

    def promise(self, scored: Scored, thresholds: Sequence[float], precision: float) -> Promise:
        answers, _ = cascade_vote(scored.outputs, thresholds)
        return promise(answers.max(axis=1), answers.argmax(axis=1) == scored.labels, precision)

    def explain(self, vote: Vote) -> ClassVote:
        row = vote.outputs[MAIN]
        index, values = int(row.argmax()), row.tolist()
        return {
            "label": self.names[index],
            "index": index,
            "confidence": values[index],
            "probabilities": values,
        }

    def agrees(self, votes: Sequence[Vote], answer: ClassAnswer) -> list[bool]:
        return [int(vote.outputs[MAIN].argmax()) == answer["index"] for vote in votes]
