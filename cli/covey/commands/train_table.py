"""`covey train` for a CSV file."""

from collections.abc import Sequence
from pathlib import Path

from covey.options import report, say
from covey_core.text import table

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
    from covey_core.pool.transactions import require_free
    from covey_export.training.tables.data import load_table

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
    figures = loaded.task.reports.describe_members(pool.selection)
    records = [{"name": name, **each} for name, each in zip(pool.names, figures, strict=True)]
    rows = [
        (name, *(loaded.task.reports.member_figure(*figure) for figure in each.items()))
        for name, each in zip(pool.names, figures, strict=True)
    ]
    value = {"pool": str(out), "task": loaded.task.kind, "members": records}
    report(as_json, value, table(["member", *figures[0]], rows))
