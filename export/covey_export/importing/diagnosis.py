"""Trying imported members with other preprocessing, for their task to find the mis-fed ones."""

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
from covey_export.importing.feeds import METADATA_KEY, PRESETS, Feed, Wrapping
from covey_tasks import task_of
from covey_tasks.remedies import OtherPreprocessing

IMPORTED = "covey pool add"
_MOST_PICTURES = 200
_BLOCK = 20


def diagnose(pool: Pool, members: Sequence[Member]) -> list[str]:
    """Warnings about those of a scored pool's members that something else scores far better."""
    task, scored = task_of(pool.task), pool.both_splits()
    rows = np.random.default_rng(0).permutation(len(scored.labels))[:_MOST_PICTURES]
    return [
        f"{member.name} {words}"
        for member in members
        if (
            words := task.reports.diagnose(
                scored, pool.members.index(member), _fed_otherwise(pool, member, rows)
            )
        )
    ]


def _fed_otherwise(pool: Pool, member: Member, rows: Array) -> Iterator[OtherPreprocessing]:
    if not member.origin.startswith(IMPORTED):
        return
    path = pool.model_path(member)
    stored = _session(path, {}).get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    if not stored:
        return
    wrapping, spec = msgspec.json.decode(stored, type=Wrapping), member.input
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
    pictures = take(pool.samples().inputs, rows)
    for option, feed in options.items():
        yield OtherPreprocessing(option, rows, _outputs(path, wrapping, feed, spec, pictures))


def _gist(feed: Feed) -> tuple[object, ...]:
    return feed.resize, feed.channel_order, feed.mean, feed.std


def _outputs(
    path: Path, wrapping: Wrapping, feed: Feed, spec: PictureSpec, pictures: Inputs
) -> Iterator[Array]:
    """The member's first output, a block at a time, with `feed` in place of its own."""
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
        yield np.concatenate(outputs)


def _session(path: Path, overrides: dict[str, object]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # An optimiser may fold away the very constants that are to be replaced.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, value in overrides.items():
        options.add_initializer(name, value)
    return onnxruntime.InferenceSession(str(path), options, [CPU])
