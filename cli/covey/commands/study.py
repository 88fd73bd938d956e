"""`covey study`."""

from pathlib import Path

import click

from covey.options import PATH, SEED, json_option, option, report
from covey_core.errors import BadInput


@click.command()
@click.argument("source", type=PATH)
@option("--repeats", type=click.IntRange(2, 10_000), default=50, help="How many half splits.")
@option("--out", type=PATH, default="study", help="The folder for the table, CSV and plots.")
@option("--seed", type=SEED, default=0)
@json_option
def study(source: Path, repeats: int, out: Path, seed: int, as_json: bool) -> None:
    """Compare the selection methods on held-out halves, for k from 2 to 10.

    SOURCE is a scored pool, or an .npz with probabilities (M×N×C) and labels.
    """
    from tqdm import tqdm

    from covey.commands.scores import open_source
    from covey_export.study.report import as_markdown, as_value, write_report
    from covey_selector import METHODS
    from covey_selector.classes.study import run_study

    scores = open_source(source, both_splits=True)
    outputs, labels = scores.scored.outputs, scores.scored.labels
    if not set(METHODS) <= set(scores.task.selector.methods):
        raise BadInput(
            f"The study compares classifiers, and the task of {source} is {scores.task.kind}."
        )
    if len(scores.names) < 2 or len(labels) < 2:
        raise BadInput(
            f"The study needs 2 members and 2 samples or more; {source} has "
            f"{len(scores.names)} and {len(labels)}."
        )
    out.mkdir(parents=True, exist_ok=True)
    with tqdm(total=repeats, unit="split", disable=None) as bar:
        result = run_study(outputs, labels, repeats, seed, progress=bar.update)
    files = [str(path) for path in write_report(result, out)]
    warnings = scores.task.selector.warnings(scores.scored, scores.names)
    value = {**as_value(result), "files": files, "warnings": warnings}
    report(as_json, value, f"{as_markdown(result)}\nWrote {', '.join(files)}.", warnings)
