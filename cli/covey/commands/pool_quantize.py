"""`covey pool quantize`."""

import shlex
from pathlib import Path

import click

from covey.options import PATH, json_option, report, say
from covey_core.text import percent, table

_TOLERATED_LOSS = 0.01


@click.command()
@click.argument("folder", metavar="POOL", type=PATH)
@click.argument("members", metavar="[MEMBER]...", nargs=-1)
@json_option
def quantize(folder: Path, members: tuple[str, ...], as_json: bool) -> None:
    """Add an int8 copy of the named members, or of all, and compare each with its original."""
    from covey_core.pool import Pool
    from covey_export.onnx.quantizing import quantize_pool
    from covey_selector.classes.voting import member_accuracy

    results = quantize_pool(folder, members, say)
    opened = Pool.open(folder)
    scored = opened.both_splits()
    accuracy = member_accuracy(scored.outputs, scored.labels).tolist()
    values, rows, warnings = [], [], []
    for result in results:
        original, copy = result.original, result.copy
        before, after = (accuracy[opened.names.index(m.name)] for m in (original, copy))
        if before - after > _TOLERATED_LOSS + 1e-9:
            remove = shlex.join(["covey", "pool", "remove", str(folder), copy.name])
            warnings.append(
                f"{copy.name} loses {100 * (before - after):.1f} points against {original.name}. "
                f"To drop it, run `{remove}`."
            )
        values.append(
            {
                "name": copy.name,
                "original": original.name,
                "size": {"before": original.whole_size, "after": copy.whole_size},
                "cost_ms": {"before": result.original_ms, "after": result.copy_ms},
                "accuracy": {"before": before, "after": after},
            }
        )
        rows.append(
            (
                copy.name,
                f"{original.whole_size / 1000:,.0f} → {copy.whole_size / 1000:,.0f}",
                f"{result.original_ms:.3g} → {result.copy_ms:.3g}",
                f"{result.original_ms / result.copy_ms:.2f}×",
                f"{percent(before)} → {percent(after)}",
                f"{100 * (after - before):+.2f}",
            )
        )
    text = table(["member", "kB", "ms", "speed", "accuracy", "points"], rows)
    note = "Times are for one picture on one core here. On a device, int8 may be slower than float."
    value = {"pool": str(folder), "members": values, "warnings": warnings}
    report(as_json, value, f"{text}\n{note}", warnings)
