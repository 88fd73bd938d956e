"""Scoring one member on samples, through the same preprocessing that serving uses."""

import math
import time
from collections.abc import Callable

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs, mean_over_windows
from covey_core.datasets.labelled import Inputs
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec
from covey_core.runner import Runner

Progress = Callable[[int], object]
"""Called with the number of samples just finished."""

_BLOCK_BYTES = 4 << 20
_LARGEST_BLOCK = 256
_CHUNK_BYTES = 100_000  # large inputs run fastest one at a time


def batch_for(inputs: Inputs, spec: InputSpec) -> Array:
    """The inputs as one batch for a member with this spec."""
    return kind_of(spec).batch(inputs, spec)


def score(runner: Runner, spec: InputSpec, inputs: Inputs) -> Array:
    """The member's first output on each input."""
    return score_all(runner, spec, inputs)[MAIN]


def score_all(
    runner: Runner,
    spec: InputSpec,
    inputs: Inputs,
    progress: Progress | None = None,
    join: Callable[[Outputs], Outputs] = mean_over_windows,
) -> Outputs:
    """Every output of the member. It holds little more memory than they take.

    `join` makes one input's outputs of its windows', for a kind whose inputs last.
    """
    if (kind := kind_of(spec)).timed:
        rows = []
        for item in inputs:
            rows.append(join(runner.outputs(kind.open(item, [spec], 0).prepare()[0].batch, 1)))
            if progress:
                progress(1)
        return {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}
    size = math.prod(spec.shape)
    block = max(1, min(_LARGEST_BLOCK, _BLOCK_BYTES // size))
    outputs: Outputs = {}
    for start in range(0, len(inputs), block):
        batch = batch_for(inputs[start : start + block], spec)
        for name, part in runner.outputs(batch, max(1, _CHUNK_BYTES // size)).items():
            if name not in outputs:
                outputs[name] = np.empty((len(inputs), *part.shape[1:]), part.dtype)
            outputs[name][start : start + block] = part
        if progress:
            progress(len(batch))
    return outputs


def cost_ms(runner: Runner, batch: Array) -> float:
    """The time for one input: the least of several runs, which other load disturbs least."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.03:
        # A runner of one thread works on this one, whose CPU time other processes do not add to.
        started, worked = time.perf_counter(), time.thread_time()
        runner.run(batch[:1])
        elapsed = time.perf_counter() - started
        times.append(min(elapsed, time.thread_time() - worked or elapsed))
    return round(1000 * min(times), 4)
