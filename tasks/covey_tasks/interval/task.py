"""Intervals: each member gives a lower and an upper bound, and their medians are the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from covey_core.arrays import MAIN, Array, Outputs
from covey_core.datasets.labelled import Labels
from covey_core.names import printable
from covey_core.pool import Pool, Scored
from covey_core.pool.manifest import Member
from covey_core.text import percent, table
from covey_selector import conformal
from covey_selector.intervals import (
    INTERVAL_METHODS,
    coverage_and_width,
    median_vote,
    select_intervals,
)
from covey_selector.search.choice import Selection
from covey_tasks.base import Choice, Task
from covey_tasks.interval import evaluation
from covey_tasks.interval.teacher import IntervalTeacher
from covey_tasks.shown import Entity, Field, Measure, Plot, Report, Summary
from covey_tasks.voting import Answer, Options, Vote, conformal_quantile

_ROUNDING = 1e-3


@dataclass(frozen=True)
class Interval(Task):
    """Bounds are in the units of the target column.

    `scale` is the target's standard deviation, and `coverage` the share aimed for in training.
    """

    target: str
    scale: Annotated[float, Meta(gt=0)]
    coverage: Annotated[float, Meta(gt=0, lt=1)] = 0.95

    kind = "interval"
    methods = INTERVAL_METHODS
    measure = Measure(
        "validation_width", "Mean width", "Mean width", False, False, "before correction"
    )
    answer_name = "Interval"
    answer_fields: ClassVar[Mapping[str, Field]] = dict.fromkeys(
        ("lower", "upper", "estimate", "coverage"), Field(float)
    )
    tensor = ("interval", "FP64")
    entities = (
        Entity(
            "sensor",
            "estimate",
            "{{ value_json.estimate }}",
            {"state_class": "measurement"},
            ("time", "lower", "upper", "degraded", "generation"),
        ),
    )
    fewest_samples = 40

    @property
    def shape(self) -> tuple[int, ...]:
        return (2,)

    def valid(self, outputs: Outputs) -> Array:
        rows = outputs[MAIN]
        mask: Array = np.isfinite(rows).all(axis=1) & (rows[:, 0] <= rows[:, 1])
        return mask

    def allowed_error(self, member: Member, expected: Array) -> tuple[float, float]:
        """Rounding errors are in the target's units, so neither large nor small ones loosen it."""
        return _ROUNDING, self.scale + float(np.abs(expected).max()) / 100

    def read_labels(self, labels: Labels) -> Array:
        return labels.numbers()

    def label_text(self, label: Any) -> str:
        return _short(label)

    def teacher(self) -> IntervalTeacher:
        return IntervalTeacher(self)

    def select(self, scored: Scored, choice: Choice) -> Selection:
        return select_intervals(
            scored.outputs,
            scored.labels,
            choice.k,
            choice.method,
            scale=self.scale,
            coverage=self.coverage,
            seed=choice.seed,
            tolerance=choice.tolerance,
        )

    def quality(self, scored: Scored) -> dict[str, float]:
        covered, width = coverage_and_width(median_vote(scored.outputs), scored.labels)
        return {"validation_coverage": covered, self.measure.field: width}

    @property
    def usual_coverage(self) -> float:
        return self.coverage

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Array:
        if not pool.is_scored:
            return np.empty(0)
        kept = pool.calibration.of(members)
        return conformal.interval_scores(median_vote(kept.outputs), kept.labels)

    def combine(self, votes: Sequence[Vote], calibration: Array, options: Options) -> Answer:
        coverage = options.coverage or self.coverage
        bounds = median_vote(np.array([vote.outputs[MAIN] for vote in votes]))
        bounds = conformal.corrected(bounds, conformal_quantile(calibration, coverage))
        return {**_answer(bounds), "coverage": coverage}

    def explain(self, vote: Vote) -> Answer:
        return _answer(vote.outputs[MAIN])

    def agrees(self, votes: Sequence[Vote], answer: Answer) -> list[bool]:
        bounds = (vote.outputs[MAIN].tolist() for vote in votes)
        return [lower <= answer["estimate"] <= upper for lower, upper in bounds]

    def summarise(self, answer: Answer) -> Summary:
        lower, upper, estimate = answer["lower"], answer["upper"], answer["estimate"]
        span = f"{_short(lower)} to {_short(upper)}"
        whole = "coverage" in answer  # a member's own bounds promise nothing
        return Summary(
            title=_short(estimate) if whole else span,
            text=f"{estimate:.6g} ({lower:.6g} to {upper:.6g})",
            note=f"{span}, at coverage {answer['coverage']:.0%}" if whole else "",
            flags=("degraded",) if answer.get("degraded") else (),
            bar=(lower, upper),
        )

    def as_tensor(self, answer: Answer) -> Sequence[Any]:
        return [answer["lower"], answer["upper"]]

    def measure_answers(self, answers: Sequence[Answer], labels: Array) -> Report:
        return evaluation.measure(answers, labels)

    def mistake(self, answer: Answer, label: Any) -> float | None:
        outside = float(max(answer["lower"] - label, label - answer["upper"]))
        return outside if outside > 0 else None

    def plot(self, measured: Mapping[str, Any]) -> Plot:
        return evaluation.plot(measured)

    def describe(self) -> Report:
        line = f"{self.coverage:.0%} intervals for {printable(self.target)}"
        return Report({"target": self.target}, [line])

    def describe_members(self, scored: Scored) -> list[dict[str, float]]:
        found = (coverage_and_width(bounds, scored.labels) for bounds in scored.outputs)
        return [{"coverage": coverage, "width": width} for coverage, width in found]

    def member_figure(self, name: str, value: float) -> str:
        return percent(value) if name == "coverage" else f"{value:.4g}"

    def account(
        self, scored: Scored, names: Sequence[str], choice: Choice, chosen: Selection
    ) -> Report:
        """Here `accuracy` is the share of targets that the voted interval holds."""
        votes = (median_vote(scored.outputs[chosen.members[: n + 1]]) for n in range(chosen.k))
        covered, widths = zip(*(coverage_and_width(v, scored.labels) for v in votes), strict=True)
        rows = [
            (n + 1, names[member], percent(covered[n]), f"{widths[n]:.4g}")
            for n, member in enumerate(chosen.members)
        ]
        lines = [table(["step", "member", "coverage", "mean width"], rows)]
        return Report({"accuracy": covered, "width": widths}, lines)


def _answer(bounds: Array) -> Answer:
    lower, upper = bounds.tolist()
    return {"lower": lower, "upper": upper, "estimate": (lower + upper) / 2}


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:,.4g}"
