"""`covey train` for a folder of sounds."""

from functools import partial
from pathlib import Path

from covey.commands.pool_summary import report_pool
from covey.options import say
from covey_core.datasets.sounds import load_sounds
from covey_core.errors import Unavailable
from covey_core.pool.transactions import require_free
from covey_export.training.heads.backbones import sources_for
from covey_export.training.heads.trainer import gather, train_heads
from covey_export.training.sounds.backbones import DEFAULTS, obtain
from covey_export.training.sounds.data import window_for
from covey_export.training.splits import describe, require_enough


def train_sounds(
    data: Path,
    out: Path,
    members: int | None,
    named: tuple[str, ...],
    from_scratch: bool,
    epochs: int | None,
    seed: int,
    as_json: bool,
) -> None:
    require_free(out)
    dataset = load_sounds(data, "training")
    for note in dataset.notes:
        say(note)
    require_enough(dataset, "sounds")
    window, warnings = window_for(dataset.inputs), []
    sources = () if from_scratch else sources_for(named) or DEFAULTS
    backbones, skipped = gather(sources, members, say, partial(obtain, window))
    if named and not backbones:
        raise Unavailable("None of the backbones could be had, so nothing was trained.")
    try:
        if backbones:
            say(describe(dataset))
            warnings = [f"The pool lacks {name}, which could not be had." for name in skipped]
            pool = train_heads(dataset, out, backbones, members, seed, say)
        else:
            from covey_export.training.sounds.trainer import train_pool

            if skipped:
                warnings.append(
                    "These members were trained from scratch, since no pretrained backbone could "
                    "be had. They are weaker. Give a folder or ONNX file as --backbone."
                )
            pool = train_pool(dataset, out, window, members, epochs, seed, say)
    except KeyboardInterrupt:
        say("\nInterrupted. The work so far is kept: run the same command again to resume.")
        raise
    used = dict(zip(dataset.classes, dataset.counts().tolist(), strict=True))
    left = [sound.as_value() for sound in dataset.skipped]
    recipe = "heads" if backbones else "multitask"
    report_pool(pool, as_json, warnings, recipe=recipe, used=used, skipped=left)
