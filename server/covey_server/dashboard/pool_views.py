"""What the page shows of a pool: each method's curve, and some samples. Run these on a thread."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from covey_server.deployments.ranking import Ranking
from covey_server.deployments.samples import look_of
from covey_tasks.choosing import Choice

_LARGEST_K = 30
_SAMPLES = 10


def curves_key(ranking: Ranking) -> str:
    """Everything that `curves` depends on."""
    return f"{ranking.pool.version}-{ranking.policy.seed}-{_largest_k(ranking)}"


def curves(ranking: Ranking) -> dict[str, list[float | None]]:
    """For each method, the task's measure of its choice of 1, 2, … members."""
    pool, task, found = ranking.pool, ranking.task, {}
    for method in task.selector.methods if pool.is_scored else ():
        selection = task.selector.select(
            pool.selection, Choice(method, "auto", ranking.policy.seed)
        )
        if selection.cascade:  # its choices depend on time, and show in the chart of that
            continue
        sizes = range(1, _largest_k(ranking) + 1)
        # Pareto pruning's choices are not prefixes of one order, and only its front is known.
        front = {len(point.members): point.members for point in selection.front}
        chosen = front or {k: selection.order[:k] for k in sizes}
        found[method] = [
            task.selector.quality(pool.selection.of(chosen[k]))[task.selector.measure.field]
            if k in chosen
            else None
            for k in sizes
        ]
    return found


def qualities(ranking: Ranking) -> dict[str, float]:
    """The task's measure of each member alone."""
    pool, selector = ranking.pool, ranking.task.selector
    return {
        name: selector.quality(pool.fair_selection([index]))[selector.measure.field]
        for index, name in enumerate(pool.names if pool.is_scored else ())
    }


def samples(ranking: Ranking) -> list[dict[str, Any]]:
    """A few samples, the labels taking turns, from the split that chose no member if it can.

    Each has `fields` by name, or a `file` and its `thumbnail`: browsers cannot draw every format.
    """
    pool = ranking.pool
    if not pool.is_scored:
        return []
    stored = pool.samples()
    rows = np.random.default_rng(0).permutation(len(stored.labels))
    rows = rows[np.argsort(~stored.calibration[rows], kind="stable")]
    truths = {row: ranking.task.data.label_text(stored.labels[row]) for row in rows.tolist()}
    counters: dict[str, Iterator[int]] = defaultdict(count)
    turns = {row: next(counters[truth]) for row, truth in truths.items()}
    found = []
    for row in sorted(turns, key=turns.__getitem__)[:_SAMPLES]:
        sent = ranking.kind.samples.as_sent(stored.inputs[row], pool.input)
        found.append({"truth": truths[row], "file": sent, **look_of(ranking, sent)})
    return found


def _largest_k(ranking: Ranking) -> int:
    return min(len(ranking.order), max(_LARGEST_K, ranking.k))
