"""`covey pool`: add, score, show and quantize."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covey.options import PATH, SEED, json_option, option, percent, report, say, table
from covey_core.errors import BadInput
from covey_export.importing.feeds import PRESETS, choose_feed

if TYPE_CHECKING:
    from tqdm import tqdm


def _choice(*choices: str) -> Any:
    return click.Choice(choices, case_sensitive=False)


@click.group()
def pool() -> None:
    """Add your own models to a pool, score it, or look at it."""


@pool.command()
@click.argument("folder", metavar="POOL", type=PATH)
@click.argument("models", metavar="MODEL...", type=PATH, nargs=-1, required=True)
# COVEY_NAME is an agent's name, and would otherwise name every member added on its machine.
@option("--name", envvar="COVEY_MEMBER_NAME", help="The member's name, in place of the file's.")
@option("--classes", type=PATH, help="A file that names the model's outputs in order, one a line.")
@option("--preset", type=_choice(*PRESETS), help="Feed it as this library does by default.")
@option("--size", help="224 or HEIGHTxWIDTH, for a model that does not fix it.")
@option("--resize", type=_choice("stretch", "crop", "pad"))
@option("--crop-fraction", type=float, help="The share of the shorter side that a crop keeps.")
@option("--interpolation", type=_choice("nearest", "bilinear", "bicubic"))
@option("--channel-order", type=_choice("rgb", "bgr"))
@option("--pixel-range", type=_choice("0..1", "0..255", "-1..1"))
@option("--mean", help="a,b,c: subtracted from pixels scaled to 0..1.")
@option("--std", help="a,b,c: divides them after that.")
@json_option
def add(
    folder: Path,
    models: tuple[Path, ...],
    name: str | None,
    classes: Path | None,
    size: str | None,
    as_json: bool,
    **feeding: Any,
) -> None:
    """Add ONNX picture classifiers or MobileNetV2 state dicts, creating the pool if need be.

    Without a preset or other options, a float model gets RGB pixels in 0..1, stretched to its size.
    """
    from covey.commands.pool_summary import report_pool
    from covey_core.pool import Pool
    from covey_export.importing.adding import Request, add_models
    from covey_export.importing.class_lists import read_class_file
    from covey_export.importing.diagnosis import diagnose

    request = Request(
        feed=choose_feed(**feeding),
        normalised=any(feeding[key] for key in ("pixel_range", "mean", "std")),
        size=_size(size) if size else None,
        classes=read_class_file(classes) if classes else None,
        name=name,
    )
    warnings: list[str] = []
    with _scoring_bar() as bar:
        added = add_models(folder, models, request, warnings.append, bar.update)
    result = Pool.open(folder)
    if result.is_scored:
        warnings += diagnose(result, added)
    report_pool(result, as_json, warnings, added=[member.name for member in added])


@pool.command()
@click.argument("folder", metavar="POOL", type=PATH)
@click.argument("data")
@option("--seed", type=SEED, default=0, help="For the split into selection and calibration.")
@json_option
def score(folder: Path, data: str, seed: int, as_json: bool) -> None:
    """Score every member on labelled DATA, in place of the pool's present samples.

    DATA is a folder of class folders, an .npz file, a named set (its test part) or, for a pool
    of tables, a CSV file. Use data that the members were not trained on.
    """
    from covey.commands.pool_summary import report_pool
    from covey_core.datasets.pictures import load_dataset
    from covey_core.pool import Pool
    from covey_core.pool.editor import edit_pool
    from covey_core.pool.manifest import Classes, TableSpec
    from covey_core.pool.samples import Samples
    from covey_export.importing.diagnosis import diagnose
    from covey_export.training.tables.data import table_samples

    skipped = []
    with edit_pool(folder) as editor:
        task, members = editor.manifest.task, editor.manifest.members
        if isinstance(members[0].input, TableSpec):
            samples = table_samples(Path(data), members[0].input, task, seed)
        else:
            assert isinstance(task, Classes)
            dataset = load_dataset(data, test=True).aligned_to(task.names)
            samples, skipped = Samples.split(dataset.inputs, dataset.labels, seed), dataset.skipped
            for picture in skipped:
                say(str(picture))
        with _scoring_bar(len(members) * len(samples.labels)) as bar:
            editor.set_samples(samples, bar.update)
    result = Pool.open(folder)
    warnings = diagnose(result, result.members)
    report_pool(result, as_json, warnings, skipped=[picture.as_value() for picture in skipped])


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
    values, rows = [], []
    for result in results:
        original, copy = result.original, result.copy
        before, after = (accuracy[opened.names.index(m.name)] for m in (original, copy))
        values.append(
            {
                "name": copy.name,
                "original": original.name,
                "size": {"before": original.size, "after": copy.size},
                "cost_ms": {"before": result.original_ms, "after": result.copy_ms},
                "accuracy": {"before": before, "after": after},
            }
        )
        rows.append(
            (
                copy.name,
                f"{original.size / 1000:,.0f} → {copy.size / 1000:,.0f}",
                f"{result.original_ms:.3g} → {result.copy_ms:.3g}",
                f"{result.original_ms / result.copy_ms:.2f}×",
                f"{percent(before)} → {percent(after)}",
                f"{100 * (after - before):+.2f}",
            )
        )
    text = table(["member", "kB", "ms", "speed", "accuracy", "points"], rows)
    note = "Times are for one picture on one core here. On a device, int8 may be slower than float."
    report(as_json, {"pool": str(folder), "members": values}, f"{text}\n{note}")


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})(?:\s*[x×,]\s*([0-9]{1,4}))?", text.strip().lower())
    size = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= min(size) <= max(size) <= 2048:
        raise BadInput(f"--size is {text!r}. Give a side from 1 to 2048, as 224 or 192x256.")
    return size


def _scoring_bar(total: int | None = None) -> "tqdm[Any]":
    from tqdm import tqdm

    return tqdm(
        desc="Scoring", total=total, unit="sample", delay=1, disable=not sys.stderr.isatty()
    )
