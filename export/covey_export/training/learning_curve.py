"""Whether more labels would help: a head's out-of-fold accuracy on half of them, and on all."""

import numpy as np

from covey_core.arrays import MAIN
from covey_core.text import some
from covey_export.training.base import Fit
from covey_export.training.heads.fitting import problem_of
from covey_selector.heads.kernel import fit_all
from covey_tasks import Task

_WORTH_IT = 0.01  # of accuracy, from doubling the labels


def advice_on_labels(task: Task, fit: Fit) -> str:
    labels, problem = fit.samples.labels, problem_of(task, fit.samples)
    if lacking := [name for index, name in enumerate(task.vocabulary()) if index not in labels]:
        return f"There is no label of {some(lacking)} yet, so the pool never answers that."
    heads = [
        (m.scores[MAIN].argmax(1) == labels, m.training_features) for m in fit.members if m.scores
    ]
    right, features = max(heads, key=lambda head: head[0].sum())
    assert features is not None
    # Each class's groups are dealt into two halves.
    first = np.unique(problem.groups, return_index=True)[1]
    dealt = problem.groups[first[np.argsort(labels[first], kind="stable")]]
    in_first_half = np.isin(problem.groups, dealt[::2])
    right_on_half = 0
    for rows in (np.flatnonzero(in_first_half), np.flatnonzero(~in_first_half)):
        scores = fit_all({"": features[rows]}, problem.of(rows))[""].out_of_fold
        right_on_half += int((scores.argmax(1) == labels[rows]).sum())
    now, before = right.mean(), right_on_half / len(labels)
    if right.all():
        return (
            f"All {len(labels):,} labels are told rightly from the others, so more of the same "
            "would add little. Label other light, weather and angles as they come."
        )
    figures = f"Half of these labels give {before:.0%} and all of them {now:.0%}"
    verdict = "would probably help" if now - before >= _WORTH_IT else "of the same would add little"
    weakest = min(np.unique(labels), key=lambda label: right[labels == label].mean())
    of_weakest = right[labels == weakest]
    return (
        f"{figures}, so more labels {verdict}. The weakest class is {task.vocabulary()[weakest]}: "
        f"{of_weakest.sum()} of its {len(of_weakest)} are told rightly."
    )
