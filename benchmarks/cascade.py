"""A trained pool with default settings, through REST, beside its largest member alone.

    python -m benchmarks.cascade POOL TEST [--foreign FOLDER] [PART ...]

| Part | Measures |
|---|---|
| answers | accuracy, false alarms, foreign pictures caught, and `--precision 0.98` |
| time | CPU time of the coordinator and its agents for an answer |
| slow | the median wait on three devices that are all ten times slower |
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from covey_core.datasets.pictures import load_dataset
from covey_core.pool import Pool
from harness.fleet import Fleet, covey

PRECISION = 0.98
TIMED, WAITED = 200, 30  # seeded samples of TEST


@contextmanager
def serving(pool, *options, **faults):
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, pool, *options) as fleet:
        for number in range(3):
            fleet.fault(f"d{number}", **faults)
        fleet.add(3, faulty=bool(faults))
        yield fleet


@contextmanager
def both(pool):
    """The pool, and a copy that holds only its largest member."""
    *others, largest = sorted(Pool.open(pool).members, key=lambda member: member.cost_ms)
    with tempfile.TemporaryDirectory() as folder:
        alone = shutil.copytree(pool, Path(folder, "alone"))
        covey("pool", "remove", alone, *(member.name for member in others))
        yield {"as served": pool, largest.name: alone}


def ask(fleet, pictures):
    with ThreadPoolExecutor(2) as clients:
        return list(
            clients.map(lambda picture: fleet.predict(picture, timeout_ms=60_000), pictures)
        )


def sample(test, count):
    return [
        test.inputs[row] for row in np.random.default_rng(0).permutation(len(test.labels))[:count]
    ]


def answers(arguments, test):
    foreign = sorted(arguments.foreign.rglob("*.jpg")) if arguments.foreign else []
    with serving(arguments.pool, "--precision", PRECISION) as fleet:
        found, strangers = ask(fleet, test.inputs), ask(fleet, map(Path.read_bytes, foreign))
        print(fleet.ensemble()["precision"]["text"])
    assert not any(answer["degraded"] for answer in found)
    right = np.array([answer["index"] for answer in found]) == test.labels
    sure = np.array([answer["sure"] for answer in found])
    print(f"Settled by: {dict(Counter(answer['voters'][-1] for answer in found))}")
    print(f"Accuracy on {len(found)}: {right.mean():.1%}")
    print(
        f"Sure: {sure.mean():.1%}, of which {right[sure].sum() / max(1, sure.sum()):.1%} are right"
    )
    print(f"False alarms: {np.mean([answer['unfamiliar'] for answer in found]):.1%}")
    print(
        f"Foreign, flagged: {sum(answer['unfamiliar'] for answer in strangers)} of {len(foreign)}"
    )


def cpu_time(arguments, test):
    def spent(fleet):
        processes = (psutil.Process(process.pid) for process in fleet.processes.values())
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    with both(arguments.pool) as pools:
        for name, pool in pools.items():
            with serving(pool) as fleet:
                before = spent(fleet)
                ask(fleet, sample(test, TIMED))
                print(f"{name}: {1000 * (spent(fleet) - before) / TIMED:.1f} ms of CPU an answer")


def slow(arguments, test):
    with both(arguments.pool) as pools:
        for name, pool in pools.items():
            with serving(pool, slower=10) as fleet:
                waits = []
                for picture in sample(test, WAITED):
                    started = time.perf_counter()
                    assert not fleet.predict(picture)["degraded"]
                    waits.append(time.perf_counter() - started)
            print(f"{name}: a median wait of {1000 * np.median(waits):.0f} ms")


PARTS = {"answers": answers, "time": cpu_time, "slow": slow}


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("pool", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help="all, if none is named")
    parser.add_argument("--foreign", type=Path, help="a folder of unrelated JPEGs")
    arguments = parser.parse_intermixed_args()
    test = load_dataset(arguments.test).aligned_to(Pool.open(arguments.pool).task["names"])
    for part in arguments.parts or PARTS:
        PARTS[part](arguments, test)


if __name__ == "__main__":
    main()
