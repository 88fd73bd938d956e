"""Choosing among members that give intervals, and saying why."""

from collections.abc import Sequence

import numpy as np

from covey_core.names import printable
from covey_core.pool import Scored
from covey_core.text import percent, table
from covey_selector.intervals import (
    INTERVAL_METHODS,
    coverage_and_width,
    median_vote,
    select_intervals,
)
from covey_selector.search.choice import Selection
from covey_tasks.choosing import Choice, Selector
from covey_tasks.reporting import Doubt, PoolReports
from covey_tasks.shown import Measure, Report


class IntervalSelector(Selector):
    methods = INTERVAL_METHODS
    measure = Measure(
        "validation_width", "Mean width", "Mean width", False, False, "before correction"
    )

    def __init__(self, scale: float, coverage: float) -> None:
        self.scale = scale
        self.coverage = coverage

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


class IntervalReports(PoolReports):
    def __init__(self, selector: IntervalSelector, target: str) -> None:
        super().__init__(selector, f"{selector.coverage:.0%} intervals for {printable(target)}")
        self._target = target

    def describe(self) -> Report:
        return Report({"target": self._target}, [self.heading])

    def describe_members(self, scored: Scored) -> list[dict[str, float]]:
        found = (coverage_and_width(bounds, scored.labels) for bounds in scored.outputs)
        return [{"coverage": coverage, "width": width} for coverage, width in found]

    def doubts(self, scored: Scored) -> list[Doubt]:
        """The targets that lie over a whole width from their interval's middle."""
        lower, upper = median_vote(scored.outputs).T
        middle, width = (lower + upper) / 2, upper - lower
        error = np.abs(scored.labels - middle)
        rows = np.flatnonzero(error > width).tolist()
        return [Doubt(r, f"{middle[r]:.4g}", float(1 - width[r] / error[r])) for r in rows]

    def member_figure(self, name: str, value: float) -> str:
        return percent(value) if name == "coverage" else f"{value:.4g}"

    def account(
        self, scored: Scored, members: Sequence[str], choice: Choice, chosen: Selection
    ) -> Report:
        """Here `accuracy` is the share of targets that the voted interval holds."""
        votes = (median_vote(scored.outputs[chosen.members[: n + 1]]) for n in range(chosen.k))
        covered, widths = zip(*(coverage_and_width(v, scored.labels) for v in votes), strict=True)
        rows = [
            (n + 1, members[member], percent(covered[n]), f"{widths[n]:.4g}")
            for n, member in enumerate(chosen.members)
        ]
        lines = [table(["step", "member", "coverage", "mean width"], rows)]
        return Report({"accuracy": covered, "width": widths}, lines)
