"""A mis-fed member only looks weak. Find those that another preset or class order would mend."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.manifest import Member
from covey_core.pool.samples import take
from covey_core.pool.scoring import batch_for
from covey_core.runner import CPU, ONE_AT_A_TIME, onnxruntime  # type: ignore[attr-defined]
from covey_export.importing.detectors.findings import named
from covey_export.importing.feeds import METADATA_KEY, PRESETS, Feed, Wrapping
from covey_tasks import Boxes, Classes, task_of
from covey_tasks.boxes.stored import Stored

IMPORTED = "covey pool add"
_FAR_BETTER = 0.05
_LEAST_Z = 2.5
_MOST_PICTURES = 200
_BLOCK = 20
_HOPELESS_AP = 0.02

Remedy = tuple[float, str]
"""The accuracy that a change gives, and the words for it."""


def diagnose(pool: Pool, members: Sequence[Member]) -> list[str]:
    """Warnings about those of a scored pool's members that something else scores far better."""
    task = task_of(pool.task)
    if isinstance(task, Boxes):
        return list(_of_detectors(pool, members, task.names))
    if not isinstance(task, Classes):
        return []
    scored = pool.both_splits()
    rows = np.random.default_rng(0).permutation(len(scored.labels))[:_MOST_PICTURES]
    imported = [member for member in members if member.origin.startswith(IMPORTED)]
    pictures = take(pool.samples().inputs, rows) if imported else []
    warnings = []
    for member in members:
        answers = scored.outputs[pool.members.index(member)].argmax(axis=1)
        right = answers == scored.labels
        if right.mean() > 1 - _FAR_BETTER:
            continue
        # Only the best remedy is named: a mis-fed member can also look shuffled, and the reverse.
        remedies: list[Remedy] = []
        if member in imported:
            path, labels = pool.model_path(member), scored.labels[rows]
            remedies += _better_feeds(path, member, pictures, labels, right[rows])
        remedies += _better_order(answers, scored.labels, task.names)
        if remedies:
            accuracy, how = max(remedies, key=lambda remedy: remedy[0])
            warnings.append(f"{member.name} scores {right.mean():.0%}, but {accuracy:.0%} {how}")
    return warnings


def _of_detectors(pool: Pool, members: Sequence[Member], classes: Sequence[str]) -> Iterator[str]:
    stored = Stored(pool.both_splits())
    for member in members:
        said, labels = named(stored, index := pool.members.index(member)).T
        if remedy := next(_better_order(said, labels, classes), None):
            yield (
                f"{member.name} names {np.mean(said == labels):.0%} of the objects that it finds "
                f"as the labels do, but {remedy[0]:.0%} {remedy[1]}"
            )
        elif stored.together([index]).ap() < _HOPELESS_AP:
            yield (
                f"{member.name} finds almost none of the labelled objects. Check that the labels "
                "are for the upright pictures, that their class names are in order, and that it "
                "was added with the preprocessing that it was trained with."
            )


def _far_better(new: Array, old: Array) -> bool:
    """By five points or more, and by more than chance in McNemar's test."""
    lead, differing = int(new.sum()) - int(old.sum()), int((new != old).sum())
    return lead >= max(_FAR_BETTER * len(old), _LEAST_Z * math.sqrt(differing), 1)


def _better_order(answers: Array, labels: Array, classes: Sequence[str]) -> Iterator[Remedy]:
    """An order is fitted on half of the samples and judged on the others, both ways round."""
    by_class = np.argsort(labels, kind="stable")
    right = np.zeros(len(labels), bool)
    for seen, unseen in ((by_class[::2], by_class[1::2]), (by_class[1::2], by_class[::2])):
        meaning = _meanings(answers[seen], labels[seen], len(classes))
        right[unseen] = meaning[answers[unseen]] == labels[unseen]
    if not _far_better(right, answers == labels):
        return
    meaning = _meanings(answers, labels, len(classes))
    moved = [i for i in np.argsort(-np.bincount(answers)) if meaning[i] != i and i in answers][:3]
    examples = ", ".join(f"{classes[i]!r} for {classes[meaning[i]]!r}" for i in moved)
    advice = "Check the labels, or add it again with --classes in the order of its outputs."
    yield float(right.mean()), f"in another class order: it says {examples}. {advice}"


