"""`covey audit`."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covey.options import PATH, json_option, option, report, say
from covey_core.names import printable
from covey_core.text import table

if TYPE_CHECKING:
    from covey_core.pool import Pool


@click.command()
@click.argument("source", metavar="DATA_OR_POOL", type=PATH)
@option("--limit", type=click.IntRange(1), help="List only the worst so many.")
@option("--backbone", metavar="NAME_OR_FILE", multiple=True, help="As in `covey train`.")
@option("--target", metavar="COLUMN", help="The column of a table that holds the labels.")
@option(
    "--task",
    type=click.Choice(["classes", "interval", "labels"], case_sensitive=False),
    help="As in `covey train`.",
)
@json_option
def audit(source: Path, limit: int | None, as_json: bool, **flags: Any) -> None:
    """List the labels that are most likely wrong, the worst first.

    Each label is judged by members that were not fitted on it. DATA is as for `covey train`, and
    takes as long the first time; a pool takes a moment.
    """
    from covey_core.pool import MANIFEST, Pool
    from covey_export.training import pipeline
    from covey_export.training.base import TrainingOptions

    if (source / MANIFEST).is_file():
        for flag in (flag for flag, value in flags.items() if value):
            say(f"Warning: --{flag} does nothing for a pool, which has its scores already.")
        _report(Pool.open(source), limit, as_json)
        return
    with tempfile.TemporaryDirectory() as scratch:
        trainer, options = pipeline.choose(
            source, TrainingOptions(Path(scratch, "pool"), **flags), say
        )
        data = trainer.load(source, options, say)
        _report(pipeline.train(trainer, data, options, say)[0], limit, as_json)


def _report(pool: "Pool", limit: int | None, as_json: bool) -> None:
    from covey_tasks.auditing import suspects_of

    suspects, checked = suspects_of(pool), len(pool.both_splits().labels)
    lines = [f"{len(suspects):,} of {checked:,} labels are in doubt."]
    if not pool.is_out_of_fold:
        lines.append("Only the labels that no member was trained on can be checked.")
    rows = [
        (printable(s.file, 500), printable(s.label), printable(s.likely), f"{s.doubt:.2f}")
        for s in suspects[:limit]
    ]
    if rows:
        lines += ["", table(["file", "label", "likely", "doubt"], rows), ""]
        lines.append("Doubt runs from 0 to 1. Under 0.5 it is mostly a hard case, so look first.")
    pairs = {tuple(sorted((s.file, s.twin))) for s in suspects if s.twin}
    lines += [
        printable(f"{a} and {b} are one input with two labels.", 1000) for a, b in sorted(pairs)
    ]
    value = {"checked": checked, "suspects": [asdict(suspect) for suspect in suspects[:limit]]}
    report(as_json, value, "\n".join(lines))
