"""`covey train` for a CSV file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from covey.options import percent, report, say, table

DEFAULT_MEMBERS = 24


def train_table(
    data: Path,
    out: Path,
    members: int | None,
    target: str | None,
    task: str | None,
    epochs: int | None,
    seed: int,
    as_json: bool,
    recipe: str = "small",
    ignore: Sequence[str] = (),
) -> None:
    from covey_core.pool.editor import require_free
    from covey_core.pool.manifest import Classes
    from covey_export.training.tables.data import load_table
    from covey_selector.classes.voting import member_accuracy
    from covey_selector.intervals import coverage_and_width

    require_free(out)
    loaded = load_table(data, target, task, ignore)
    for note in loaded.notes:
        say(note)
    if text := [repr(column.name) for column in loaded.spec.columns if column.categories]:
        say(f"Read as categories: {', '.join(text)}.")

    # A mistake in the file has been reported by now, without the wait for torch.
    from covey_export.training.tables.fitting import TABLE_RECIPES
    from covey_export.training.tables.trainer import train_table_pool

    count = members or DEFAULT_MEMBERS
    pool = train_table_pool(loaded, out, count, TABLE_RECIPES[recipe], epochs, seed, say)
    scored = pool.selection
    records: list[dict[str, Any]]
    if isinstance(pool.task, Classes):
        accuracies = member_accuracy(scored.outputs, scored.labels).tolist()
        pairs = list(zip(pool.names, accuracies, strict=True))
        kind, records = "classes", [{"name": name, "accuracy": a} for name, a in pairs]
        shown = table(["member", "accuracy"], [(name, percent(a)) for name, a in pairs])
    else:
        rows = [
            (name, *coverage_and_width(bounds, scored.labels))
            for name, bounds in zip(pool.names, scored.outputs, strict=True)
        ]
        kind, records = "interval", [{"name": n, "coverage": c, "width": w} for n, c, w in rows]
        shown = table(
            ["member", "coverage", "width"], [(n, percent(c), f"{w:.4g}") for n, c, w in rows]
        )
    report(as_json, {"pool": str(out), "task": kind, "members": records}, shown)
