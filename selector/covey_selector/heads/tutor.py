"""The best head labels unlabelled inputs, and the other heads are fitted on those too.

The tutor has seen every label, so its labels would flatter a pupil's out-of-fold scores. Each group
is therefore left out of both fits. Ridge regression gives that in closed form as well.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from covey_selector.arrays import Array
from covey_selector.heads.groups import near_any, rows_by_group, unlike_all
from covey_selector.heads.kernel import (
    RIDGES,
    Fitted,
    Problem,
    Regression,
    Solution,
    best_of,
    fit_all,
    kernel_of,
    landmark_rows,
)
from covey_selector.novelty import unit

MOST_LABELS = 2000  # beyond these, a tutor adds little and takes long
# A few labels cannot choose the kernel that suits many inputs, so this one is always tried.
_USUAL_SETTING = (False, 1.5)


@dataclass(frozen=True)
class _Teaching:
    """The tutor's `targets`, and for each group: which of them change without it, and by what."""

    targets: Array
    changes: dict[int, tuple[Array, Array]]


def fit_with_tutor(
    features: Mapping[str, Array],
    unlabelled: Mapping[str, Array],
    problem: Problem,
    absent: str | None = None,
) -> tuple[dict[str, Fitted], str | None]:
    """A head for each name, and the tutor's name if there was anything to teach.

    The name `absent` gets no head, but may be the tutor. Its features are all zero for the
    labelled rows that it has never seen.
    """
    fitted = fit_all({name: x for name, x in features.items() if name != absent}, problem)
    everything = np.arange(len(problem.targets))
    candidates = {name: (fitted[name], everything) for name in fitted if name in unlabelled}
    if absent and len(rows := np.flatnonzero(features[absent].any(axis=1))) > 1:
        candidates[absent] = fit_all({"": features[absent][rows]}, problem.of(rows))[""], rows
    if len(candidates) < 2 or len(everything) > MOST_LABELS:
        return fitted, None

    def brier(name: str) -> float:
        fit, rows = candidates[name]
        return float(np.square(fit.out_of_fold - problem.targets[rows]).mean())

    tutor = min(candidates, key=brier)
    pupils = [name for name in candidates if name not in (tutor, absent)]
    # The twin of a labelled input would lend a pupil the tutor's skill on that very input.
    labelled, others = (np.hstack([unit(x[n]) for n in pupils]) for x in (features, unlabelled))
    fit, rows = candidates[tutor]
    # What is unlike anything labelled may be of no class, and must not be taught as one.
    foreign = unlike_all(features[tutor][rows], problem.groups[rows], unlabelled[tutor])
    new = ~foreign & ~near_any(labelled, problem.strata, others)
    if new.any():
        teaching = _teach(fit, features[tutor][rows], problem.of(rows), unlabelled[tutor][new])
        for name in pupils:
            x = np.vstack([features[name], unlabelled[name][new]])
            fitted[name] = best_of(_solutions(fitted[name], x, problem, teaching), problem)
    return fitted, tutor


def _teach(tutor: Fitted, features: Array, problem: Problem, unlabelled: Array) -> _Teaching:
    link, regression = problem.link, Regression(tutor.head, features)
    errors = problem.targets - regression.solve(tutor.ridge, problem.targets, problem.groups)[1]
    influence = regression.influence(tutor.ridge, unlabelled)
    scores = influence @ problem.targets
    targets, changes = link.taught(tutor.gain * scores * problem.lifts[0] + tutor.head.bias), {}
    for rows in rows_by_group(problem.groups):
        without = (scores - influence[:, rows] @ errors[rows]) * problem.lifts[1][rows[0]]
        change = link.taught(tutor.gain * without + tutor.head.bias)
        change -= targets
        changed = np.flatnonzero(change.any(axis=1))
        changes[int(problem.groups[rows[0]])] = changed, change[changed].astype(np.float16)
    return _Teaching(targets, changes)


def _solutions(
    alone: Fitted, features: Array, problem: Problem, teaching: _Teaching
) -> Iterator[Solution]:
    """`features` holds the labelled rows and then the unlabelled ones."""
    count, classes = problem.targets.shape
    targets = np.vstack([problem.targets, teaching.targets])
    strata = np.concatenate([problem.strata, teaching.targets.argmax(axis=1)])
    groups = np.concatenate([problem.groups, -1 - np.arange(len(teaching.targets))])
    marks = features[landmark_rows(strata, features.shape[1], classes)]
    for setting in dict.fromkeys([alone.setting, _USUAL_SETTING]):
        kernel = kernel_of(marks, alone.head.scale > 0, classes, *setting)
        regression = Regression(kernel, features)
        for ridge in RIDGES:
            weights, scores = regression.solve(ridge, targets, groups)
            influence = regression.influence(ridge, features[:count])
            for group, (changed, change) in teaching.changes.items():
                rows = np.flatnonzero(problem.groups == group)
                own = np.eye(len(rows)) - influence[np.ix_(rows, rows)]
                scores[rows] += np.linalg.solve(own, influence[rows][:, count + changed] @ change)
            yield Solution(kernel, setting, ridge, weights, scores[:count])
