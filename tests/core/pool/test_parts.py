"""Rows that versions of a pool share."""

import hashlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_core.arrays import npz_bytes
from covey_core.pool import parts

ROWS = st.lists(st.integers(0, 9), min_size=1, max_size=20)


def stored(folder, rows, earlier):
    paths = []
    for part in parts.as_parts(rows, "inputs", earlier):
        if isinstance(part, dict):
            data = npz_bytes(part)
            part = folder / hashlib.sha256(data).hexdigest()
            part.write_bytes(data)
        paths.append(part)
    return paths


@settings(max_examples=40)
@given(st.lists(ROWS, min_size=1, max_size=4), st.booleans())
def test_any_version_reads_back_whatever_it_shares_with_the_last(
    tmp_path, monkeypatch, versions, encoded
):
    monkeypatch.setattr(parts, "_PART_BYTES", 30)
    paths = []
    for numbers in versions:
        rows = [bytes([n]) * n for n in numbers] if encoded else np.array(numbers)[:, None]
        paths = stored(tmp_path, rows, paths)
        assert list(map(bytes, parts.read_parts(paths, "inputs"))) == list(map(bytes, rows))


def test_taking_out_one_row_writes_one_part_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_PART_BYTES", 80)
    rows = np.arange(100, dtype=np.int64)[:, None]
    before = stored(tmp_path, rows, [])
    after = stored(tmp_path, np.delete(rows, 35, axis=0), before)
    assert (len(before), len(set(after) - set(before))) == (10, 1)
