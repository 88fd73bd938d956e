"""Which unlabelled inputs to ask about first: the most typical of each look."""

from collections.abc import Sequence

import numpy as np

from covey_selector.arrays import Array
from covey_selector.novelty import unit

_SECOND_EXAMPLE = 0.15  # what it is worth, against the first one of a look


def typical_order(features: Array, labelled: Sequence[int], count: int) -> list[int]:
    """Up to `count` rows of N×D features, other than the `labelled` ones, the most useful first.

    Each is the row that most raises how like the others are to their nearest chosen one (greedy
    facility location). So any start of the order is a good choice, as cluster centres would be.
    The second nearest counts too, so that a common look gets two examples before a rare one gets
    its first.
    """
    points = unit(features)
    alike = np.maximum(points @ points.T, 0) ** 2
    nearest, second = np.zeros((2, len(points)), np.float32)
    chosen: list[int] = []
    for step in range(min(len(points), len(labelled) + count)):
        if step < len(labelled):
            row = labelled[step]
        else:
            gains = np.maximum(alike - nearest, 0).sum(axis=1)
            gains += _SECOND_EXAMPLE * (np.clip(alike, second, nearest) - second).sum(axis=1)
            gains[chosen] = -1
            row = int(gains.argmax())
        chosen.append(row)
        second = np.clip(alike[row], second, nearest)
        nearest = np.maximum(alike[row], nearest)
    return chosen[len(labelled) :]
