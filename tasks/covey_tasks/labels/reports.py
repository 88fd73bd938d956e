"""What the commands say of a scored pool that gives several labels at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey_core.names import printable
from covey_core.pool import Scored
from covey_core.text import percent, some, table
from covey_selector.labels import USUAL_THRESHOLD, average_precision
from covey_tasks.reporting import Doubt, PoolReports
from covey_tasks.shown import Report

_FEW_IN_A_CLASS = 10
_MOST_ROWS = 30


class LabelsReports(PoolReports):
    def doubts(self, scored: Scored) -> list[Doubt]:
        """By the class on which the vote and the labels differ most."""
        vote, found = scored.outputs.mean(axis=0), []
        leads = 2 * np.abs(vote - scored.labels).max(axis=1) - 1
        for row in np.flatnonzero(leads > 0).tolist():
            likely = ", ".join(self.names[index] for index in np.flatnonzero(vote[row] > 0.5))
            found.append(Doubt(row, likely or "nothing", float(leads[row])))
        return found

    def describe_scores(self, scored: Scored, members: Sequence[str]) -> Report:
        """How well the vote of all members ranks each class."""
        counts = scored.labels.sum(axis=0).tolist()
        precisions = average_precision(scored.outputs.mean(axis=0), scored.labels).tolist()
        every: list[dict[str, Any]] = [
            {"class": name, "samples": count, "average_precision": value if count else None}
            for name, count, value in zip(self.names, counts, precisions, strict=True)
        ]
        rows, heading = [row for row in every if row["samples"]], "The vote of all members"
        if len(rows) > _MOST_ROWS:
            rows = sorted(rows, key=lambda row: row["average_precision"])[:_MOST_ROWS]
            heading += f" (the lowest {_MOST_ROWS}; --json has all)"
        cells = [
            (printable(r["class"]), r["samples"], percent(r["average_precision"])) for r in rows
        ]
        warnings = []
        if absent := [row["class"] for row in every if not row["samples"]]:
            warnings.append(f"No sample has {some(absent)}, so the threshold is {USUAL_THRESHOLD}.")
        if few := [row["class"] for row in every if 0 < row["samples"] < _FEW_IN_A_CLASS]:
            warnings.append(
                f"There are under {_FEW_IN_A_CLASS} samples of {some(few)}: too few for a sound "
                "threshold. Label more."
            )
        lines = ["", f"{heading}:", table(["class", "samples", "average precision"], cells)]
        return Report({"per_class": every}, lines, warnings)
