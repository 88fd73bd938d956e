"""Scoring one member on samples, through the same preprocessing that serving uses."""

import time
from collections.abc import Callable

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs, mean_over_windows
from covey_core.datasets.labelled import Inputs
from covey_core.inputs.base import Join
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec
from covey_core.runner import Runner

Progress = Callable[[int], object]
"""Called with the number of samples just finished."""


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
    join: Join = mean_over_windows,
) -> Outputs:
    """Every output of the member. It holds little more memory than they take."""
    outputs: Outputs = {}
    done = 0
    for block in kind_of(spec).outputs_on(inputs, spec, runner.outputs, join):
        count = len(block[MAIN])
        for name, part in block.items():
            if name not in outputs:
                outputs[name] = np.empty((len(inputs), *part.shape[1:]), part.dtype)
            outputs[name][done : done + count] = part
        done += count
        if progress:
            progress(count)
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
