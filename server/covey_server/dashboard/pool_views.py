"""What the page shows of a pool: each method's curve, and some samples. Run these on a thread."""

import io
from typing import Any

import numpy as np
from msgspec.structs import replace

from covey_core.arrays import Array
from covey_core.inputs.picture import decoding
from covey_core.pool import Pool
from covey_core.pool.manifest import Classes, TableSpec
from covey_server.deployments.ranking import Choice

_LARGEST_K = 30
_SAMPLES = 10
_THUMBNAIL_SIDE = 192


def curves_key(choice: Choice) -> str:
    """Everything that `curves` depends on."""
    return f"{choice.pool.version}-{choice.policy.seed}-{_largest_k(choice)}"


def curves(choice: Choice) -> dict[str, list[float | None]]:
    """For each method, the validation accuracy, or mean width, of its choice of 1, 2, … members."""
    pool, judge = choice.pool, choice.judge
    if not pool.is_scored:
        return {}
    measure = "validation_accuracy" if isinstance(pool.task, Classes) else "validation_width"
    found = {}
    for method in judge.methods:
        policy = replace(choice.policy, method=method, tolerance=None)
        selection = judge.select(range(len(pool.members)), "auto", policy)
        sizes = range(1, _largest_k(choice) + 1)
        # Pareto pruning's choices are not prefixes of one order, and only its front is known.
        front = {len(point.members): point.members for point in selection.front}
        chosen = front or {k: selection.order[:k] for k in sizes}
        found[method] = [judge.quality(chosen[k])[measure] if k in chosen else None for k in sizes]
    return found


def samples(pool: Pool) -> list[dict[str, Any]]:
    """A few samples, the classes taking turns, from the split that chose no member if it can."""
    if not pool.is_scored:
        return []
    stored, task, spec = pool.samples(), pool.task, pool.members[0].input
    rows = np.random.default_rng(0).permutation(len(stored.labels))
    rows = rows[np.argsort(~stored.calibration[rows], kind="stable")]
    if isinstance(task, Classes):
        turns, labels = np.empty(len(rows)), stored.labels[rows]
        for label in np.unique(labels):
            turns[labels == label] = np.arange((labels == label).sum())
        rows = rows[np.argsort(turns, kind="stable")]
    found = []
    for row in rows[:_SAMPLES].tolist():
        truth, item = stored.labels[row].item(), stored.inputs[row]
        shown = _row(item, spec) if isinstance(spec, TableSpec) else _picture(item)
        found.append({"truth": task.names[truth] if isinstance(task, Classes) else truth, **shown})
    return found


def _largest_k(choice: Choice) -> int:
    return min(len(choice.order), max(_LARGEST_K, choice.k))


def _row(values: Any, spec: TableSpec) -> dict[str, Any]:
    cells = zip(spec.columns, values, strict=True)
    return {"row": [c.categories[int(v)] if c.categories else str(v) for c, v in cells]}


def _picture(item: bytes | Array) -> dict[str, Any]:
    """The sample itself may be HEIC or TIFF, which browsers do not draw."""
    data = item if isinstance(item, bytes) else decoding.to_png(item)
    image, thumbnail = decoding.decode(decoding.open_picture(data)), io.BytesIO()
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.save(thumbnail, "PNG")
    return {"picture": data, "thumbnail": thumbnail.getvalue()}
