"""`covey train`."""

import shlex
from pathlib import Path
from typing import Any

import click

from covey.options import PATH, SEED, json_option, option, say


@click.command()
@click.argument("data", type=PATH)
@option("--out", type=PATH, required=True, help="The folder for the new pool.")
@option(
    "--members",
    type=click.IntRange(1, 1000),
    help="The pool's size: one a backbone, or 8 MobileNetV2s, or 24 for a table.",
)
@option(
    "--backbone",
    metavar="NAME_OR_FILE",
    multiple=True,
    help="In place of the default set: a timm or Hugging Face name, a folder, or an ONNX file.",
)
@option("--unlabelled", type=PATH, help="A folder that the best head labels for the others.")
@option(
    "--recipe",
    type=click.Choice(["small", "paper"], case_sensitive=False),
    help="Train MobileNetV2s from scratch: small suits a CPU, and paper a GPU.",
)
@option(
    "--epochs",
    type=click.IntRange(1),
    help="Train, or fine-tune, whole networks for so many epochs.",
)
@option("--seed", type=SEED, default=0, help="It fixes the split, and member i gets seed + i.")
@option(
    "--pretrained/--no-pretrained",
    default=None,
    help="Make a pool of MobileNetV2s from ImageNet weights, or from scratch.",
)
@option("--weights", type=PATH, help="Fine-tune from this MobileNetV2 state dict or safetensors.")
@option("--target", metavar="COLUMN", help="The column of a table to predict.")
@option(
    "--task",
    type=click.Choice(["classes", "interval", "labels"], case_sensitive=False),
    help="What to predict of the target, if its values leave that open; labels: several at once.",
)
@option("--ignore", metavar="COLUMN", multiple=True, help="A column of a table to leave out.")
@json_option
def train(data: Path, as_json: bool, **flags: Any) -> None:
    """Train a pool: for pictures or sounds, a head on each of several pretrained backbones.

    DATA is a folder of class folders, an .npz file, a CSV table, or cifar10, cifar100 or
    fashion-mnist. After an interrupt, the same command resumes.
    """
    from covey.commands.pool_summary import report_pool
    from covey_core.pool.transactions import require_free
    from covey_export.training import pipeline
    from covey_export.training.base import TrainingOptions
    from covey_tasks.auditing import suspects_of

    trainer, options = pipeline.choose(data, TrainingOptions(**flags), say)
    require_free(options.out)
    loaded = trainer.load(data, options, say)
    try:
        pool, fit = pipeline.train(trainer, loaded, options, say)
    except KeyboardInterrupt:
        say("\nInterrupted. The work so far is kept: run the same command again to resume.")
        raise click.exceptions.Exit(1) from None
    skipped = [file.as_value() for file in loaded.skipped]
    report_pool(pool, as_json, fit.warnings, recipe=fit.recipe, used=loaded.used, skipped=skipped)
    if suspects := suspects_of(pool):
        command = f"covey audit {shlex.quote(str(options.out))}"
        say(f"The scores doubt {len(suspects):,} of the labels. `{command}` lists them.")
