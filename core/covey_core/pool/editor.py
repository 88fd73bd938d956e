"""Adding members and samples to a pool. `transactions.py` commits the result."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
from msgspec.structs import replace

from covey_core.arrays import FEATURES, MAIN, Array, Outputs, npz_bytes
from covey_core.datasets.labelled import Inputs
from covey_core.errors import BadInput, Conflict, NotFound
from covey_core.files import sha256_file, write_atomically
from covey_core.inputs.kinds import INPUT_KINDS, kind_of
from covey_core.inputs.specs import InputSpec
from covey_core.names import check_name
from covey_core.pool.manifest import (
    POOL_FORMAT,
    Backbone,
    Extra,
    Manifest,
    Member,
    Parts,
    SampleSet,
    Suggestion,
    Tutoring,
    data_file,
    data_files,
    member_file,
)
from covey_core.pool.parts import as_parts
from covey_core.pool.reading import Pool, stored_name
from covey_core.pool.samples import (
    CHOSEN,
    DRAWN,
    OWN,
    UPLOADED,
    Samples,
    Unlabelled,
    feature_rows,
    joined,
)
from covey_core.pool.scoring import Progress, batch_for, cost_ms, score_all
from covey_core.runner import Runner

FLOAT_TOLERANCE = 1e-3
_PROBE_SAMPLES = 2


class Rules(Protocol):
    """What an editor needs of a task kind."""

    def record(self) -> dict[str, Any]: ...

    def check_outputs(self, member: str, outputs: Outputs) -> None: ...

    def over_windows(self, outputs: Outputs) -> Outputs: ...


class PoolEditor:
    """Adds files to a folder and builds the manifest that names them. It commits nothing."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        task: Rules,
        read_samples: Callable[[], Samples] | None = None,
    ) -> None:
        self.folder = folder
        self.manifest = replace(manifest, format=POOL_FORMAT)
        self._earlier = manifest
        self._task = task
        self._read_samples = read_samples
        self._samples: Samples | None = None

    @classmethod
    def of(cls, pool: Pool, task: Rules) -> "PoolEditor":
        return cls(pool.folder, pool.manifest, task, pool.samples if pool.is_scored else None)

    @classmethod
    def successor(cls, pool: Pool, task: Rules) -> "PoolEditor":
        """An empty next version. It shares the pool's files wherever it can."""
        began = pool.manifest.began_untaught
        empty = Manifest(POOL_FORMAT, task.record(), (), began_untaught=began)
        editor = cls(pool.folder, empty, task)
        editor._earlier = pool.manifest
        return editor

    @property
    def samples(self) -> Samples | None:
        if self._samples is None and self._read_samples is not None:
            self._samples = self._read_samples()
        return self._samples

    def add_member(
        self,
        name: str,
        model: bytes,
        spec: InputSpec,
        *,
        origin: str = "",
        tolerance: float = FLOAT_TOLERANCE,
        progress: Progress | None = None,
        backbone: bytes | Path | None = None,
        scores: Outputs | None = None,
        training_features: Array | None = None,
    ) -> Member:
        """Add an ONNX file, scored on the pool's samples if there are any.

        A head comes with its `backbone`. If it was fitted on the samples, it brings `scores`:
        every one of its outputs, out of fold.
        """
        check_name(name, "member")
        sha256 = hashlib.sha256(model).hexdigest()
        for other in self.manifest.members:
            if other.name == name:
                raise Conflict(f"The pool already has a member named {name}. Give another --name.")
            if other.sha256 == sha256:
                raise Conflict(f"{name} is the same file as {other.name}, which is in the pool.")
        runner = Runner(model, threads=1, backbone=backbone)
        if self.samples is None:
            probe = kind_of(spec).blank(_PROBE_SAMPLES, spec)
        else:
            probe = batch_for(self.samples.inputs[:_PROBE_SAMPLES], spec)
        expected = self._checked(name, runner.outputs(probe), len(probe))
        earlier = next((m for m in self._earlier.members if m.name == name), None)
        # A member that is made anew keeps the time that was measured beside its peers'.
        cost = earlier.cost_ms if earlier else cost_ms(runner, probe)
        one_at_a_time = runner.one_at_a_time
        del runner
        if scores is None and self.samples is not None:
            inputs = self.samples.inputs
            scores = score_all(
                Runner(model, backbone=backbone), spec, inputs, progress, self._task.over_windows
            )
        if scores and training_features is not None and self.manifest.is_scored_on_training:
            scores = {key: values for key, values in scores.items() if key != FEATURES}
        member = Member(
            name=name,
            sha256=self._put(member_file, model),
            size=len(model),
            input=spec,
            probe=self._put_arrays({"input": probe, "output": expected[MAIN]}),
            tolerance=tolerance,
            cost_ms=cost,
            scores=None if scores is None else self._put_scores(name, scores),
            origin=origin,
            backbone=None if backbone is None else self._put_backbone(backbone),
            extras=tuple(Extra(k, v.shape[1:]) for k, v in expected.items() if k != MAIN),
            one_at_a_time=one_at_a_time,
            training_features=self._put_features(training_features, earlier),
        )
        self.manifest = replace(self.manifest, members=(*self.manifest.members, member))
        return member

    def remove_members(self, names: Collection[str]) -> None:
        held = [member.name for member in self.manifest.members]
        if unknown := [name for name in names if name not in held]:
            raise NotFound(f"The pool has no member {unknown[0]!r}. `covey pool show` lists them.")
        members = tuple(m for m in self.manifest.members if m.name not in names)
        self.manifest = replace(self.manifest, members=members)

    def set_samples(self, samples: Samples, progress: Progress | None = None) -> None:
        """Replace the samples, and score every member on the new ones."""
        record, self._samples = self._put_samples(samples)
        members = [
            replace(
                m, scores=self._put_scores(m.name, self._run(m, self._samples.inputs, progress))
            )
            for m in self.manifest.members
        ]
        self.manifest = replace(self.manifest, members=tuple(members), samples=record)

    def join_samples(self, more: Samples, progress: Progress | None = None) -> None:
        """Add to the samples, scoring only the new ones: out-of-fold scores stay as they are."""
        pool = Pool(self.folder, self.manifest_json())
        record, self._samples = self._put_samples(joined(pool.samples(), more, pool.input))
        count = record.count - len(more.labels)
        members = []
        for member in pool.members:
            new = self._run(member, self._samples.inputs[count:], progress)
            scores = {k: np.concatenate([v, new[k]]) for k, v in pool.scores(member).items()}
            rows = None
            if kept := pool.features(member):
                scores[FEATURES] = np.concatenate([kept.values, new[FEATURES]])
                rows = np.concatenate([kept.rows, np.arange(count, record.count)])
            members.append(replace(member, scores=self._put_scores(member.name, scores, rows)))
        self.manifest = replace(self.manifest, members=tuple(members), samples=record)

    def train_on_samples(self) -> None:
        """Record that the heads are fitted on the samples, which stay if others replace them."""
        self.manifest = replace(self.manifest, training=self.manifest.samples)

    def set_unlabelled(self, unlabelled: Unlabelled) -> None:
        """Call it after adding the members: the tutor's features share their files."""
        earlier = self._earlier.tutoring
        stored = earlier.features if earlier else {}
        features = {
            name: self._put_rows(_narrowed(values), FEATURES, stored.get(name))
            for name, values in unlabelled.features.items()
        }
        tutor = [m.training_features for m in self.manifest.members if m.name == unlabelled.tutor]
        values = _narrowed(np.asarray(unlabelled.tutor_features))
        tutor_features = self._put_rows(
            values, FEATURES, *tutor, earlier.tutor_features if earlier else None
        )
        keys = self._put_arrays({"keys": np.array(list(map(list, unlabelled.keys)), np.uint8)})
        record = Tutoring(keys, unlabelled.own, features, unlabelled.tutor, tutor_features)
        self.manifest = replace(self.manifest, tutoring=record)

    def adopt_history_labels(self) -> None:
        """Make them the pool's own. Or a coordinator with another history would unlearn them."""
        pool = Pool(self.folder, self.manifest_json())

        def adopted(samples: SampleSet | None) -> SampleSet | None:
            if samples is None:
                return None
            arrays = pool.labels_of(samples)
            arrays.pop("uncorrected", None)
            if (origins := arrays.get("origins")) is not None:
                origins[origins == DRAWN] = OWN
                origins[origins == CHOSEN] = UPLOADED
            return replace(samples, labels=self._put_arrays(arrays))

        self.manifest = replace(
            self.manifest,
            samples=adopted(self.manifest.samples),
            training=adopted(self.manifest.training),
            began_untaught=pool.began_untaught,
        )

    def suggest(self, suggestion: Suggestion | None) -> None:
        self.manifest = replace(self.manifest, suggested=suggestion)

    def manifest_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n"

    def _run(self, member: Member, inputs: Inputs, progress: Progress | None) -> Outputs:
        runner = Pool(self.folder, self.manifest_json()).runner(member)
        return score_all(runner, member.input, inputs, progress, self._task.over_windows)

    def _put_samples(self, samples: Samples) -> tuple[SampleSet, Samples]:
        if not isinstance(samples.inputs, np.ndarray):
            encoded = list(map(INPUT_KINDS[samples.kind].samples.compact, samples.inputs))
            samples = dataclasses.replace(samples, inputs=encoded)
        sets = (each for m in (self._earlier, self.manifest) for each in (m.samples, m.training))
        inputs = self._put_rows(samples.inputs, "inputs", *(each.inputs for each in sets if each))
        names = ("labels", "calibration", "groups", "folds", "origins", "uncorrected", "names")
        labels = {n: getattr(samples, n) for n in names if getattr(samples, n) is not None}
        record = SampleSet(len(samples.labels), inputs, self._put_arrays(labels))
        return record, samples

    def _put_features(self, features: Array | None, earlier: Member | None) -> Parts | None:
        if features is None:
            return None
        stored = earlier.training_features if earlier else None
        return self._put_rows(_narrowed(features), FEATURES, stored)

    def _put_rows(self, rows: Inputs, name: str, *stored: Parts | None) -> Parts:
        paths = [self.folder / file for file in dict.fromkeys(data_files(*stored))]
        intact = (path for path in paths if path.is_file() and sha256_file(path) == path.stem)
        parts = as_parts(rows, name, intact)
        return tuple(p.stem if isinstance(p, Path) else self._put_arrays(p) for p in parts)

    def _put_scores(self, name: str, outputs: Outputs, rows: Array | None = None) -> str:
        """`rows` names the samples that the features are of, if not of all."""
        assert self.samples is not None
        whole = {k: v for k, v in outputs.items() if k != FEATURES or rows is None}
        self._checked(name, whole, len(self.samples.labels))
        arrays = {stored_name(key): values for key, values in outputs.items()}
        if FEATURES in outputs:
            kept = feature_rows(len(outputs[FEATURES])) if rows is None else slice(None)
            arrays[stored_name(FEATURES)] = _narrowed(outputs[FEATURES][kept])
            arrays["feature_rows"] = np.asarray(kept if rows is None else rows)
        return self._put_arrays(arrays)

    def _checked(self, name: str, outputs: Outputs, count: int) -> Outputs:
        for values in outputs.values():
            if values.shape[:1] != (count,) or values.dtype != np.float32:
                raise BadInput(
                    f"{name} gives {values.dtype} of shape {values.shape} for {count} inputs; "
                    "the pool needs float32, with a row for each input.",
                    "bad_model",
                )
            if not np.isfinite([values.min(), values.max()]).all():
                raise BadInput(f"{name} gives NaN or infinite outputs.", "bad_model")
        self._task.check_outputs(name, outputs)
        return outputs

    def _put_backbone(self, backbone: bytes | Path) -> Backbone:
        data = backbone if isinstance(backbone, bytes) else backbone.read_bytes()
        return Backbone(self._put(member_file, data), len(data))

    def _put_arrays(self, arrays: dict[str, Array]) -> str:
        return self._put(data_file, npz_bytes(arrays))

    def _put(self, named: Callable[[str], str], data: bytes) -> str:
        sha256 = hashlib.sha256(data).hexdigest()
        path = self.folder / named(sha256)
        path.parent.mkdir(exist_ok=True)
        if not (path.is_file() and sha256_file(path) == sha256):
            write_atomically(path, data)
        return sha256


def _narrowed(features: Array) -> Array:
    """Half precision, where the values fit it."""
    return features.astype(np.float16 if 1e-2 < np.abs(features).max() < 6e4 else np.float32)
