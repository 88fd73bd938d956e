"""Reading a pool: a manifest, and the files that it names by their hashes."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from covey_core.arrays import Array, read_npz
from covey_core.errors import BrokenPool
from covey_core.files import sha256_file
from covey_core.pool.manifest import POOL_FORMAT, Manifest, Member, Task, data_file, member_file
from covey_core.pool.samples import Samples
from covey_core.stored import parse_record

MANIFEST = "pool.json"


@dataclass(frozen=True)
class Scored:
    """Every member's outputs (M×N×outputs, float32) on N samples, and their labels or targets."""

    outputs: Array
    labels: Array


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
    def task(self) -> Task:
        return self.manifest.task

    @property
    def members(self) -> tuple[Member, ...]:
        return self.manifest.members

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def is_scored(self) -> bool:
        return self.manifest.samples is not None

    def model_path(self, member: Member) -> Path:
        return self.folder / member_file(member.sha256)

    def verify(self) -> None:
        """Hash every file."""
        for name in sorted(self.manifest.files()):
            self.checked(name)

    def checked(self, name: str) -> Path:
        """The path of one of `manifest.files()`, once its content has matched its hash."""
        path = self.folder / name
        if path.is_file() and sha256_file(path) == path.stem:
            return path
        owners = [m.name for m in self.members if path.stem in (m.sha256, m.scores, m.probe)]
        raise BrokenPool(
            f"{path}, a file of {f'member {owners[0]}' if owners else 'the samples'}, is "
            f"{'damaged: its hash has changed' if path.exists() else 'missing'}. "
            "Restore the pool from a copy, or build it again."
        )

    def probe(self, member: Member) -> tuple[Array, Array]:
        """A known batch for the member, and what it gave on it."""
        arrays = self._data(member.probe, ("input", "output"))
        return arrays["input"], arrays["output"]

    def samples(self) -> Samples:
        labels, calibration = self._labels
        assert self.manifest.samples is not None
        arrays = self._data(self.manifest.samples.inputs, ("inputs",), ("offsets",))
        if "offsets" not in arrays:
            return Samples(arrays["inputs"], labels, calibration)
        encoded = [arrays["inputs"][a:b].tobytes() for a, b in pairwise(arrays["offsets"])]
        return Samples(encoded, labels, calibration)

    @cached_property
    def selection(self) -> Scored:
        """The split that chooses members and fits thresholds."""
        return self._split(~self._labels[1])

    @cached_property
    def calibration(self) -> Scored:
        """The split kept for conformal quantiles. Nothing that is served may be chosen on it."""
        return self._split(self._labels[1])

    def both_splits(self) -> Scored:
        """All samples in stored order, for studies that make their own splits."""
        return self._split(np.ones_like(self._labels[1]))

    def _split(self, mask: Array) -> Scored:
        outputs = np.empty((len(self.members), int(mask.sum()), self.task.outputs), np.float32)
        for row, member in zip(outputs, self.members, strict=True):
            assert member.scores is not None
            row[:] = self._data(member.scores, ("outputs",))["outputs"][mask]
        return Scored(outputs, self._labels[0][mask])

    @cached_property
    def _labels(self) -> tuple[Array, Array]:
        if self.manifest.samples is None:
            raise BrokenPool(
                f"The pool {self.folder} has no scores yet. "
                "Run `covey pool score POOL DATA` on labelled data.",
                "not_scored",
            )
        arrays = self._data(self.manifest.samples.labels, ("labels", "calibration"))
        return arrays["labels"], arrays["calibration"]

    def _data(
        self, sha256: str, required: tuple[str, ...], optional: tuple[str, ...] = ()
    ) -> dict[str, Array]:
        return read_npz(self.checked(data_file(sha256)), required, optional)


def _parse(text: bytes, path: Path) -> Manifest:
    advice = "Restore it from a copy."
    manifest = parse_record(text, path, Manifest, POOL_FORMAT, advice, BrokenPool)
    members = manifest.members
    if not (
        0 < len(members) == len({m.name for m in members}) == len({m.sha256 for m in members})
        and all((m.scores is None) == (manifest.samples is None) for m in members)
    ):
        raise BrokenPool(
            f"{path} is damaged: it must list distinct members, either all scored or none."
        )
    return manifest
