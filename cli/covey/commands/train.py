"""`covey train`."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from covey.options import PATH, SEED, json_option, option, say
from covey_core.errors import BadInput, Unavailable

if TYPE_CHECKING:
    from covey_core.datasets.pictures import Dataset
    from covey_core.pool import Pool

_NO_DETECTORS = "covey does not train detectors. Export one as ONNX, and use `covey pool add`."
_MEMBERS = 8
_MANY_PICTURES = 10_000


@click.command()
@click.argument("data")
@option("--out", type=PATH, required=True, help="The folder for the new pool.")
@option(
    "--members",
    type=click.IntRange(1, 1000),
    help="The pool's size: one a backbone, or 8 MobileNetV2s, or 24 for a table.",
)
@option(
    "--backbone",
    "backbones",
    metavar="NAME_OR_FILE",
    multiple=True,
    help="In place of the default set: a timm or Hugging Face name, a folder, or an ONNX file.",
)
@option(
    "--recipe",
    type=click.Choice(["small", "paper"], case_sensitive=False),
    help="Train MobileNetV2s from scratch: small suits a CPU, and paper a GPU.",
)
@option("--epochs", type=click.IntRange(1), help="Train MobileNetV2s for so many epochs.")
@option("--seed", type=SEED, default=0, help="It fixes the split, and member i gets seed + i.")
@option(
    "--pretrained/--no-pretrained",
    default=None,
    help="Fine-tune MobileNetV2s from ImageNet weights, or train them from scratch.",
)
@option("--weights", type=PATH, help="Fine-tune from this MobileNetV2 state dict or safetensors.")
@option("--target", metavar="COLUMN", help="The column of a table to predict.")
@option(
    "--task",
    type=click.Choice(["classes", "interval", "labels", "boxes"], case_sensitive=False),
    help="What to predict of the target, if its values leave that open; labels: several at once.",
)
@option("--ignore", metavar="COLUMN", multiple=True, help="A column of a table to leave out.")
@json_option
def train(
    data: str,
    out: Path,
    members: int | None,
    backbones: tuple[str, ...],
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
    """Train a pool: for pictures or sounds, a head on each of several pretrained backbones.

    DATA is a folder of class folders, an .npz file, a CSV table, or cifar10, cifar100 or
    fashion-mnist. After an interrupt, the same command resumes.
    """
    from covey_core.datasets.csv_file import is_table

    if task == "boxes":
        raise BadInput(_NO_DETECTORS)
    if task == "labels":
        from covey.commands.train_labels import train_labels

        if recipe or weights or epochs or target or ignore or pretrained is not None:
            raise BadInput("--task labels fits heads. It takes only --backbone, --members, --seed.")
        train_labels(Path(data), out, members, backbones, seed, as_json)
        return
    if target is not None or (is_table(Path(data)) and not Path(data).is_dir()):
        from covey.commands.train_table import train_table

        if pretrained or weights or backbones:
            raise BadInput(
                "--backbone, --pretrained and --weights are for pictures, and DATA is a table."
            )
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
    mobilenets = bool(recipe or weights or epochs) or pretrained is not None
    if backbones and mobilenets:
        raise BadInput(
            "--backbone fits heads, while --recipe, --weights, --epochs, --pretrained and "
            "--no-pretrained train MobileNetV2s. Give only one kind."
        )
    if members and members < len(set(backbones)):
        raise BadInput(
            f"--members is {members}, but each of the {len(set(backbones))} backbones gives a "
            "member. Raise it, or leave it out."
        )

    from covey_export.training.sounds.data import holds_sounds

    if holds_sounds(Path(data)):
        from covey.commands.train_sounds import train_sounds

        if pretrained or weights:
            raise BadInput("--pretrained and --weights are for pictures. For sounds: --backbone.")
        train_sounds(Path(data), out, members, backbones, mobilenets, epochs, seed, as_json)
        return

    from covey.commands.pool_summary import report_pool
    from covey_core.datasets.boxes.reading import holds_boxes
    from covey_core.datasets.pictures import load_dataset
    from covey_core.pool.transactions import require_free
    from covey_export.named_sets import locate
    from covey_export.training.heads.backbones import any_converted

    # Only backbones that are ONNX files by now, and data that is here, can do without torch.
    if not (backbones or (any_converted() and Path(data).exists())) and not find_spec("torch"):
        raise ModuleNotFoundError(name="torch")
    require_free(out)
    if holds_boxes(Path(data)) and not task:
        raise BadInput(
            f"{data} is labelled with boxes. {_NO_DETECTORS} "
            "To train a classifier on its folders, give --task classes."
        )
    dataset = load_dataset(locate(data))
    dataset = dataset if mobilenets else dataset.without_empty()
    for note in dataset.notes:
        say(note)
    pool, warnings = None, list[str]()
    try:
        if not mobilenets:
            pool, warnings = _heads(dataset, out, backbones, members, seed)
            recipe = "heads" if pool else "small"
        if pool is None:
            from covey_export.training.pictures.recipes import FINE_TUNING, RECIPES
            from covey_export.training.pictures.trainer import Plan, train_pool

            if not (weights or recipe or pretrained is False):
                weights = _imagenet_weights(dataset, asked_for=bool(pretrained))
            chosen = FINE_TUNING if weights else RECIPES[recipe or "small"]
            plan = Plan(members or _MEMBERS, chosen, epochs, seed, weights)
            pool, recipe = train_pool(dataset, out, plan, say), chosen.name
    except KeyboardInterrupt:
        say("\nInterrupted. The work so far is kept: run the same command again to resume.")
        raise
    used = dict(zip(dataset.classes, dataset.counts().tolist(), strict=True))
    skipped = [picture.as_value() for picture in dataset.skipped]
    report_pool(pool, as_json, warnings, recipe=recipe, used=used, skipped=skipped)


def _heads(
    dataset: "Dataset", out: Path, named: tuple[str, ...], members: int | None, seed: int
) -> tuple["Pool | None", list[str]]:
    """The pool, unless no default backbone can be had, and the warnings for the final report."""
    from covey_export.training.heads.backbones import DEFAULTS, sources_for
    from covey_export.training.heads.trainer import gather, train_heads
    from covey_export.training.splits import describe, require_enough

    require_enough(dataset)
    backbones, skipped = gather(sources_for(named) if named else DEFAULTS, members, say)
    if backbones:
        say(describe(dataset))
        if len(dataset.labels) > _MANY_PICTURES:
            say("Backbones take long on so many pictures. --recipe small is quicker, and weaker.")
        warnings = [f"The pool lacks {name}, which could not be had." for name in skipped]
        return train_heads(dataset, out, backbones, members, seed, say), warnings
    if named:
        raise Unavailable("None of the backbones could be had, so nothing was trained.")
    say("No pretrained backbone could be had. As a last resort, training from scratch.")
    return None, [
        "These members were trained from scratch, since no pretrained backbone could be had. "
        "On a few hundred photos they are far weaker. Give a folder or ONNX file as --backbone."
    ]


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
