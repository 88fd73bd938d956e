"""A pool's next version, from labels that people gave to its answers. Nothing here needs torch.

Heads are fitted again, on the pool's own labels and the new ones; an untaught pool gets its first.
For other members, the labels only join the samples, so that selection learns from them.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from covey_core.errors import Conflict, Unavailable
from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool
from covey_core.pool.editor import PoolEditor
from covey_core.pool.manifest import Member, member_file
from covey_core.pool.samples import Samples, Unlabelled
from covey_core.retraining import Retrained, RetrainingOrder, can_be_taught, lack_of_labels
from covey_core.text import some
from covey_export.training.base import NewMember, Say, TrainingOptions
from covey_export.training.examples import (
    Examples,
    as_samples,
    from_history,
    from_samples,
    merged,
    teacher_of,
)
from covey_export.training.heads.backbones import BackboneFile, backbone_of
from covey_export.training.heads.fitting import LINKS
from covey_export.training.learning_curve import advice_on_labels
from covey_export.training.pipeline import TRAINERS, gather_backbones, write
from covey_export.training.refitting import heads_of, refit, unlabelled_for
from covey_tasks import Task, task_of


def retrain(order: RetrainingOrder) -> Retrained:
    pool = Pool(Path(order.folder), order.manifest)
    kind, notes = kind_of(pool.input), []
    if foreign := sum(not kind.requests.recognises(given.data) for given in order.labels):
        notes.append(
            f"{foreign:,} labels are left out: they are an earlier pool's, and not of {kind.noun}s."
        )
    history, task = from_history(order.labels, pool.input), task_of(pool.task)
    if pool.is_untaught or (heads_of(pool) and pool.manifest.training and task.kind in LINKS):
        editor, advice = _refit(pool, history, order.unlabelled, notes.append)
        return Retrained(editor.manifest_json(), notes, advice)
    return Retrained(_rescore(pool, history, notes.append).manifest_json(), notes)


def _refit(
    pool: Pool, history: Examples, offered: Sequence[bytes], say: Say
) -> tuple[PoolEditor, str]:
    """The next version, and advice on whether more labels would help."""
    old_task = task_of(pool.task)
    before = from_samples(pool.training(), old_task, pool.input)
    scored = from_samples(pool.samples() if pool.is_scored else None, old_task, pool.input)
    examples = merged(before | scored, history)
    task = _next_task(pool, before, examples)
    samples = as_samples(examples.values(), task, pool.input)
    backbones = _backbones(pool, samples, say)
    unlabelled = unlabelled_for(pool, backbones, offered, len(examples))
    if _labels(before) == _labels(examples) and _keys(pool.unlabelled()) == _keys(unlabelled):
        # So a rollback still undoes the last change.
        say("The heads were fitted on these very labels, so they stay the same.")
        return PoolEditor.of(pool, old_task), ""
    added = [name for name in task.vocabulary() if name not in old_task.vocabulary()]
    say(
        f"The heads were fitted on {len(examples):,} labels, {len(history):,} of them from the "
        f"history.{f' New classes: {some(added)}.' if added else ''}"
    )
    if pool.manifest.training and (twice := pool.manifest.training.count - len(before)):
        say(f"{twice:,} inputs were in the data twice, and now count once, with their last label.")
    if lost := [name for name in old_task.vocabulary() if name not in task.vocabulary()]:
        say(f"Dropped, as they have no label now: {some(sorted(lost))}.")
    fit = refit(pool, task, samples, backbones, unlabelled, say)
    members = [*fit.members, *_others(pool, task, say)]
    editor = PoolEditor.successor(pool, task)
    write(editor, replace(fit, members=members, suggested=pool.manifest.suggested))
    return editor, advice_on_labels(task, fit)


def _next_task(pool: Pool, before: Examples, examples: Examples) -> Task:
    task, labels = task_of(pool.task), [example.label for example in examples.values()]
    kept = {*labels, *(example.uncorrected for example in examples.values())}
    if pool.is_untaught or len(kept) < 2:
        counts = {name: labels.count(name) for name in task.vocabulary()}
        if not can_be_taught(counts):
            raise Conflict(lack_of_labels(counts), "no_labels")
    # A class that was only a slip of the hand goes with its last label.
    return task.grown(labels, {example.label for example in before.values()} - kept)


def _backbones(pool: Pool, samples: Samples, say: Say) -> list[BackboneFile]:
    if not pool.is_untaught:
        return [backbone_of(pool, head) for head in heads_of(pool)]
    said: list[str] = []
    trainer, options = TRAINERS[samples.kind], TrainingOptions(pool.folder)
    backbones, lacking = gather_backbones(trainer, samples.inputs, options, said.append)
    if not backbones:
        raise Unavailable(" ".join(["No pretrained backbone could be had.", *said[-1:]]))
    if lacking:
        say(f"The pool lacks {some(lacking)}, which could not be had.")
    return backbones


def _labels(examples: Examples) -> dict[bytes, tuple[str, int]]:
    return {key: (example.label, example.origin) for key, example in examples.items()}


def _keys(unlabelled: Unlabelled | None) -> set[bytes]:
    return set(unlabelled.keys if unlabelled else ())


def _others(pool: Pool, task: Task, say: Say) -> list[NewMember]:
    """The members that are no heads stay as they are, unless the classes change."""
    others: Sequence[Member] = [m for m in pool.members if m not in heads_of(pool)]
    if others and task != task_of(pool.task):
        say(f"Left out, as they cannot learn a new class: {some([m.name for m in others])}.")
        return []
    return [
        NewMember(
            member.name,
            pool.checked(member_file(member.sha256)).read_bytes(),
            member.input,
            member.origin,
            member.tolerance,
            backbone_of(pool, member).path if member.backbone else None,
        )
        for member in others
    ]


def _rescore(pool: Pool, history: Examples, say: Say) -> PoolEditor:
    task, spec = task_of(pool.task), pool.input
    labels = np.array([example.label for example in history.values()], str)
    unknown = labels[~teacher_of(task).encode(labels.tolist())[1]].tolist()
    history = {key: example for key, example in history.items() if example.label not in unknown}
    advice = (
        f"{len(unknown)} labels of {some(sorted(set(unknown)))} are left out: these members cannot "
        "learn a new class. Export the history, and train a new pool."
    )
    if not history and not pool.has_history_labels:
        raise Conflict(advice if unknown else "No label fits this pool's input.")
    editor = PoolEditor.of(pool, task)
    before = from_samples(editor.samples, task, spec)
    wanted = merged(before, history)
    if not wanted:  # its only samples were the history's, so it is unscored again
        editor = PoolEditor.successor(pool, task)
        for member in _others(pool, task, say):
            editor.add_member(**vars(member))
    elif not before or any(
        k not in wanted or wanted[k].label != e.label for k, e in before.items()
    ):
        editor.set_samples(as_samples(wanted.values(), task, spec))
    elif new := [example for key, example in wanted.items() if key not in before]:
        calibration = np.array([example.calibrates for example in new])
        editor.join_samples(replace(as_samples(new, task, spec), calibration=calibration))
    say(
        f"These members have no head to refit, so the {len(history):,} labels only join the "
        "samples by which they are chosen."
    )
    if unknown:
        say(advice)
    return editor
