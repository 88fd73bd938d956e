"""What the page shows of a pool: each method's curve, and some samples. Run these on a thread."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool
from covey_core.retraining import HistoryLabel
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.samples import look_of
from covey_server.feedback.comparison import inputs_of
from covey_tasks import task_of
from covey_tasks.choosing import Choice

_LARGEST_K = 30
_SAMPLES = 10
_THUMBNAIL_SIDE = 192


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


def samples(pool: Pool) -> list[dict[str, Any]]:
    """A few samples, the labels taking turns, from the split that chose no member if it can.

    Each has `fields` by name, or a `file` and its `thumbnail`: browsers cannot draw every format.
    """
    if not pool.is_scored:
        return []
    stored, task, kind = pool.samples(), task_of(pool.task), kind_of(pool.input)
    rows = np.random.default_rng(0).permutation(len(stored.labels))
    rows = rows[np.argsort(~stored.calibration[rows], kind="stable")]
    truths = {row: task.data.label_text(stored.labels[row]) for row in rows.tolist()}
    seen: dict[str, int] = {}
    turns = {}
    for row, truth in truths.items():
        turns[row] = seen[truth] = seen.get(truth, 0) + 1
    found: list[dict[str, Any]] = []
    for row in sorted(turns, key=turns.__getitem__)[:_SAMPLES]:
        sent = kind.samples.as_sent(stored.inputs[row], pool.input)
        if isinstance(sent, bytes):
            thumbnail = kind.display.thumbnail(sent, _THUMBNAIL_SIDE)
            found.append({"truth": truths[row], "file": sent, "thumbnail": thumbnail})
        else:
            found.append({"truth": truths[row], "fields": sent})
    return found


def examples(ranking: Ranking, fair: Sequence[HistoryLabel], hashes: set[str]) -> dict[str, Any]:
    """The `thumbnail` or the `fields` of each of these inputs that can still be found."""
    inputs = inputs_of(ranking, fair)
    return {key: look_of(ranking, inputs[key]) for key in hashes & inputs.keys()}


def _largest_k(ranking: Ranking) -> int:
    return min(len(ranking.order), max(_LARGEST_K, ranking.k))
