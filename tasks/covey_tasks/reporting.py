"""The part of a task that describes a pool and a choice of its members, for the commands."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from covey_core.names import printable
from covey_core.pool import Scored
from covey_core.text import percent, table
from covey_selector.search.choice import Selection
from covey_tasks.choosing import Choice, Selector
from covey_tasks.remedies import OtherPreprocessing
from covey_tasks.shown import Report

FEW_IN_A_CLASS = 10
_MOST_CLASS_ROWS = 30


class Doubt(NamedTuple):
    """A sample whose label the scores contradict, how strongly from 0 to 1, and what they say."""

    row: int
    likely: str
    strength: float


class PoolReports:
    """These defaults work from the selector's own measure."""

    def __init__(self, selector: Selector, heading: str, names: tuple[str, ...] = ()) -> None:
        self.selector = selector
        self.heading = heading
        self.names = names

    def describe(self) -> Report:
        return Report({"classes": list(self.names)} if self.names else {}, [self.heading])

    def describe_members(self, scored: Scored) -> list[dict[str, float]]:
        """Each member's figures. The first one is shown, as `member_figure` writes it."""
        title = self.selector.measure.title.lower()
        return [{title: self._figure(scored, [member])} for member in range(len(scored.outputs))]

    def member_figure(self, name: str, value: float) -> str:
        return self.selector.measure.text(value)

    def describe_scores(self, scored: Scored, members: Sequence[str]) -> Report:
        return Report({}, warnings=self.selector.warnings(scored, members))

    def doubts(self, scored: Scored) -> list[Doubt] | None:
        """None if this task's labels cannot be audited."""
        return None

    def diagnose(
        self, scored: Scored, member: int, options: Iterable[OtherPreprocessing]
    ) -> str | None:
        """If the member seems to have been added wrongly: the words that follow its name."""
        return None

    def account(
        self, scored: Scored, members: Sequence[str], choice: Choice, chosen: Selection
    ) -> Report:
        """Why these members were chosen, for `covey select`."""
        measure = self.selector.measure
        curve = [self._figure(scored, chosen.order[: n + 1]) for n in range(chosen.k)]
        rows = [(n + 1, members[m], measure.text(curve[n])) for n, m in enumerate(chosen.members)]
        title = measure.title.lower()
        lines = [table(["step", "member", title], rows), *filter(None, [chosen.alone])]
        return Report({title: curve}, lines, self.selector.warnings(scored, members))

    def against_time(
        self, scored: Scored, members: Sequence[str], chosen: Selection, times: Sequence[float]
    ) -> Report:
        """Each member, and the chosen ensemble: its figure, and its work for an input in ms."""
        if chosen.cascade:
            figure, reach = chosen.cascade.accuracy, chosen.cascade.reach
        else:
            figure, reach = self._figure(scored, chosen.members), [1.0] * chosen.k
        work = sum(times[m] * share for m, share in zip(chosen.members, reach, strict=True))
        measure = self.selector.measure
        title = measure.title.lower()
        alone = [(name, self._figure(scored, [m]), times[m]) for m, name in enumerate(members)]
        alone.sort(key=lambda each: each[2])
        value = {
            "members": [{"name": name, title: each, "ms": ms} for name, each, ms in alone],
            "ensemble": {title: figure, "ms": work},
        }
        every = [*alone, ("the chosen ensemble", figure, work)]
        rows = [(name, measure.text(each), f"{ms:.3g}") for name, each, ms in every]
        caveat = "These samples chose the ensemble, so they flatter it a little."
        return Report(value, [table(["member", title, "ms an input"], rows), caveat])

    def _per_class(
        self,
        heading: str,
        figure: str,
        counts: Sequence[int],
        values: Sequence[float],
        warnings: Sequence[str],
    ) -> Report:
        """Each class's samples, and its value of the figure."""
        every = list(zip(self.names, counts, values, strict=True))
        rows = [row for row in every if row[1]]
        if len(rows) > _MOST_CLASS_ROWS:
            rows = sorted(rows, key=lambda row: row[2])[:_MOST_CLASS_ROWS]
            heading += f" (the lowest {_MOST_CLASS_ROWS}; --json has all)"
        cells = [(printable(name), count, percent(value)) for name, count, value in rows]
        lines = ["", f"{heading}:", table(["class", "samples", figure.replace("_", " ")], cells)]
        listed = [{"class": name, "samples": n, figure: v if n else None} for name, n, v in every]
        return Report({"per_class": listed}, lines, warnings)

    def _scarce(self, counts: Sequence[int]) -> tuple[list[str], list[str]]:
        """The classes that have no samples, and those that have few."""
        pairs = list(zip(self.names, counts, strict=True))
        return [c for c, n in pairs if not n], [c for c, n in pairs if 0 < n < FEW_IN_A_CLASS]

    def _figure(self, scored: Scored, members: Sequence[int]) -> float:
        return self.selector.quality(scored.of(members))[self.selector.measure.field]
