"""`covey pool`: the group, and its commands score, remove, show and upgrade."""

from dataclasses import replace
from pathlib import Path

import click

from covey.commands.pool_add import add
from covey.commands.pool_quantize import quantize
from covey.commands.progress import scoring_bar
from covey.options import PATH, SEED, json_option, option, say
from covey_core.errors import BadInput


@click.group()
def pool() -> None:
    """Add your own models to a pool, score it, or look at it."""


pool.add_command(add)
pool.add_command(quantize)


@pool.command()
@click.argument("folder", metavar="POOL", type=PATH)
@click.argument("data")
@option("--seed", type=SEED, default=0, help="For the split into selection and calibration.")
@json_option
def score(folder: Path, data: str, seed: int, as_json: bool) -> None:
    """Score every member on labelled DATA, in place of the pool's present samples.

    DATA is a folder of class folders, an .npz file, a named set (its test part) or, for a pool
    of tables, a CSV file. Detectors take COCO JSON, YOLO text or Pascal VOC, with their pictures.
    Use data that the members were not trained on.
    """
    import numpy as np

    from covey.commands.pool_summary import report_pool
    from covey_core.inputs.kinds import kind_of
    from covey_core.pool import Pool
    from covey_core.pool.samples import Samples, take, unfitted
    from covey_core.pool.transactions import edit_pool
    from covey_export.importing.diagnosis import diagnose
    from covey_export.named_sets import locate
    from covey_tasks import task_of

    with edit_pool(folder, task_of) as editor:
        task, members = task_of(editor.manifest.task), editor.manifest.members
        kind = kind_of(members[0].input)
        found = task.data.read_data(locate(data, test=True), members[0].input, choosing=True)
        labels = task.data.read_labels(found.labels)
        for note in (*found.notes, *found.skipped):
            say(str(note))
        if len(labels) < task.data.fewest_samples:
            raise BadInput(
                f"{data} has {len(labels)} {kind.noun}s; selection and calibration need "
                f"{task.data.fewest_samples}."
            )
        inputs, warnings = found.inputs, []
        rows = unfitted(inputs, Pool.open(folder).training(), members[0].input)
        if len(rows) < len(labels):
            kept = len(rows) < task.data.fewest_samples
            warnings.append(
                f"The heads were fitted on {len(labels) - len(rows):,} of these {len(labels):,} "
                f"{kind.noun}s, which would flatter them, so "
                + ("the pool keeps the scores it had." if kept else "those are left out.")
            )
            inputs, labels = take(inputs, rows), labels[rows]
        if len(labels) >= task.data.fewest_samples:
            with scoring_bar(len(members) * len(labels)) as bar:
                samples = Samples.split(inputs, labels, seed, kind.tag)
                names = np.array(found.places)[rows]
                editor.set_samples(replace(samples, names=names), bar.update)
    result = Pool.open(folder)
    warnings += diagnose(result, result.members)
    report_pool(result, as_json, warnings, skipped=[each.as_value() for each in found.skipped])


@pool.command()
@click.argument("folder", metavar="POOL", type=PATH)
@click.argument("members", metavar="MEMBER...", nargs=-1, required=True)
@json_option
def remove(folder: Path, members: tuple[str, ...], as_json: bool) -> None:
    """Remove members, and the files that only they need. `covey reselect` takes up the change."""
    from covey.commands.pool_summary import report_pool
    from covey_core.pool import Pool
    from covey_core.pool.transactions import edit_pool
    from covey_tasks import task_of

    with edit_pool(folder, task_of) as editor:
        editor.remove_members(members)
        if not editor.manifest.members:
            raise BadInput("A pool needs a member. To be rid of them all, delete its folder.")
    report_pool(Pool.open(folder), as_json, removed=list(dict.fromkeys(members)))


@pool.command()
@click.argument("folder", metavar="POOL", type=PATH)
@json_option
def show(folder: Path, as_json: bool) -> None:
    """Check every file of a pool, and list its members and classes."""
    from covey.commands.pool_summary import report_pool
    from covey_core.pool import Pool

    opened = Pool.open(folder)
    opened.verify()
    report_pool(opened, as_json)


@pool.command()
@click.argument("folder", metavar="POOL", type=PATH)
@json_option
def upgrade(folder: Path, as_json: bool) -> None:
    """Give an older pool's members features, so that `unfamiliar` goes by distance.

    Names, answers, samples and their split stay as they are.
    """
    from covey.commands.pool_summary import report_pool
    from covey_core.pool import Pool
    from covey_core.text import some
    from covey_export.importing.upgrading import upgrade_pool

    warnings: list[str] = []
    with scoring_bar() as bar:
        upgraded = upgrade_pool(folder, warnings.append, bar.update)
    say(f"Upgraded {some(upgraded)}." if upgraded else "No member has changed.")
    report_pool(Pool.open(folder), as_json, warnings, upgraded=upgraded)
