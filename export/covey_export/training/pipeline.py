"""From labelled data to a pool: load, split, fit members, score, write."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from covey_core.datasets.labelled import Inputs
from covey_core.errors import CoveyError, Unavailable
from covey_core.pool import Pool
from covey_core.pool.editor import PoolEditor
from covey_core.pool.transactions import new_pool
from covey_export.training.base import Fit, Say, Trainer, TrainingData, TrainingOptions
from covey_export.training.heads.backbones import BackboneFile
from covey_export.training.heads.fitting import fit_on_backbones
from covey_export.training.pictures.trainer import PictureTrainer
from covey_export.training.sounds.trainer import SoundTrainer
from covey_export.training.tables.trainer import TableTrainer

TRAINERS: dict[str, Trainer] = {
    "table": TableTrainer(),
    "sound": SoundTrainer(),
    "picture": PictureTrainer(),
}
"""By the tag of their input kind. The first that holds DATA reads it."""

_FROM_SCRATCH = (
    "These members were trained from scratch, since no pretrained backbone could be had. "
    "On a few hundred labels they are far weaker. Give a folder or ONNX file as --backbone."
)


def choose(data: Path, given: TrainingOptions, say: Say) -> tuple[Trainer, TrainingOptions]:
    """The trainer for DATA, and the options that it follows. Each other flag gets a warning."""
    trainer = next(trainer for trainer in TRAINERS.values() if trainer.holds(data, given))
    options, subject = trainer.applicable(given)
    options.check()
    for flag in given.dropped_in(options):
        say(f"Warning: {flag} does nothing for {subject}.")
    if options.unlabelled and not trainer.fits_heads(options):
        say("Warning: --unlabelled does nothing here: only heads on backbones are tutored.")
        options = replace(options, unlabelled=None)
    return trainer, options


def train(
    trainer: Trainer, data: TrainingData, options: TrainingOptions, say: Say
) -> tuple[Pool, Fit]:
    """Make the pool, or go on with an interrupted run of the same data and options."""
    fitting, warnings = _fitting(trainer, data, options, say)
    with fitting as fit, new_pool(options.out, data.task) as editor:
        write(editor, fit)
    return Pool.open(options.out), replace(fit, warnings=warnings)


def write(editor: PoolEditor, fit: Fit) -> None:
    """The editor scores each member that brings no scores of its own."""
    editor.set_samples(fit.samples)
    if fit.samples.folds is not None:
        editor.train_on_samples()
    editor.suggest(fit.suggested)
    for member in fit.members:
        editor.add_member(**vars(member))
    if fit.unlabelled:
        editor.set_unlabelled(fit.unlabelled)


def _fitting(
    trainer: Trainer, data: TrainingData, options: TrainingOptions, say: Say
) -> tuple[AbstractContextManager[Fit], Sequence[str]]:
    """Heads if they are wanted and can be had, or else networks; and warnings for the report."""
    if not trainer.fits_heads(options):
        return trainer.fit_networks(data, options, say), []
    backbones, lacking = gather_backbones(trainer, data.inputs, options, say)
    if backbones:
        fit = fit_on_backbones(data, backbones, options, say)
        if options.pretrained:
            fit = replace(fit, recipe="pretrained")
        return nullcontext(fit), [f"The pool lacks {n}, which could not be had." for n in lacking]
    from_scratch = replace(options, pretrained=False)
    asked_for = options.backbone or options.pretrained
    if asked_for or trainer.fits_heads(from_scratch) or not find_spec("torch"):
        raise Unavailable(
            "None of the backbones could be had, so nothing was trained. "
            "Give a folder or ONNX file as --backbone."
        )
    say("No pretrained backbone could be had. As a last resort, training from scratch.")
    return trainer.fit_networks(data, from_scratch, say), [_FROM_SCRATCH]


def gather_backbones(
    trainer: Trainer, inputs: Inputs, options: TrainingOptions, say: Say
) -> tuple[list[BackboneFile], list[str]]:
    """As many backbones as the pool has room for, and the names of those that could not be had."""
    backbones: list[BackboneFile] = []
    lacking: list[str] = []
    for source in trainer.sources(options):
        if len(backbones) == options.members:
            break
        if source.location in lacking:
            continue
        try:
            backbones.append(trainer.backbone(source, inputs, say))
        except CoveyError as error:
            lacking.append(source.location)
            say(f"Skipped the backbone {source}: {error}")
    return backbones, lacking
