"""`covey pool add`."""

import re
from pathlib import Path
from typing import Any

import click

from covey.commands.progress import scoring_bar
from covey.options import PATH, json_option, option
from covey_core.errors import BadInput
from covey_export.importing.feeds import PRESETS, choose_feed


def _choice(*choices: str) -> Any:
    return click.Choice(choices, case_sensitive=False)


@click.command()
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
    with scoring_bar() as bar:
        added = add_models(folder, models, request, warnings.append, bar.update)
    result = Pool.open(folder)
    if result.is_scored:
        warnings += diagnose(result, added)
    report_pool(result, as_json, warnings, added=[member.name for member in added])


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})(?:\s*[x×,]\s*([0-9]{1,4}))?", text.strip().lower())
    size = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= min(size) <= max(size) <= 2048:
        raise BadInput(f"--size is {text!r}. Give a side from 1 to 2048, as 224 or 192x256.")
    return size
