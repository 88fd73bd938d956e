"""`covey train`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from covey.options import PATH, SEED, json_option, option, say
from covey_core.errors import BadInput, Unavailable

if TYPE_CHECKING:
    from covey_core.datasets.pictures import Dataset

_MEMBERS = 8


@click.command()
@click.argument("data")
@option("--out", type=PATH, required=True, help="The folder for the new pool.")
@option("--members", type=click.IntRange(1, 1000), help="How many to train: 8, or 24 for a table.")
@option(
    "--recipe",
    type=click.Choice(["small", "paper"], case_sensitive=False),
    help="Train from scratch: small (the default) suits a CPU, and paper a GPU.",
)
@option("--epochs", type=click.IntRange(1), help="In place of the recipe's own number.")
@option("--seed", type=SEED, default=0, help="Member i gets seed + i.")
@option(
    "--pretrained/--no-pretrained",
    default=None,
    help="Fine-tune from ImageNet weights. The default for a small folder of photos.",
)
@option("--weights", type=PATH, help="Fine-tune from this MobileNetV2 state dict.")
@option("--target", metavar="COLUMN", help="The column of a table to predict.")
@option(
    "--task",
    type=click.Choice(["classes", "interval"], case_sensitive=False),
    help="What to predict of the target, if its values leave that open.",
)
@option("--ignore", metavar="COLUMN", multiple=True, help="A column of a table to leave out.")
@json_option
def train(
    data: str,
    out: Path,
    members: int | None,
    recipe: str | None,
    epochs: int | None,
    seed: int,
    pretrained: bool | None,
    weights: Path | None,
    target: str | None,
    task: str | None,
    ignore: tuple[str, ...],
    as_json: bool,
) -> None:
    """Train a pool of members that differ only in seed.

    DATA is a folder of class folders, an .npz file, a CSV table, or cifar10, cifar100 or
    fashion-mnist. After an interrupt, the same command resumes.
    """
    from covey_core.datasets.csv_file import is_table

    if target is not None or (is_table(Path(data)) and not Path(data).is_dir()):
        from covey.commands.train_table import train_table

        if pretrained or weights:
            raise BadInput("--pretrained and --weights are for pictures, and DATA is a table.")
        train_table(
            data=Path(data),
            out=out,
            members=members,
            target=target,
            task=task,
            epochs=epochs,
            seed=seed,
            as_json=as_json,
            recipe=recipe or "small",
            ignore=ignore,
        )
        return
    if task == "interval" or ignore:
        raise BadInput("--task and --ignore are for a table. Give a CSV file and its --target.")
    if (pretrained or weights) and (recipe or pretrained is False):
        raise BadInput(
            "--pretrained and --weights fine-tune, while --recipe and --no-pretrained train from "
            "scratch. Give only one kind."
        )

    from covey.commands.pool_summary import report_pool
    from covey_core.datasets.pictures import load_dataset
    from covey_core.pool.transactions import require_free
    from covey_export.named_sets import locate
    from covey_export.training.pictures.recipes import FINE_TUNING, RECIPES
    from covey_export.training.pictures.trainer import Plan, train_pool

    require_free(out)
    dataset = load_dataset(locate(data))
    for note in dataset.notes:
        say(note)
    if not (weights or recipe or pretrained is False):
        weights = _imagenet_weights(dataset, asked_for=bool(pretrained))
    chosen = FINE_TUNING if weights else RECIPES[recipe or "small"]
    pool = train_pool(dataset, out, Plan(members or _MEMBERS, chosen, epochs, seed, weights), say)
    used = dict(zip(dataset.classes, dataset.counts().tolist(), strict=True))
    skipped = [picture.as_value() for picture in dataset.skipped]
    report_pool(pool, as_json, recipe=chosen.name, used=used, skipped=skipped)


def _imagenet_weights(dataset: "Dataset", asked_for: bool) -> Path | None:
    from covey_export.training.pictures.pretrained import imagenet_weights
    from covey_export.training.pictures.trainer import suits_fine_tuning

    if asked_for:
        return imagenet_weights()
    if not suits_fine_tuning(dataset):
        return None
    say("So few photos are best fine-tuned from ImageNet weights; --no-pretrained turns that off.")
    try:
        return imagenet_weights()
    except Unavailable as error:
        say(f"Warning: {error} Training from scratch instead, which gives weaker members.")
        return None
