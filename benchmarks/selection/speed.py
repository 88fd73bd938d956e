"""The time and memory of ordering 30 members, against one argmax over their scores.

    python benchmarks/selection/speed.py [--samples 5000] [--json]

Times are processor time on one thread: the least of several runs, alternating with the argmax.
Memory is the peak that an ordering allocates, beside the scores themselves.
"""

import argparse
import json
import os
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

from covey_core.text import table
from covey_selector import select
from covey_selector.arrays import Array
from covey_selector.classes.ordering import CRITERIA

MEMBERS, CLASSES = 30, 100


def synthetic_scores(samples: int) -> tuple[Array, Array]:
    """Members about 70% accurate that share most mistakes, as in the paper's CIFAR-100 pool."""
    generator = np.random.default_rng(0)
    labels = generator.integers(CLASSES, size=samples)
    shared = 2 * generator.standard_normal((samples, CLASSES), np.float32)
    shared[np.arange(samples), labels] += generator.normal(8, 3.5, samples)
    scores = np.empty((MEMBERS, samples, CLASSES), np.float32)
    for member in scores:
        np.exp(shared + 1.3 * generator.standard_normal(shared.shape, np.float32), out=member)
        member /= member.sum(axis=1, keepdims=True)
    return scores, labels


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(samples: int, runs: int) -> dict[str, dict[str, float]]:
    scores, labels = synthetic_scores(samples)
    results = {}
    for method in CRITERIA:
        order = partial(select, scores, labels, MEMBERS, method)
        pairs = [(seconds(partial(scores.argmax, axis=2)), seconds(order)) for _ in range(runs)]
        floor, spent = np.min(pairs, axis=0).tolist()
        tracemalloc.start()
        order()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        results[method] = {
            "ms": 1000 * spent,
            "argmax_ms": 1000 * floor,
            "times_argmax": spent / floor,
            "memory": 1 + peak / scores.nbytes,
        }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    small, large = measure(arguments.samples, 7), measure(10 * arguments.samples, 2)
    header = ["method", "ms", "argmax ms", "× argmax", "memory × scores", "time at 10× samples"]
    rows = [
        (
            method,
            *(f"{found[key]:.1f}" for key in ("ms", "argmax_ms", "times_argmax")),
            f"{found['memory']:.2f}",
            f"{large[method]['ms'] / found['ms']:.1f}×",
        )
        for method, found in small.items()
    ]
    print(json.dumps({"base": small, "tenfold": large}) if arguments.json else table(header, rows))


if __name__ == "__main__":
    main()
