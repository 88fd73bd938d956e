"""Adding int8 copies of a pool's members. A head is fitted again, on its int8 backbone."""

import hashlib
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from covey_core.arrays import MAIN
from covey_core.datasets.labelled import Inputs
from covey_core.errors import BadInput, NotFound
from covey_core.inputs.kinds import kind_of
from covey_core.names import LONGEST_NAME
from covey_core.pool import Pool
from covey_core.pool.editor import FLOAT_TOLERANCE, PoolEditor
from covey_core.pool.manifest import Member, member_file
from covey_core.pool.samples import Unlabelled, take
from covey_core.pool.scoring import batch_for, cost_ms
from covey_core.pool.transactions import edit_pool
from covey_core.runner import Runner
from covey_export.importing.feeds import METADATA_KEY
from covey_export.onnx.int8 import to_int8
from covey_export.training.base import NewMember
from covey_export.training.heads.backbones import INT8_TOLERANCE, BackboneFile, backbone_of
from covey_export.training.heads.features import features_of
from covey_export.training.heads.fitting import fit_head_members
from covey_export.training.pipeline import TRAINERS
from covey_tasks import task_of

_SUFFIX = "-int8"
_ORIGIN = "covey pool quantize"
_CALIBRATION_PICTURES = 200


@dataclass(frozen=True)
class Quantized:
    """A member and its copy, with their times for one picture, measured in alternation."""

    original: Member
    copy: Member
    original_ms: float
    copy_ms: float


def quantize_pool(
    folder: Path, names: Sequence[str], say: Callable[[str], None]
) -> list[Quantized]:
    """Add a copy of each named member, or of every one that has none. All are added, or none."""
    with edit_pool(folder, task_of) as editor:
        pool = Pool.open(folder)
        members = _chosen(pool, names)
        samples = pool.samples()
        # The calibration split is kept for conformal quantiles, so ranges come from the other.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~samples.calibration))
        pictures = take(samples.inputs, rows[:_CALIBRATION_PICTURES])
        copies: dict[Member, Member] = {}
        for member in members:
            if member in copies:
                continue
            say(f"Quantising {member.name}.")
            if member.backbone is None:
                copies[member] = _add_whole(editor, pool, member, pictures)
            else:
                heads = [other for other in members if other.backbone == member.backbone]
                copies |= _add_heads(editor, pool, heads, pictures)
        after = Pool(folder, editor.manifest_json())
        return [_timed(after, member, copies[member]) for member in members]


def _chosen(pool: Pool, names: Sequence[str]) -> list[Member]:
    if not TRAINERS[kind_of(pool.input).tag].quantises:
        raise BadInput("Only members for pictures can be quantised; this pool is not for them.")
    if not (task := task_of(pool.task)).answers.one_finding:
        raise BadInput(
            f"Only classifiers can be quantised, and this pool's task is {task.kind}. Quantise "
            "a model with its maker's tools, then add it."
        )
    if unknown := [name for name in names if name not in pool.names]:
        raise NotFound(f"The pool has no member {unknown[0]!r}. `covey pool show` lists them.")
    wanted = [member for member in pool.members if member.name in (names or pool.names)]
    left = [m for m in wanted if not _is_int8(m) and _copy_name(m) not in pool.names]
    if not left:
        raise BadInput("There is nothing to quantise: each member is int8 or has an int8 copy.")
    return left


def _is_int8(member: Member) -> bool:
    is_int8_head = member.backbone is not None and member.tolerance > FLOAT_TOLERANCE
    return is_int8_head or member.origin.startswith(_ORIGIN)


def _copy_name(member: Member) -> str:
    return member.name[: LONGEST_NAME - len(_SUFFIX)] + _SUFFIX


def _add_whole(editor: PoolEditor, pool: Pool, member: Member, pictures: Inputs) -> Member:
    path, name = pool.checked(member_file(member.sha256)), _copy_name(member)
    batch = batch_for(pictures, member.input)
    data = to_int8(path, member.name, batch, {METADATA_KEY: None, "covey.member": name})
    # Processors' int8 kernels differ by roundings, as the copy does from its original.
    before, after = (Runner(model).run(batch, 1) for model in (path, data))
    tolerance = round(min(max(float(np.abs(before - after).max()), 0.05), INT8_TOLERANCE), 3)
    origin = f"{_ORIGIN}: {member.name}"
    return editor.add_member(name, data, member.input, origin=origin, tolerance=tolerance)


def _add_heads(
    editor: PoolEditor, pool: Pool, heads: Sequence[Member], pictures: Inputs
) -> dict[Member, Member]:
    """`heads` share one backbone."""
    training, task, source = pool.training(), task_of(pool.task), backbone_of(pool, heads[0])
    if training is None:
        raise BadInput(f"{source.name} cannot be quantised: the pool lacks its training pictures.")
    data = to_int8(source.path, source.name, batch_for(pictures, source.spec), {})
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "backbone.onnx")
        path.write_bytes(data)
        sha256, origin = hashlib.sha256(data).hexdigest(), f"{_ORIGIN}: {source.name}"
        backbone = replace(
            source, path=path, sha256=sha256, origin=origin, tolerance=INT8_TOLERANCE
        )
        copies = [replace(backbone, name=_copy_name(head)) for head in heads]
        values = features_of([backbone], training.inputs)[backbone.name]
        features = {copy.name: values for copy in copies}
        unlabelled = _share_unlabelled(editor, pool, heads)
        fitted = fit_head_members(
            task, training, copies, features, unlabelled, lambda _: None
        ).members
        return {
            head: editor.add_member(**vars(_scored(member, pool, backbone)))
            for head, member in zip(heads, fitted, strict=True)
        }


def _share_unlabelled(editor: PoolEditor, pool: Pool, heads: Sequence[Member]) -> Unlabelled | None:
    """The unlabelled inputs are not kept, so a copy learns from its original's features of them."""
    if (stored := editor.manifest.tutoring) is None:
        return None
    shared = {_copy_name(head): stored.features[head.name] for head in heads}
    stored = msgspec.structs.replace(stored, features=stored.features | shared)
    editor.manifest = msgspec.structs.replace(editor.manifest, tutoring=stored)
    return Pool(pool.folder, editor.manifest_json()).unlabelled()


def _scored(head: NewMember, pool: Pool, backbone: BackboneFile) -> NewMember:
    """Out-of-fold samples start with the training ones. The head itself scores any others."""
    if not pool.is_out_of_fold or head.scores is None:
        return replace(head, scores=None)
    later = pool.samples().inputs[len(head.scores[MAIN]) :]
    if not len(later):
        return head
    more = Runner(head.model).outputs(features_of([backbone], later)[backbone.name])
    return replace(head, scores={k: np.concatenate([v, more[k]]) for k, v in head.scores.items()})


def _timed(pool: Pool, original: Member, copy: Member) -> Quantized:
    runners, batch = [pool.runner(m, threads=1) for m in (original, copy)], pool.probe(copy)[0]
    times = zip(*([cost_ms(runner, batch) for runner in runners] for _ in range(5)), strict=True)
    return Quantized(original, copy, *map(statistics.median, times))