def _meanings(answers: Array, labels: Array, classes: int) -> Array:
    """The class that each output stands for, pairing the commonest confusions first."""
    pairs, counts = np.unique(np.stack([answers, labels], axis=1), axis=0, return_counts=True)
    meaning: dict[int, int] = {}
    used = set()
    for answer, label in pairs[np.lexsort((pairs[:, 0] != pairs[:, 1], -counts))].tolist():
        if answer not in meaning and label not in used:
            meaning[answer] = label
            used.add(label)
    return np.array([meaning.get(output, output) for output in range(classes)])


def _better_feeds(
    path: Path, member: Member, pictures: Inputs, labels: Array, right: Array
) -> Iterator[Remedy]:
    """Each option that scores far better on these pictures. One that is not ahead stops early."""
    stored = _session(path, {}).get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    wrapping = msgspec.json.decode(stored, type=Wrapping) if stored else None
    if wrapping is None:
        return
    spec = member.input
    assert isinstance(spec, PictureSpec)  # only the importer for pictures stores a wrapping
    # Presets that differ only in a filter or a few pixels of the crop cannot be told apart here.
    unlike = {_gist(feed): name for name, feed in reversed(PRESETS.items())}
    unlike.pop(_gist(wrapping.feed), None)
    options = {
        f"--preset {name}": feed for name, feed in PRESETS.items() if name in unlike.values()
    }
    if spec.channels == 3:
        other = "rgb" if wrapping.feed.channel_order == "bgr" else "bgr"
        swapped = msgspec.structs.replace(wrapping.feed, channel_order=other)
        options[f"--channel-order {other}"] = swapped
    for option, feed in options.items():
        found: list[bool] = []
        for answers in _answers(path, wrapping, feed, spec, pictures):
            found += (answers == labels[len(found) : len(found) + len(answers)]).tolist()
            if sum(found) - right[: len(found)].sum() < _FAR_BETTER * len(found):
                break
        else:
            if _far_better(np.array(found), right):
                advice = "If that is how it was trained, add it again with that option."
                yield float(np.mean(found)), f"with {option}. {advice}"


def _gist(feed: Feed) -> tuple[object, ...]:
    return feed.resize, feed.channel_order, feed.mean, feed.std


def _answers(
    path: Path, wrapping: Wrapping, feed: Feed, spec: PictureSpec, pictures: Inputs
) -> Iterator[Array]:
    """The member's labels, a block at a time, with `feed` in place of its own."""
    shape = (-1, 1, 1) if wrapping.channels_first else (-1,)
    values = (np.array(v, np.float32).reshape(shape) for v in feed.affine(spec.channels))
    tensors = map(onnxruntime.OrtValue.ortvalue_from_numpy, values)
    overrides = dict(zip((wrapping.scale, wrapping.shift), tensors, strict=True))
    session = _session(path, overrides)
    alone = ONE_AT_A_TIME in session.get_modelmeta().custom_metadata_map
    step = 1 if feed.channel_order == wrapping.feed.channel_order else -1
    for start in range(0, len(pictures), _BLOCK):
        batch = batch_for(pictures[start : start + _BLOCK], feed.spec(*spec.shape))
        parts = np.split(np.ascontiguousarray(batch[..., ::step]), len(batch) if alone else 1)
        outputs = [session.run(None, {session.get_inputs()[0].name: part})[0] for part in parts]
        yield np.concatenate(outputs).argmax(axis=1)


def _session(path: Path, overrides: dict[str, object]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # An optimiser may fold away the very constants that are to be replaced.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, value in overrides.items():
        options.add_initializer(name, value)
    return onnxruntime.InferenceSession(str(path), options, [CPU])
