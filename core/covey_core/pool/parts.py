"""Rows that are stored in several files, so that versions of a pool share what they have in common.

A part is an `.npz` file of one array, or of encoded files end to end with their `offsets`.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from covey_core.arrays import Array, read_npz
from covey_core.datasets.labelled import Inputs

_PART_BYTES = 4 << 20  # taking a row out of a part writes the rest of it anew


def digest_of(row: bytes | Array) -> bytes:
    data = row if isinstance(row, bytes) else repr(row.shape).encode() + row.tobytes()
    return hashlib.sha256(data).digest()


def fingerprint(row: bytes | Array) -> str:
    """A short name for a stored input. A grey picture's is the same with its channel's axis."""
    return digest_of(row if isinstance(row, bytes) else row.squeeze())[:8].hex()


def read_parts(paths: Sequence[Path], name: str) -> Inputs:
    parts = [read_npz(path, (name,), ("offsets",)) for path in paths]
    if "offsets" not in parts[0]:
        return np.concatenate([part[name] for part in parts])
    return [part[name][a:b].tobytes() for part in parts for a, b in pairwise(part["offsets"])]


def as_parts(rows: Inputs, name: str, stored: Iterable[Path]) -> Iterator[Path | dict[str, Array]]:
    """The rows in order: a `stored` part wherever one holds the next rows, or else a new part."""
    digests = list(map(digest_of, rows))
    by_first_row: dict[bytes, list[tuple[Path, list[bytes]]]] = {}
    for path in stored:
        held = list(map(digest_of, read_parts([path], name)))
        by_first_row.setdefault(held[0], []).append((path, held))
    start = end = size = 0  # the rows from start to end wait for a new part
    while end < len(rows):
        options = by_first_row.get(digests[end], [])
        found = next((p for p in options if p[1] == digests[end : end + len(p[1])]), None)
        if end > start and (found or size >= _PART_BYTES):
            yield _arrays(rows[start:end], name)
            start, size = end, 0
        if found:
            yield found[0]
            start = end = end + len(found[1])
        else:
            size += memoryview(rows[end]).nbytes
            end += 1
    if end > start:
        yield _arrays(rows[start:end], name)


def _arrays(rows: Inputs, name: str) -> dict[str, Array]:
    if isinstance(rows, np.ndarray):
        return {name: rows}
    offsets = np.cumsum([0, *map(len, rows)])
    return {name: np.frombuffer(b"".join(rows), np.uint8), "offsets": offsets}
