"""An interval as an answer: how votes make one, and how it reads."""

from collections.abc import Sequence

import numpy as np
from typing_extensions import TypedDict

from covey_core.arrays import MAIN, Array
from covey_core.pool import Pool
from covey_selector import conformal
from covey_selector.intervals import median_vote
from covey_tasks.answers import AnswerView, flags_of
from covey_tasks.shown import Entity, Summary
from covey_tasks.voting import Options, Vote, Voting, conformal_quantile


class IntervalVote(TypedDict):
    lower: float
    upper: float
    estimate: float


class IntervalAnswer(IntervalVote):
    coverage: float


class IntervalVoting(Voting[IntervalAnswer, Array]):
    options = ("coverage",)
    usual_coverage: float

    def __init__(self, coverage: float) -> None:
        super().__init__()
        self.usual_coverage = coverage

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Array:
        if not pool.is_scored:
            return np.empty(0)
        held = pool.calibration.of(members)
        return conformal.interval_scores(median_vote(held.outputs), held.labels)

    def combine(
        self, votes: Sequence[Vote], calibration: Array, options: Options
    ) -> IntervalAnswer:
        coverage = options.coverage or self.usual_coverage
        bounds = median_vote(np.array([vote.outputs[MAIN] for vote in votes]))
        bounds = conformal.corrected(bounds, conformal_quantile(calibration, coverage))
        return {**_vote(bounds), "coverage": coverage}

    def explain(self, vote: Vote) -> IntervalVote:
        return _vote(vote.outputs[MAIN])

    def agrees(self, votes: Sequence[Vote], answer: IntervalAnswer) -> list[bool]:
        bounds = (vote.outputs[MAIN].tolist() for vote in votes)
        return [lower <= answer["estimate"] <= upper for lower, upper in bounds]


class IntervalView(AnswerView[IntervalAnswer]):
    tensor_name = "interval"
    tensor_type = "FP64"

    def summarise(self, answer: IntervalAnswer) -> Summary:
        lower, upper, estimate = answer["lower"], answer["upper"], answer["estimate"]
        span = f"{short_number(lower)} to {short_number(upper)}"
        whole = "coverage" in answer  # a member's own bounds promise nothing
        return Summary(
            title=short_number(estimate) if whole else span,
            text=f"{estimate:.6g} ({lower:.6g} to {upper:.6g})",
            note=f"{span}, at coverage {answer['coverage']:.0%}" if whole else "",
            flags=flags_of(answer),
            bar=(lower, upper),
        )

    def as_tensor(self, answer: IntervalAnswer) -> Sequence[float]:
        return [answer["lower"], answer["upper"]]

    def columns(self, coverage: float | None) -> list[str]:
        return ["lower", "upper", "estimate", "coverage"]

    def announced(self) -> Sequence[Entity]:
        attributes = ("time", "lower", "upper", "degraded", "generation")
        measured = {"state_class": "measurement"}
        return [Entity("sensor", "estimate", "{{ value_json.estimate }}", measured, attributes)]


def _vote(bounds: Array) -> IntervalVote:
    lower, upper = bounds.tolist()
    return {"lower": lower, "upper": upper, "estimate": (lower + upper) / 2}


def short_number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:,.4g}"
