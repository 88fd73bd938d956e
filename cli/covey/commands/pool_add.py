"""`covey pool add`."""

import re
from pathlib import Path
from typing import Any

import click

from covey.commands.progress import scoring_bar
from covey.options import PATH, json_option, option, say
from covey_core.errors import BadInput
from covey_export.importing.feeds import DETECTOR_PRESETS, PRESETS, RANGES, feed_flags


def _choice(*choices: str) -> Any:
    return click.Choice(choices, case_sensitive=False)


@click.command()
@click.argument("folder", metavar="POOL", type=PATH)
@click.argument("models", metavar="MODEL...", type=PATH, nargs=-1, required=True)
# COVEY_NAME is an agent's name, and would otherwise name every member added on its machine.
@option("--name", envvar="COVEY_MEMBER_NAME", help="The member's name, in place of the file's.")
@option(
    "--task",
    type=_choice("classes", "labels", "boxes"),
    envvar=None,
    help="Where covey cannot tell it; labels: several at once.",
)
@option(
    "--input",
    type=_choice("picture", "table", "sound"),
    envvar=None,
    help="What it takes, where its shape cannot tell it.",
)
@option("--classes", type=PATH, help="A file that names the model's outputs: lines, JSON or YAML.")
@option("--output", type=_choice("logits", "probabilities"), help="What its scores are.")
@option("--output-name", help="Which of several outputs holds them.")
@option(
    "--preset",
    type=_choice(*PRESETS | DETECTOR_PRESETS),
    help="Feed it as this library does by default.",
)
@option("--size", help="224 or HEIGHTxWIDTH, for a model that does not fix it.")
@option("--resize", type=_choice("stretch", "crop", "pad", "stretch-crop", "pad-corner"))
@option("--crop-fraction", type=float, help="The share of the shorter side that a crop keeps.")
@option("--crop-rounding", type=_choice("even", "down"), help="Of a crop's offset.")
@option("--interpolation", type=_choice("nearest", "bilinear", "bicubic", "lanczos", "opencv"))
@option("--channel-order", type=_choice("rgb", "bgr"))
@option("--pixel-range", type=_choice(*RANGES))
@option("--mean", help="a,b,c: subtracted from pixels scaled to 0..1.")
@option("--std", help="a,b,c: divides them after that.")
@option(
    "--sample-rate",
    type=click.IntRange(4000, 96_000),
    metavar="HZ",
    help="For a model of sounds that states none.  [16000]",
)
@option("--columns", help="A table model's inputs in order: a,b,c, or a CSV file with a header.")
@option("--target", help="The column that it predicts, for a new pool.")
@json_option
def add(
    folder: Path,
    models: tuple[Path, ...],
    classes: Path | None,
    size: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Add ONNX classifiers or detectors, or MobileNetV2 state dicts, creating the pool.

    MODEL may also name a detector to download: yolox-nano, yolox-tiny, or one on the Hugging Face
    hub.

    A detector is fed as its family is, and a classifier as it declares. If it declares nothing
    and no option says more, it gets RGB pixels in 0..1, stretched to its size.
    """
    from covey.commands.pool_summary import report_pool
    from covey_core.pool import Pool
    from covey_export.importing.adding import add_models
    from covey_export.importing.class_lists import read_class_file
    from covey_export.importing.diagnosis import diagnose
    from covey_export.importing.intake import Request

    if folder.is_file():
        raise BadInput(f"{folder} is a file. Name the pool first: covey pool add POOL MODEL...")
    if classes and "," in str(classes) and not classes.exists():
        raise BadInput(f"--classes takes a file, and there is no {classes}. Write one name a line.")
    plain = ("name", "output", "output_name", "preset", "columns", "target", "task", "input")
    request = Request(
        **{key: given.pop(key) for key in plain},
        sample_rate=given.pop("sample_rate"),
        feed=feed_flags(**given),
        size=_size(size) if size else None,
        classes=read_class_file(classes) if classes else None,
    )
    with scoring_bar() as bar:
        added = add_models(folder, models, request, bar.update)
    result, warnings = Pool.open(folder), added.warnings
    for note in added.notes:
        say(note)
    if result.is_scored:
        warnings += diagnose(result, added.members)
    names = [member.name for member in added.members]
    report_pool(result, as_json, warnings, added=names, notes=added.notes)


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})(?:\s*[x×,]\s*([0-9]{1,4}))?", text.strip().lower())
    size = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= min(size) <= max(size) <= 2048:
        raise BadInput(f"--size is {text!r}. Give a side from 1 to 2048, as 224 or 192x256.")
    return size
