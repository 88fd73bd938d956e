"""Whether other preprocessing, or another class order, would make a classifier far better."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from covey_core.arrays import Array
from covey_tasks.remedies import FAR_BETTER, OtherPreprocessing, Remedy, better_order, far_better


def diagnose(
    answers: Array, labels: Array, classes: Sequence[str], options: Iterable[OtherPreprocessing]
) -> str | None:
    """Only the best remedy is named: a mis-fed member can also look shuffled, and the reverse."""
    right = answers == labels
    if right.mean() > 1 - FAR_BETTER:
        return None
    remedies = [*_better_feeds(options, labels, right), *better_order(answers, labels, classes)]
    if not remedies:
        return None
    accuracy, how = max(remedies, key=lambda remedy: remedy[0])
    return f"scores {right.mean():.0%}, but {accuracy:.0%} {how}"


def _better_feeds(
    options: Iterable[OtherPreprocessing], labels: Array, right: Array
) -> Iterator[Remedy]:
    """An option that is not ahead stops early."""
    for option, rows, blocks in options:
        found: list[bool] = []
        for block in blocks:
            found += (block.argmax(axis=1) == labels[rows[len(found) :][: len(block)]]).tolist()
            if sum(found) - right[rows[: len(found)]].sum() < FAR_BETTER * len(found):
                break
        else:
            if far_better(np.array(found), right[rows]):
                advice = "If that is how it was trained, add it again with that option."
                yield float(np.mean(found)), f"with {option}. {advice}"
