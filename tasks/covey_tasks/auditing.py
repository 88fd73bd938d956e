"""Finding a pool's wrong labels, from scores by members that were not fitted on them."""

from collections import defaultdict
from dataclasses import dataclass

from covey_core.errors import Conflict
from covey_core.pool import Pool
from covey_core.pool.parts import digest_of
from covey_tasks import task_of


@dataclass(frozen=True)
class Suspect:
    """A `row` of the pool's samples. `doubt` runs from 0 to 1. `twin` names the very same input
    under another label. The copy that the scores bear out has its own label as the `likely` one."""

    row: int
    file: str
    label: str
    likely: str
    doubt: float
    twin: str | None = None


def suspects_of(pool: Pool) -> list[Suspect]:
    """The worst first. It reads every sample, so call it on a thread."""
    task = task_of(pool.task)
    doubts = task.reports.doubts(pool.both_splits())
    if doubts is None:
        raise Conflict(
            f"covey cannot audit labels of the task {task.kind}: where a model and a label differ "
            "there, the model is usually the one at fault. `covey evaluate --sheet` shows those.",
            "cannot_label",
        )
    samples = pool.samples()
    labels = list(map(task.data.label_text, samples.labels))
    names = [""] * len(labels) if samples.names is None else samples.names.tolist()
    names = [name or f"sample {row}" for row, name in enumerate(names)]
    copies = defaultdict(list)
    for row, stored in enumerate(samples.inputs if task.vocabulary() else ()):
        copies[digest_of(stored)].append(row)
    twins = {
        row: other
        for rows in copies.values()
        for row in rows
        if (other := next((r for r in rows if labels[r] != labels[row]), None)) is not None
    }
    suspects = [
        Suspect(
            row, names[row], labels[row], likely, doubt, names[twins[row]] if row in twins else None
        )
        for row, likely, doubt in doubts
    ]
    suspects += [
        Suspect(row, names[row], labels[row], labels[row], 0.0, names[twins[row]])
        for row in sorted(twins.keys() - {suspect.row for suspect in suspects})
    ]
    return sorted(suspects, key=lambda suspect: -suspect.doubt)
