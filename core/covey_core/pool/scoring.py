"""Scoring one ONNX file on samples, through the same preprocessing that serving uses."""

import time
from collections.abc import Callable

import numpy as np

from covey_core.arrays import Array
from covey_core.inputs.picture.decoding import preprocess
from covey_core.pool.manifest import InputSpec, TableSpec
from covey_core.pool.samples import Inputs
from covey_core.runner import Runner

Progress = Callable[[int], object]
"""Called with the number of samples just finished."""

_BLOCK_BYTES = 4 << 20
_CHUNK_BYTES = 100_000  # large inputs run fastest one at a time


def batch_for(inputs: Inputs, spec: InputSpec) -> Array:
    """The inputs as one batch for a member with this spec."""
    if isinstance(spec, TableSpec):
        return np.asarray(inputs, dtype=np.float32)
    batch = np.empty((len(inputs), *spec.shape), np.uint8)
    for row, picture in zip(batch, inputs, strict=True):
        row[:] = preprocess(picture, spec)
    return batch


def score(
    runner: Runner, spec: InputSpec, inputs: Inputs, progress: Progress | None = None
) -> Array:
    """The member's outputs, N×outputs. Memory stays bounded however many inputs there are."""
    size = int(np.prod(spec.shape))
    block = max(1, min(1024, _BLOCK_BYTES // size))
    parts = []
    for start in range(0, len(inputs), block):
        batch = batch_for(inputs[start : start + block], spec)
        parts.append(runner.run(batch, max(1, _CHUNK_BYTES // size)))
        if progress:
            progress(len(batch))
    return np.concatenate(parts)


def cost_ms(runner: Runner, batch: Array) -> float:
    """The time for one input: the least of several runs, which other load disturbs least."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.03:
        started = time.perf_counter()
        runner.run(batch[:1])
        times.append(time.perf_counter() - started)
    return round(1000 * min(times), 4)
