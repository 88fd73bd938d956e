"""Making and changing a pool so that a crash or an error leaves it as it was.

New files get new names, since a name is a hash; replacing the manifest is the one commit.
"""

import hashlib
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock, Timeout
from msgspec.structs import replace

from covey_core.arrays import Array, npz_bytes
from covey_core.errors import BadInput, Conflict
from covey_core.files import replace_durably, write_atomically
from covey_core.inputs.picture.decoding import compact
from covey_core.names import check_name
from covey_core.pool import MANIFEST, Pool
from covey_core.pool.manifest import (
    POOL_FORMAT,
    Classes,
    InputSpec,
    Manifest,
    Member,
    SampleSet,
    TableSpec,
    Task,
    data_file,
    member_file,
)
from covey_core.pool.samples import Samples
from covey_core.pool.scoring import Progress, batch_for, cost_ms, score
from covey_core.runner import Runner

FLOAT_TOLERANCE = 1e-3
_PROBE_SAMPLES = 2


class PoolEditor:
    """Adds files to a folder and builds the manifest that names them. It commits nothing."""

    def __init__(
        self, folder: Path, manifest: Manifest, read_samples: Callable[[], Samples] | None = None
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self._read_samples = read_samples
        self._samples: Samples | None = None

    @classmethod
    def of(cls, pool: Pool) -> "PoolEditor":
        return cls(pool.folder, pool.manifest, pool.samples if pool.is_scored else None)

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
    ) -> Member:
        """Add a self-contained ONNX file, scored on the pool's samples if there are any."""
        check_name(name, "member")
        sha256 = hashlib.sha256(model).hexdigest()
        for other in self.manifest.members:
            if other.name == name:
                raise Conflict(f"The pool already has a member named {name}. Use another name.")
            if other.sha256 == sha256:
                raise Conflict(f"{name} is the same file as {other.name}, which is in the pool.")
        runner = Runner(model, threads=1)
        probe = self._probe_input(spec)
        expected = self._checked(name, runner.run(probe), len(probe))
        member = Member(
            name=name,
            sha256=sha256,
            size=len(model),
            input=spec,
            probe=self._put({"input": probe, "output": expected}),
            tolerance=tolerance,
            cost_ms=cost_ms(runner, probe),
            scores=self._score(name, Runner(model), spec, progress),
            origin=origin,
        )
        self._write(member_file(sha256), model)
        self.manifest = replace(self.manifest, members=(*self.manifest.members, member))
        return member

    def set_samples(self, samples: Samples, progress: Progress | None = None) -> None:
        """Replace the samples, and score every member on the new ones."""
        if isinstance(samples.inputs, np.ndarray):
            stored = {"inputs": samples.inputs}
        else:
            encoded = [compact(picture) for picture in samples.inputs]
            samples = Samples(encoded, samples.labels, samples.calibration)
            stored = {
                "inputs": np.frombuffer(b"".join(encoded), np.uint8),
                "offsets": np.cumsum([0, *map(len, encoded)]),
            }
        self._samples = samples
        pool = Pool(self.folder, self.manifest_json()) if self.manifest.members else None
        members = []
        for member in pool.members if pool else ():
            assert pool is not None
            runner = Runner(pool.checked(member_file(member.sha256)))
            scores = self._score(member.name, runner, member.input, progress)
            members.append(replace(member, scores=scores))
        labels = self._put({"labels": samples.labels, "calibration": samples.calibration})
        record = SampleSet(len(samples.labels), self._put(stored), labels)
        self.manifest = replace(self.manifest, members=tuple(members), samples=record)

    def manifest_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n"

    def _probe_input(self, spec: InputSpec) -> Array:
        if self.samples is not None:
            return batch_for(self.samples.inputs[:_PROBE_SAMPLES], spec)
        shape = (_PROBE_SAMPLES, *spec.shape)
        if isinstance(spec, TableSpec):
            return np.zeros(shape, np.float32)
        return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)

    def _score(
        self, name: str, runner: Runner, spec: InputSpec, progress: Progress | None
    ) -> str | None:
        if self.samples is None:
            return None
        outputs = score(runner, spec, self.samples.inputs, progress)
        return self._put({"outputs": self._checked(name, outputs, len(self.samples.labels))})

    def _checked(self, name: str, outputs: Array, count: int) -> Array:
        task = self.manifest.task
        if outputs.shape != (count, task.outputs) or outputs.dtype != np.float32:
            raise BadInput(
                f"{name} gives {outputs.dtype} of shape {outputs.shape} for {count} inputs; "
                f"the pool needs float32 of shape {(count, task.outputs)}.",
                "bad_model",
            )
        if not np.isfinite(outputs).all():
            raise BadInput(f"{name} gives NaN or infinite outputs.", "bad_model")
        if isinstance(task, Classes) and (
            outputs.min() < 0 or np.abs(outputs.sum(axis=1) - 1).max() > 1e-2
        ):
            raise BadInput(f"The outputs of {name} are not probabilities.", "bad_model")
        return outputs

    def _put(self, arrays: dict[str, Array]) -> str:
        data = npz_bytes(arrays)
        sha256 = hashlib.sha256(data).hexdigest()
        self._write(data_file(sha256), data)
        return sha256

    def _write(self, name: str, data: bytes) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        write_atomically(self.folder / name, data)


def require_free(folder: Path) -> None:
    """Refuse to make a pool where it would replace anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        what = "already holds a pool" if (folder / MANIFEST).exists() else "is not an empty folder"
        raise Conflict(f"{folder} {what}. Choose another folder, or remove this one first.")


@contextmanager
def new_pool(folder: Path, task: Task) -> Iterator[PoolEditor]:
    """Build a pool beside `folder`, and move it into place if the block ends without an error."""
    require_free(folder)
    folder = folder.resolve()
    staging = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.tmp")
    staging.mkdir(parents=True)
    try:
        editor = PoolEditor(staging, Manifest(POOL_FORMAT, task, ()))
        yield editor
        _commit(editor)
        if folder.exists():
            folder.rmdir()
        replace_durably(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def edit_pool(folder: Path) -> Iterator[PoolEditor]:
    """Change a pool, one editor at a time; the change counts if the block ends without an error."""
    Pool.open(folder)
    lock = FileLock(folder.resolve().with_name(f".{folder.resolve().name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise Conflict(f"Another command is changing {folder}. Wait for it to end.") from error
    try:
        editor = PoolEditor.of(Pool.open(folder))
        yield editor
        _commit(editor)
    finally:
        remove_unlisted(folder, Pool.open(folder).manifest.files())
        lock.release()


def remove_unlisted(folder: Path, keep: set[str]) -> None:
    """Delete the hash-named files that no manifest in use names."""
    for pattern in (member_file("?" * 64), data_file("?" * 64)):
        for path in folder.glob(pattern):
            if path.relative_to(folder).as_posix() not in keep:
                path.unlink()


def _commit(editor: PoolEditor) -> None:
    pool = Pool(editor.folder, editor.manifest_json())
    write_atomically(editor.folder / MANIFEST, pool.manifest_json)
