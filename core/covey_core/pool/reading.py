"""Reading a pool: a manifest, and the files that it names by their hashes."""

import hashlib
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from covey_core.arrays import FEATURES, MAIN, Array, Outputs, read_npz
from covey_core.datasets.labelled import Inputs
from covey_core.errors import BrokenPool
from covey_core.files import sha256_file
from covey_core.inputs.specs import InputSpec
from covey_core.pool.manifest import (
    POOL_FORMAT,
    Manifest,
    Member,
    Parts,
    SampleSet,
    data_file,
    data_files,
    member_file,
)
from covey_core.pool.parts import read_parts
from covey_core.pool.samples import DRAWN, OWN, Samples, Unlabelled
from covey_core.stored import parse_record

if TYPE_CHECKING:
    from covey_core.runner import Runner

MANIFEST = "pool.json"


@dataclass(frozen=True)
class Scored:
    """M members' first outputs (M×N×…, float32) on N samples, and those samples' labels.

    `extras` holds, in the same way, the further outputs that every member gives, but features.
    """

    outputs: Array
    labels: Array
    extras: Mapping[str, Array] = field(default_factory=dict)
    costs_ms: Sequence[float] | None = None
    specs: Sequence[InputSpec] = ()

    def of(self, members: Sequence[int]) -> "Scored":
        rows = list(members)
        if rows == list(range(len(self.outputs))):
            return self
        extras = {name: values[rows] for name, values in self.extras.items()}
        costs = self.costs_ms and [self.costs_ms[row] for row in rows]
        specs = self.specs and [self.specs[row] for row in rows]
        return Scored(self.outputs[rows], self.labels, extras, costs, specs)


@dataclass(frozen=True)
class Features:
    """A member's features on the samples `rows`, those samples' groups of near duplicates, and
    the features of any other inputs that the member was fitted on."""

    values: Array
    rows: Array
    groups: Array
    others: Array


