"""What the commands say of a scored pool that gives several labels at once."""

from collections.abc import Sequence

import numpy as np

from covey_core.pool import Scored
from covey_core.text import some
from covey_selector.labels import USUAL_THRESHOLD, average_precision
from covey_tasks.reporting import FEW_IN_A_CLASS, Doubt, PoolReports
from covey_tasks.shown import Report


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
        (absent, few), warnings = self._scarce(counts), []
        if absent:
            warnings.append(f"No sample has {some(absent)}, so the threshold is {USUAL_THRESHOLD}.")
        if few:
            warnings.append(
                f"There are under {FEW_IN_A_CLASS} samples of {some(few)}: too few for a sound "
                "threshold. Label more."
            )
        heading = "The vote of all members"
        return self._per_class(heading, "average_precision", counts, precisions, warnings)
