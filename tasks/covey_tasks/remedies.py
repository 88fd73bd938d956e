"""A member that is mis-fed, or whose classes are misnamed, only looks weak. What would mend it?"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covey_core.arrays import Array

FAR_BETTER = 0.05
_LEAST_Z = 2.5

Remedy = tuple[float, str]
"""The accuracy that a change gives, and the words for it."""


class OtherPreprocessing(NamedTuple):
    """A member's first output on these samples, had it been added with this option.

    The member runs only as the blocks are taken.
    """

    option: str
    rows: Array
    blocks: Iterator[Array]


def far_better(new: Array, old: Array) -> bool:
    """By five points or more, and by more than chance in McNemar's test."""
    lead, differing = int(new.sum()) - int(old.sum()), int((new != old).sum())
    return lead >= max(FAR_BETTER * len(old), _LEAST_Z * math.sqrt(differing), 1)


def better_order(answers: Array, labels: Array, classes: Sequence[str]) -> Iterator[Remedy]:
    """An order is fitted on half of the samples and judged on the others, both ways round."""
    by_class = np.argsort(labels, kind="stable")
    right = np.zeros(len(labels), bool)
    for seen, unseen in ((by_class[::2], by_class[1::2]), (by_class[1::2], by_class[::2])):
        meaning = _meanings(answers[seen], labels[seen], len(classes))
        right[unseen] = meaning[answers[unseen]] == labels[unseen]
    if not far_better(right, answers == labels):
        return
    meaning = _meanings(answers, labels, len(classes))
    moved = [i for i in np.argsort(-np.bincount(answers)) if meaning[i] != i and i in answers][:3]
    examples = ", ".join(f"{classes[i]!r} for {classes[meaning[i]]!r}" for i in moved)
    advice = "Check the labels, or add it again with --classes in the order of its outputs."
    yield float(right.mean()), f"in another class order: it says {examples}. {advice}"


def _meanings(answers: Array, labels: Array, classes: int) -> Array:
    """The class that each output stands for, pairing the commonest confusions first."""
    pairs, counts = np.unique(np.stack([answers, labels], axis=1), axis=0, return_counts=True)
    meaning: dict[int, int] = {}
    used = set()
    for answer, label in pairs[np.lexsort((pairs[:, 0] != pairs[:, 1], -counts))].tolist():
        if answer not in meaning and label not in used:
            meaning[answer] = label
            used.add(label)
    return np.array([meaning.get(output, output) for output in range(classes)])
