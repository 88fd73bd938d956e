"""A pool's next version, from labels that people gave to its answers. Nothing here needs torch.

Heads are fitted again, on the pool's own labels and the new ones. Where there are none, the labels
join the samples, so that selection learns from them.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from covey_core.arrays import Array
from covey_core.errors import Conflict
from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool
from covey_core.pool.editor import PoolEditor
from covey_core.pool.manifest import Member, member_file
from covey_core.pool.samples import CHOSEN, OWN, Samples, take
from covey_core.retraining import Retrained, RetrainingOrder
from covey_core.text import some
from covey_export.training.base import Fit, NewMember, Say
from covey_export.training.examples import (
    Examples,
    as_samples,
    from_history,
    from_samples,
    key_of,
    merged,
    teacher_of,
)
from covey_export.training.heads.backbones import backbone_of
from covey_export.training.heads.features import features_of
from covey_export.training.heads.fitting import LINKS, alike_groups, head_members
from covey_export.training.pipeline import write
from covey_selector.heads.groups import extended
from covey_tasks import Task, task_of


def retrain(order: RetrainingOrder) -> Retrained:
    pool = Pool(Path(order.folder), order.manifest)
    kind, notes = kind_of(pool.input), []
    if foreign := sum(not kind.requests.recognises(given.data) for given in order.labels):
        notes.append(
            f"{foreign:,} labels are left out: they are an earlier pool's, and not of {kind.noun}s."
        )
    history, training = from_history(order.labels, pool.input), pool.training()
    if training and _heads(pool) and task_of(pool.task).kind in LINKS:
        editor = _refit(pool, training, history, notes.append)
    else:
        editor = _rescore(pool, history, notes.append)
    return Retrained(editor.manifest_json(), notes)


def _heads(pool: Pool) -> list[Member]:
    return [member for member in pool.members if member.backbone and member.training_features]


def _refit(pool: Pool, training: Samples, history: Examples, say: Say) -> PoolEditor:
    old_task = task_of(pool.task)
    before = from_samples(training, old_task, pool.input)
    examples = merged(before | from_samples(pool.samples(), old_task, pool.input), history)
    if _labels(before) == _labels(examples):  # so that a rollback still undoes the last change
        say("The heads were fitted on these very labels, so they stay the same.")
        return PoolEditor.of(pool, old_task)
    # A class that was only a slip of the hand goes with its last label.
    kept = {label for e in examples.values() for label in (e.label, e.uncorrected)}
    lost = {example.label for example in before.values()} - kept
    task = old_task.grown([example.label for example in examples.values()], lost)
    if len(kept) < 2:
        raise Conflict("Fewer than two classes have a label now. Label some of each.")

    samples = as_samples(examples.values(), task, pool.input)
    places = {key_of(stored, pool.input): row for row, stored in enumerate(training.inputs)}
    earlier = np.array([places.get(key, -1) for key in examples])
    features = _features(pool, samples, earlier)
    groups = alike_groups(task, samples.labels, features.values())
    if training.groups is not None:
        groups = extended(training.groups[earlier[earlier >= 0]], earlier >= 0, groups)
    samples = replace(samples, groups=groups, folds=groups)
    backbones = [backbone_of(pool, head) for head in _heads(pool)]
    favour = _favour(samples, len(task.vocabulary()))
    members = head_members(task, samples, backbones, features, favour) + _others(pool, task, say)

    editor = PoolEditor.successor(pool, task)
    write(editor, Fit("heads", samples, members, pool.manifest.suggested))
    added = [name for name in task.vocabulary() if name not in old_task.vocabulary()]
    say(
        f"The heads were fitted on {len(examples):,} labels, {len(history):,} of them from the "
        f"history.{f' New classes: {some(added)}.' if added else ''}"
    )
    if lost:
        say(f"Dropped, as they have no label now: {some(sorted(lost))}.")
    return editor


def _labels(examples: Examples) -> dict[bytes, tuple[str, int]]:
    return {key: (example.label, example.origin) for key, example in examples.items()}


def _features(pool: Pool, samples: Samples, earlier: Array) -> dict[str, Array]:
    """`earlier` gives each sample's row in the pool's stored features, or -1 for a new one."""
    new, features = np.flatnonzero(earlier < 0), {}
    backbones = [backbone_of(pool, head) for head in _heads(pool)]
    found = features_of(backbones, take(samples.inputs, new)) if len(new) else {}
    for head in _heads(pool):
        features[head.name] = np.asarray(pool.training_features(head))[earlier]
        if found:
            features[head.name][new] = found[head.name]
    return features


def _favour(samples: Samples, classes: int) -> Array:
    """A class that only the queue has shown is known by its odd cases, so its usual ones score low.

    Its score is raised by half at 20 such labels, and by less as they grow. On held-out photos that
    raises its recall by ten points, at no cost in accuracy.
    """
    picked = np.bincount(samples.labels[samples.origins == CHOSEN], minlength=classes)
    usual = np.bincount(samples.labels[samples.origins == OWN], minlength=classes)
    counts = np.bincount(samples.labels, minlength=classes)
    return np.where((usual == 0) & (2 * picked > counts), 1 + 15 / (10 + counts), 1.0)


def _others(pool: Pool, task: Task, say: Say) -> list[NewMember]:
    """The members that are no heads stay as they are, unless the classes change."""
    others: Sequence[Member] = [m for m in pool.members if m not in _heads(pool)]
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
