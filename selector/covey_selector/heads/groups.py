"""Finding near duplicates, such as a camera's successive frames, and keeping them together."""

import numpy as np

from covey_selector.arrays import Array
from covey_selector.novelty import unit

# On DINOv2's features, a frame that is shifted, lit and compressed anew lies within this, and 97%
# of distinct photos of waste lie beyond it.
NEAR = 0.15
_NEIGHBOURS = 30
_BLOCK = 500
_ALWAYS_ALLOWED = 20


def near_duplicates(features: Array, labels: Array, near: float = NEAR) -> Array:
    """A group number for each row, from 0 up.

    Two rows of a class are joined if their cosine distance is under `near` times the distance
    that is usual in that class. A chain of them stops at half of a large class, and never takes
    a whole one, so that something is left to learn from. One input in two classes is one group
    too, or each copy would be scored by the other's label.
    """
    groups = np.arange(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        groups[rows] = rows[_joined(len(rows), _near_pairs(unit(features[rows]), near))]
    seen: dict[int, int] = {}
    first = np.array([seen.setdefault(hash(x.tobytes()), row) for row, x in enumerate(features)])
    with_twins = np.where(labels[first] != labels, groups[first], groups)
    if len(np.unique(with_twins)) > 1:
        groups = with_twins
    return np.unique(groups, return_inverse=True)[1]


def near_any(features: Array, labels: Array, others: Array) -> Array:
    """Mark those of `others` that are near duplicates of a labelled row, or the same."""
    others, near = unit(others), np.zeros(len(others), bool)
    for label in np.unique(labels):
        points = unit(features[labels == label])
        near |= (1 - others @ points.T).min(axis=1) < _limit(points, NEAR) + 1e-5
    return near


def unlike_all(features: Array, groups: Array, others: Array) -> Array:
    """Mark those of `others` that lie farther from every row than 95% of the rows do from the
    nearest one of another group."""
    points = unit(features)
    among = np.where(groups[:, None] == groups, 2, 1 - points @ points.T).min(axis=1)
    return np.asarray((1 - unit(others) @ points.T).min(axis=1) > np.quantile(among, 0.95))


def rows_by_group(groups: Array) -> list[Array]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def extended(earlier: Array, known: Array, groups: Array) -> Array:
    """The `known` rows keep their earlier groups, so that scores from before and after compare.

    Any other row joins a known row that `groups` puts with it, if there is one.
    """
    homes = np.arange(groups.max() + 1) + earlier.max(initial=0) + 1
    homes[groups[known]] = earlier
    found = homes[groups]
    found[known] = earlier
    return np.unique(found, return_inverse=True)[1]


def random_groups(groups: Array, count: int, seed: int) -> Array:
    """Mark whole groups, drawn without regard to class, that hold about `count` rows."""
    index = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(index)
    order = np.random.default_rng(seed).permutation(len(sizes))
    drawn = np.searchsorted(np.cumsum(sizes[order]), count) + 1 if count else 0
    return np.isin(index, order[: min(int(drawn), len(sizes) - 1)])


def _limit(points: Array, near: float) -> float:
    some = points[np.random.default_rng(0).permutation(len(points))[:_BLOCK]]
    # The upper quartile is a distance between scenes even in a class of only two.
    return near * float(np.quantile(1 - some @ some.T, 0.75))


def _near_pairs(points: Array, near: float) -> list[tuple[int, int]]:
    """The nearest pair comes first."""
    limit = _limit(points, near) - 1e-6
    pairs: list[tuple[float, int, int]] = []
    for start in range(0, len(points), _BLOCK):
        for row, distances in enumerate(1 - points[start : start + _BLOCK] @ points.T, start):
            close = np.flatnonzero(distances[:row] < limit)
            close = close[np.argsort(distances[close], kind="stable")[:_NEIGHBOURS]]
            pairs += [(float(distances[other]), int(other), row) for other in close]
    return [(a, b) for _, a, b in sorted(pairs)]


def _joined(count: int, pairs: list[tuple[int, int]]) -> Array:
    """For each row, one row of its group."""
    roots, sizes = np.arange(count), np.ones(count, int)
    most = min(max(_ALWAYS_ALLOWED, count // 2), count - 1)
    for a, b in pairs:
        kept, gone = roots[a], roots[b]
        if kept != gone and sizes[kept] + sizes[gone] <= most:
            roots[roots == gone] = kept
            sizes[kept] += sizes[gone]
    return roots
