"""Running backbones over inputs. Each result is cached, so a run resumes where it stopped."""

import hashlib
import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.errors import BadInput, CoveyError
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.picture.decoding import MAX_PIXELS
from covey_core.machine import cores
from covey_core.pool.parts import digest_of
from covey_core.runner import Runner
from covey_export.named_sets import cache_folder
from covey_export.training.heads.backbones import BackboneFile
from covey_export.training.progress import progress_bar

_CACHE_FORMAT = 1
_BLOCK = 8  # inputs for each core, between two writes to the cache


def features_of(
    backbones: Sequence[BackboneFile],
    inputs: Inputs,
    seconds: float = math.inf,
    title: str = "Extracting features",
) -> dict[str, Array]:
    """Float32, N×D, by backbone's name. After `seconds`, the remaining inputs are left out.

    An input is run alone, as a lone request is. A sound's features are the mean over its windows.
    """
    distinct = list({(each.sha256, each.spec): each for each in backbones}.values())
    digests = list(map(digest_of, inputs))
    with _cache() as cache:
        lacking = [
            row
            for row, digest in enumerate(digests)
            if any(_stored(cache, backbone, digest) is None for backbone in distinct)
        ]
        if lacking and (left := _fill(cache, distinct, inputs, digests, lacking, seconds, title)):
            digests = digests[: left[0]]
        return {
            backbone.name: np.frombuffer(
                b"".join(_stored(cache, backbone, digest) or b"" for digest in digests), "<f4"
            ).reshape(len(digests), -1)
            for backbone in backbones
        }


def _fill(
    cache: sqlite3.Connection,
    backbones: Sequence[BackboneFile],
    inputs: Inputs,
    digests: Sequence[bytes],
    rows: list[int],
    seconds: float,
    title: str,
) -> list[int]:
    """Put these rows' features into the cache. Gives the rows for which no time was left."""
    deadline = time.monotonic() + seconds
    runners = [Runner(backbone.path, threads=1) for backbone in backbones]
    kind, specs = kind_of(backbones[0].spec), [backbone.spec for backbone in backbones]

    def run(row: int, wanted: Sequence[bool]) -> list[tuple[bytes, bytes]]:
        prepared, found = kind.open(inputs[row], specs, MAX_PIXELS).prepare(), []
        for index in np.flatnonzero(wanted).tolist():
            values = runners[index].run(prepared[index].batch, 1).mean(axis=0)
            if not np.isfinite(values).all():
                name = backbones[index].name
                raise BadInput(f"{name} gives NaN or infinite features.", "bad_model")
            found.append((_key(backbones[index], digests[row]), values.astype("<f4").tobytes()))
        return found

    step = _BLOCK * cores()
    bar = progress_bar(title, len(inputs), kind.noun, len(inputs) - len(rows))
    with bar, ThreadPoolExecutor(cores()) as executor:
        while rows:
            block, rows = rows[:step], rows[step:]
            wanted = [[_stored(cache, b, digests[row]) is None for b in backbones] for row in block]
            results = [entry for found in executor.map(run, block, wanted) for entry in found]
            with cache:
                cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", results)
            bar.update(len(block))
            if time.monotonic() > deadline:
                break
    return rows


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


def _stored(cache: sqlite3.Connection, backbone: BackboneFile, digest: bytes) -> bytes | None:
    query = "SELECT value FROM features WHERE key = ?"
    row = cache.execute(query, (_key(backbone, digest),)).fetchone()
    return bytes(row[0]) if row else None


def _key(backbone: BackboneFile, digest: bytes) -> bytes:
    return hashlib.sha256(f"{backbone.sha256} {backbone.spec}".encode() + digest).digest()
