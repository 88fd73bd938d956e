"""Several labels as an answer: how votes make one, and how it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from typing_extensions import TypedDict

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.errors import BadInput
from covey_core.pool import Pool
from covey_selector import labels as several
from covey_selector.classes.uncertainty import entropy
from covey_tasks.answers import AnswerView, Novelty, Probabilities, Unfamiliar, flags_of
from covey_tasks.classes.answers import UNFAMILIAR_ENTITY
from covey_tasks.classes.familiarity import Familiarity, distance_reader
from covey_tasks.shown import UNFAMILIAR, Entity, Summary
from covey_tasks.voting import Options, Vote, Voting


class LabelsVote(TypedDict):
    labels: Annotated[list[str], "Those that reach their threshold, the likeliest first."]
    probabilities: Probabilities


class LabelsAnswer(LabelsVote):
    thresholds: Annotated[list[float], "One a class, fitted for these voters."]
    unfamiliar: Unfamiliar
    novelty: Novelty


@dataclass(frozen=True)
class Calibration:
    thresholds: Array
    familiarity: Familiarity | None = None


class LabelsVoting(Voting[LabelsAnswer, Calibration]):
    tells_unfamiliar = True

    def reader(self, pool: Pool, member: int) -> Callable[[Outputs], Outputs] | None:
        return distance_reader(pool, member)

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Calibration:
        if not pool.is_scored:
            return Calibration(np.full(len(self.names), several.USUAL_THRESHOLD))
        vote = pool.selection.of(members).outputs.mean(axis=0)
        familiarity = Familiarity(pool, members, entropy(vote), false_alarms)
        return Calibration(several.thresholds(vote, pool.selection.labels), familiarity)

    def combine(
        self, votes: Sequence[Vote], calibration: Calibration, options: Options
    ) -> LabelsAnswer:
        if options.coverage:
            raise BadInput(
                "Coverage is for one class or a number, and this pool gives several labels. "
                "Leave it out.",
                "coverage_unavailable",
            )
        mean = np.mean([vote.outputs[MAIN] for vote in votes], axis=0)
        answer: LabelsAnswer = {
            **self._vote(mean, calibration.thresholds),
            "thresholds": calibration.thresholds.tolist(),
            "unfamiliar": None,
            "novelty": None,
        }
        if calibration.familiarity:
            judged = calibration.familiarity.judge(votes, float(entropy(mean)))
            answer["unfamiliar"], answer["novelty"] = judged
        return answer

    def explain(self, vote: Vote) -> LabelsVote:
        return self._vote(vote.outputs[MAIN], several.USUAL_THRESHOLD)

    def _vote(self, row: Array, thresholds: Array | float) -> LabelsVote:
        present = sorted(np.flatnonzero(row >= thresholds), key=lambda index: -row[index])
        return {"labels": [self.names[index] for index in present], "probabilities": row.tolist()}

    def agrees(self, votes: Sequence[Vote], answer: LabelsAnswer) -> list[bool]:
        thresholds, said = np.array(answer["thresholds"]), marks_of(answer)
        return [bool(((vote.outputs[MAIN] >= thresholds) == said).all()) for vote in votes]


class LabelsView(AnswerView[LabelsAnswer]):
    tensor_name = "probabilities"

    def findings(self, answer: LabelsAnswer) -> dict[str, float]:
        """A mixture of known sounds is often unfamiliar, so that counts only without a label."""
        other = {UNFAMILIAR: 1 - max(answer["probabilities"])} if answer["unfamiliar"] else {}
        return self._present(answer) or other

    def _present(self, answer: LabelsAnswer) -> dict[str, float]:
        return {name: answer["probabilities"][self.names.index(name)] for name in answer["labels"]}

    def summarise(self, answer: LabelsAnswer) -> Summary:
        found = self._present(answer)
        flags = flags_of(answer)
        listed = ", ".join(f"{name} ({p:.1%})" for name, p in found.items())
        title = ", ".join(name for name in self.names if name in found) or "nothing"
        return Summary(title, "; ".join([listed or title, *flags]), listed, flags, claim=title)

    def as_tensor(self, answer: LabelsAnswer) -> Sequence[float]:
        return list(answer["probabilities"])

    def columns(self, coverage: float | None) -> list[str]:
        return ["labels", "unfamiliar"]

    def announced(self) -> Sequence[Entity]:
        template = "{{ (value_json.labels | join(', '))[:255] or 'nothing' }}"
        return Entity("sensor", "labels", template), UNFAMILIAR_ENTITY


def marks_of(answer: LabelsAnswer) -> Array:
    """Whether the answer gives each class."""
    marks: Array = np.array(answer["probabilities"]) >= answer["thresholds"]
    return marks
