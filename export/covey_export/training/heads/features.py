"""Running backbones over inputs. Each result is cached, so a run resumes where it stopped."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.errors import BadInput, CoveyError
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.picture.decoding import MAX_PIXELS
from covey_core.pool.parts import digest_of
from covey_core.runner import Runner
from covey_export.named_sets import cache_folder
from covey_export.training.heads.backbones import BackboneFile
from covey_export.training.progress import cores, progress_bar

_CACHE_FORMAT = 1
_BLOCK = 8  # pictures for each core, between two writes to the cache


def features_of(backbones: Sequence[BackboneFile], inputs: Inputs) -> dict[str, Array]:
    """Float32, N×D, by backbone's name. An input is run alone, as a lone request is.

    A sound's features are the mean over its windows.
    """
    found: dict[str, list[bytes]] = {backbone.name: [] for backbone in backbones}
    with _cache() as cache:
        digests = list(map(digest_of, inputs))
        for backbone in backbones:
            for digest in digests:
                query = "SELECT value FROM features WHERE key = ?"
                stored = cache.execute(query, (_key(backbone, digest),)).fetchone()
                found[backbone.name].append(stored[0] if stored else b"")
        if lacking := [backbone for backbone in backbones if not all(found[backbone.name])]:
            _fill(found, lacking, inputs, digests, cache)
    return {
        name: np.frombuffer(b"".join(found.pop(name)), "<f4").reshape(len(inputs), -1)
        for name in list(found)
    }


def _fill(
    found: dict[str, list[bytes]],
    backbones: Sequence[BackboneFile],
    inputs: Inputs,
    digests: Sequence[bytes],
    cache: sqlite3.Connection,
) -> None:
    runners = {backbone: Runner(backbone.path, threads=1) for backbone in backbones}
    rows = [i for i in range(len(inputs)) if not all(found[b.name][i] for b in backbones)]
    kind, specs = kind_of(backbones[0].spec), [backbone.spec for backbone in backbones]

    def run(row: int) -> list[tuple[bytes, bytes]]:
        prepared, new = kind.open(inputs[row], specs, MAX_PIXELS).prepare(), []
        for backbone, each in zip(backbones, prepared, strict=True):
            if found[backbone.name][row]:
                continue
            values = runners[backbone].run(each.batch, 1).mean(axis=0)
            if not np.isfinite(values).all():
                raise BadInput(f"{backbone.name} gives NaN or infinite features.", "bad_model")
            found[backbone.name][row] = values.astype("<f4").tobytes()
            new.append((_key(backbone, digests[row]), found[backbone.name][row]))
        return new

    executor, step = ThreadPoolExecutor(cores()), _BLOCK * cores()
    bar = progress_bar("Extracting features", len(inputs), kind.noun, len(inputs) - len(rows))
    try:
        for start in range(0, len(rows), step):
            results = list(executor.map(run, rows[start : start + step]))
            with cache:
                for new in results:
                    cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", new)
            bar.update(len(results))
    finally:
        executor.shutdown(cancel_futures=True)
        bar.close()


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / f"features-{_CACHE_FORMAT}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
            yield cache
    except sqlite3.Error as error:
        raise CoveyError(
            f"The cache of features, {path}, cannot be used ({error}). "
            "Delete it, or set COVEY_DATA_DIR to another folder."
        ) from error


def _key(backbone: BackboneFile, digest: bytes) -> bytes:
    return hashlib.sha256(f"{backbone.sha256} {backbone.spec}".encode() + digest).digest()