class Pool:
    """An unchanging view of one version of a pool. Data files are hashed as they are read."""

    def __init__(self, folder: Path, manifest_json: bytes) -> None:
        self.folder = folder
        self.manifest_json = manifest_json
        self.version = hashlib.sha256(manifest_json).hexdigest()[:16]
        self.manifest = _parse(manifest_json, folder / MANIFEST)

    @classmethod
    def open(cls, folder: Path) -> "Pool":
        if not (folder / MANIFEST).is_file():
            raise BrokenPool(
                f"{folder} is not a pool: it has no {MANIFEST}. "
                "Make one with `covey train` or `covey pool add`."
            )
        return cls(folder, (folder / MANIFEST).read_bytes())

    @property
    def task(self) -> dict[str, Any]:
        """The record that `covey_tasks.task_of` reads."""
        return self.manifest.task

    @property
    def input(self) -> InputSpec:
        """The first member's. The others' are of the same kind."""
        return self.manifest.untaught_input or self.members[0].input

    @property
    def is_untaught(self) -> bool:
        return not self.members

    @cached_property
    def began_untaught(self) -> bool:
        """Whether all that it knows, if anything, is from its history."""
        if self.manifest.training is None or self.manifest.began_untaught:
            return self.is_untaught or self.manifest.began_untaught
        return bool(np.all(self.labels_of(self.manifest.training).get("origins", OWN) >= DRAWN))

    @property
    def members(self) -> tuple[Member, ...]:
        return self.manifest.members

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @cached_property
    def costs_ms(self) -> list[float]:
        """Members of one size and input are one network, so their times differ by noise."""
        return [
            statistics.median(
                other.cost_ms
                for other in self.members
                if other.input == member.input
                and abs(other.whole_size - member.whole_size) <= member.whole_size / 100
            )
            for member in self.members
        ]

    @property
    def is_scored(self) -> bool:
        return self.manifest.samples is not None

    @property
    def is_out_of_fold(self) -> bool:
        return self.is_scored and "folds" in self._labels

    @cached_property
    def has_history_labels(self) -> bool:
        """Whether it has learnt any, which a retraining would unlearn if they were taken back."""
        sets = filter(None, (self.manifest.samples, self.manifest.training))
        return any(
            "uncorrected" in arrays or np.any(arrays.get("origins", OWN) >= DRAWN)
            for arrays in map(self.labels_of, sets)
        )

    @property
    def selection_count(self) -> int:
        return len(self._calibrating) - (0 if self.is_out_of_fold else int(self._calibrating.sum()))

    def model_path(self, member: Member) -> Path:
        return self.folder / member_file(member.sha256)

    def runner(self, member: Member, threads: int = 0) -> "Runner":
        from covey_core.runner import Runner  # the client reads records, and has no onnxruntime

        backbone = self.checked(member_file(member.backbone.sha256)) if member.backbone else None
        return Runner(self.checked(member_file(member.sha256)), threads, backbone=backbone)

    def verify(self) -> None:
        """Hash every file."""
        for name in sorted(self.manifest.files()):
            self.checked(name)

    def checked(self, name: str) -> Path:
        """The path of one of `manifest.files()`, once its content has matched its hash."""
        path = self.folder / name
        if path.is_file() and sha256_file(path) == path.stem:
            return path
        owners = [m.name for m in self.members if name in m.files()]
        raise BrokenPool(
            f"{path}, a file of {f'member {owners[0]}' if owners else 'the samples'}, is "
            f"{'damaged: its hash has changed' if path.exists() else 'missing'}. "
            "Restore the pool from a copy, or build it again."
        )

    def probe(self, member: Member) -> tuple[Array, Array]:
        """A known batch for the member, and its first output on it."""
        arrays = self._data(member.probe, ("input", "output"))
        return arrays["input"], arrays["output"]

    def samples(self) -> Samples:
        return self._samples(self._scored_on)

    def training(self) -> Samples | None:
        """What the heads were fitted on, if the pool keeps it."""
        return self._samples(self.manifest.training) if self.manifest.training else None

    def training_features(self, member: Member) -> Array | None:
        """Float32, a row for each sample of `training`."""
        if member.training_features is None:
            return None
        return self._features(member.training_features)

    def unlabelled(self) -> Unlabelled | None:
        """What a tutor has labelled for the other heads, if anything."""
        if (stored := self.manifest.tutoring) is None:
            return None
        keys = list(map(bytes, self._data(stored.keys, ("keys",))["keys"]))
        features = {name: self._features(parts) for name, parts in stored.features.items()}
        tutor_features = self._features(stored.tutor_features)
        return Unlabelled(keys, stored.own, features, stored.tutor, tutor_features)

    def _features(self, parts: Parts) -> Array:
        return np.asarray(self.rows(parts, FEATURES), np.float32)

    def rows(self, parts: Parts, name: str) -> Inputs:
        return read_parts(list(map(self.checked, data_files(parts))), name)

    def features(self, member: Member) -> Features | None:
        """None for an unscored pool, or a member that gives none."""
        if member.scores is None or all(extra.name != FEATURES for extra in member.extras):
            return None
        trained = self.training_features(member)
        if trained is not None and self.manifest.is_scored_on_training:
            values, rows, others = trained, np.arange(len(trained)), trained[:0]
        else:
            arrays = self._data(member.scores, (stored_name(FEATURES), "feature_rows"))
            values, rows = arrays[stored_name(FEATURES)].astype(np.float32), arrays["feature_rows"]
            others = values[:0] if trained is None else trained
        groups = self._labels["groups"][rows] if "groups" in self._labels else rows
        return Features(values, rows, groups, others)

    def scores(self, member: Member) -> Outputs:
        """The member's outputs on every sample, but for its features."""
        assert member.scores is not None
        names = [MAIN, *(extra.name for extra in member.extras if extra.name != FEATURES)]
        arrays = self._data(member.scores, tuple(map(stored_name, names)))
        return {name: arrays[stored_name(name)] for name in names}

    @cached_property
    def selection(self) -> Scored:
        """What chooses members and fits thresholds: every sample if scores are out of fold."""
        return self.both_splits() if self.is_out_of_fold else self._split(~self._calibrating)

    @cached_property
    def calibration(self) -> Scored:
        """The split for conformal quantiles."""
        return self._split(self._calibrating)

    @cached_property
    def fair(self) -> Array:
        """Marks the samples that were not picked for being hard. Figures are reported on these."""
        origins = self._labels.get("origins")
        return (
            np.ones_like(self._calibrating) if origins is None else np.isin(origins, (OWN, DRAWN))
        )

    def fair_selection(self, members: Sequence[int]) -> Scored:
        scored = self.selection.of(members)
        fair = self.fair if self.is_out_of_fold else self.fair[~self._calibrating]
        if fair.all() or not fair.any():
            return scored
        extras = {name: values[:, fair] for name, values in scored.extras.items()}
        return Scored(scored.outputs[:, fair], scored.labels[fair], extras, scored.costs_ms)

    def independent(self, members: Sequence[int]) -> Scored:
        """Scores that a promise can rest on: of fair samples that did not choose the members,
        unless scores are out of fold, and of only one in each group of near duplicates."""
        usable = np.ones_like(self.fair) if self.is_out_of_fold else self._calibrating
        rows = np.flatnonzero(usable & self.fair if self.fair.any() else usable)
        if "groups" in self._labels:
            rows = rows[np.unique(self._labels["groups"][rows], return_index=True)[1]]
        outputs = np.array([self.outputs_on(member, rows) for member in members])
        return Scored(outputs, self._labels["labels"][rows])

    def outputs_on(self, member: int, rows: Array) -> Array:
        """One member's first output on these samples, from the splits that are in memory."""
        if self.is_out_of_fold:
            values: Array = self.selection.outputs[member, rows]
            return values
        values = np.empty((len(rows), *self.selection.outputs.shape[2:]), np.float32)
        for split, mask in (
            (self.selection, ~self._calibrating),
            (self.calibration, self._calibrating),
        ):
            values[mask[rows]] = split.outputs[member, np.cumsum(mask)[rows[mask[rows]]] - 1]
        return values

    def both_splits(self) -> Scored:
        """All samples in stored order, for studies that make their own splits."""
        return self._split(np.ones_like(self._calibrating))

    def _split(self, mask: Array) -> Scored:
        stacked: Outputs = {}
        shared = set.intersection(*({MAIN, *(e.name for e in m.extras)} for m in self.members))
        for index, member in enumerate(self.members):
            for name, values in self.scores(member).items():
                if name in shared:
                    shape = (len(self.members), int(mask.sum()), *values.shape[1:])
                    if name not in stacked:
                        stacked[name] = np.empty(shape, np.float32)
                    np.take(values, np.flatnonzero(mask), 0, stacked[name][index], "clip")
        labels, specs = self._labels["labels"][mask], [member.input for member in self.members]
        return Scored(stacked.pop(MAIN), labels, stacked, self.costs_ms, specs)

    @property
    def _scored_on(self) -> SampleSet:
        if self.manifest.samples is None:
            raise BrokenPool(
                f"The pool {self.folder} has no scores yet. "
                "Run `covey pool score POOL DATA` on labelled data.",
                "not_scored",
            )
        return self.manifest.samples

    @property
    def _calibrating(self) -> Array:
        return self._labels["calibration"]

    @cached_property
    def _labels(self) -> dict[str, Array]:
        return self.labels_of(self._scored_on)

    def labels_of(self, samples: SampleSet) -> dict[str, Array]:
        optional = ("groups", "folds", "origins", "uncorrected", "names")
        return self._data(samples.labels, ("labels", "calibration"), optional)

    def _samples(self, samples: SampleSet) -> Samples:
        inputs = self.rows(samples.inputs, "inputs")
        kind = str(self.input.__struct_config__.tag)
        return Samples(inputs, **self.labels_of(samples), kind=kind)

    def _data(
        self, sha256: str, required: tuple[str, ...], optional: tuple[str, ...] = ()
    ) -> dict[str, Array]:
        return read_npz(self.checked(data_file(sha256)), required, optional)


def stored_name(output: str) -> str:
    """The array that holds this output in a member's scores."""
    return "outputs" if output == MAIN else f"extra.{output}"


def _parse(text: bytes, path: Path) -> Manifest:
    advice = "Restore it from a copy."
    manifest = parse_record(text, path, Manifest, POOL_FORMAT, advice, BrokenPool)
    members = manifest.members
    if manifest.untaught_input and not (members or manifest.samples or manifest.training):
        return manifest
    if not (
        0 < len(members) == len({m.name for m in members}) == len({m.sha256 for m in members})
        and all((m.scores is None) == (manifest.samples is None) for m in members)
        and len({type(m.input) for m in members}) == 1
    ):
        raise BrokenPool(
            f"{path} is damaged: it must list distinct members for one kind of input, either all "
            "scored or none."
        )
    return manifest
