"""What `covey train` makes of a few hundred photos, with default settings.

    python -m benchmarks.photos TRAIN TEST [--foreign FOLDER] [--work FOLDER] [PART ...]

| Part | Measures |
|---|---|
| train | time and peak memory with covey's cache empty, and again with it full |
| serve | through REST: accuracy, coverage, false alarms, and foreign pictures caught |
| front | each member's accuracy and CPU time, beside logistic regression (needs scikit-learn) |
| left-out | through REST: AUROC of `novelty`, with each class in turn left out of training |

With --work, the pool and the cache stay there, so that parts can be run one by one. Run `train`
twice on a new machine: the first time includes the downloads.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from covey_core.datasets.pictures import load_dataset
from covey_core.pool import Pool
from covey_core.pool.scoring import cost_ms
from covey_core.runner import Runner
from covey_export.training.heads.backbones import backbone_of, sources_for
from covey_export.training.heads.features import features_of
from covey_export.training.pictures.trainer import obtain
from harness.fleet import Fleet, covey

COVERAGE = 0.98  # above the accuracy, or the top class alone would meet it
EVERY = 4  # beside a class that is left out, every fourth picture of the others is sent


def run_train(data, out):
    """Seconds, CPU seconds, and the most memory that its processes held together."""
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "covey", "train", str(data), "--out", str(out)]
    started, worked, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with tempfile.TemporaryFile("w+") as log, psutil.Popen(command, stdout=log, stderr=log) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                tree = [run, *run.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in tree))
            time.sleep(0.05)
        if run.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read())
    return time.perf_counter() - started, sum(os.times()[2:4]) - worked, peak


@contextmanager
def serving(pool):
    """Plain `covey serve`, with a device for each member that it chooses."""
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, pool) as fleet:
        fleet.add(json.loads(covey("select", pool, "--json").stdout)["k"])
        yield fleet


def answers(fleet, pictures, **query):
    with ThreadPoolExecutor(2) as clients:
        return list(clients.map(lambda picture: fleet.predict(picture, **query), pictures))


def train(arguments):
    shutil.rmtree(arguments.work / "cache", ignore_errors=True)
    for cache in ("empty", "full"):
        seconds, cpu, peak = run_train(arguments.train, arguments.work / "pool")
        print(f"Cache {cache}: {seconds:.0f} s, {cpu:.0f} s of CPU, {peak / 1e9:.2f} GB at most.")


def serve(arguments):
    test = load_dataset(arguments.test)
    names = [test.classes[label] for label in test.labels]
    with serving(arguments.work / "pool") as fleet:
        found = answers(fleet, test.inputs, coverage=COVERAGE)
        files = sorted(arguments.foreign.rglob("*.jpg")) if arguments.foreign else []
        foreign = answers(fleet, [path.read_bytes() for path in files])
    pairs = list(zip(found, names, strict=True))
    print(f"Voters: {sorted({voter for answer in found for voter in answer['voters']})}")
    print(f"Accuracy on {len(pairs)}: {np.mean([a['label'] == name for a, name in pairs]):.1%}")
    print(f"Coverage at {COVERAGE:.0%}: {np.mean([n in a['label_set'] for a, n in pairs]):.1%}")
    print(f"False alarms: {np.mean([answer['unfamiliar'] for answer in found]):.1%}")
    if foreign:
        limit = np.quantile([answer["novelty"] for answer in found], 0.95)
        print(f"Foreign, flagged: {sum(a['unfamiliar'] for a in foreign)} of {len(foreign)}")
        print(f"Foreign, at 5% false alarms on TEST: {sum(a['novelty'] > limit for a in foreign)}")


def front(arguments):
    pool, training = Pool.open(arguments.work / "pool"), load_dataset(arguments.train)
    test = load_dataset(arguments.test).aligned_to(training.classes)
    backbones = [backbone_of(pool, member) for member in pool.members]
    backbones += [obtain(source, print) for source in sources_for(arguments.backbone)]
    known, new = (features_of(backbones, data.inputs) for data in (training, test))
    members = {member.name: member for member in pool.members}
    print("| backbone | CPU ms | covey's head | logistic, last layer | logistic, all features |")
    for backbone in backbones:
        x, z, head = known[backbone.name], new[backbone.name], "–"
        runner = Runner(backbone.path, threads=1)
        if member := members.get(backbone.name):
            runner = pool.runner(member, threads=1)
            head = f"{(Runner(pool.model_path(member)).run(z).argmax(1) == test.labels).mean():.1%}"
        picture = np.zeros((1, *backbone.spec.shape), np.uint8)
        ms = np.median([cost_ms(runner, picture) for _ in range(9)])
        # The last layer's features come first, and have length 1.
        last = int((np.cumsum(np.square(x, dtype=np.float64).mean(axis=0)) < 1 + 1e-5).sum())
        plain, whole = (
            logistic(x[:, :width], training.labels).score(z[:, :width], test.labels)
            for width in (last, None)
        )
        print(f"| {backbone.name} | {ms:.0f} | {head} | {plain:.1%} | {whole:.1%} |", flush=True)


def logistic(features, labels):
    """With its regularisation chosen by cross-validation on the training pictures."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    grid = {"C": [1, 10, 100, 1000, 10_000]}
    return GridSearchCV(LogisticRegression(max_iter=2000), grid, cv=folds).fit(features, labels)


def left_out(arguments):
    test, areas = load_dataset(arguments.test), []
    for label, name in enumerate(test.classes):
        with tempfile.TemporaryDirectory() as scratch:
            data, pool = Path(scratch, "data"), Path(scratch, "pool")
            data.mkdir()
            for kept in set(test.classes) - {name}:
                (data / kept).symlink_to(arguments.train.resolve() / kept)
            run_train(data, pool)
            with serving(pool) as fleet:
                new, known = (
                    np.array([a["novelty"] for a in answers(fleet, (test.inputs[i] for i in rows))])
                    for rows in (
                        np.flatnonzero(test.labels == label),
                        np.flatnonzero(test.labels != label)[::EVERY],
                    )
                )
        areas.append((np.sign(new[:, None] - known).mean() + 1) / 2)
        print(f"Without {name}: AUROC {areas[-1]:.3f}", flush=True)
    print(f"Mean AUROC: {np.mean(areas):.3f}")


PARTS = {"train": train, "serve": serve, "front": front, "left-out": left_out}


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help="all, if none is named")
    parser.add_argument("--foreign", type=Path, help="a folder of unrelated JPEGs")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--backbone", action="append", default=[], help="a further one for front")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}; use {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        arguments.work = arguments.work or Path(scratch)
        os.environ["COVEY_DATA_DIR"] = str(arguments.work / "cache")
        for part in arguments.parts or PARTS:
            if part != "train" and not (arguments.work / "pool").exists():
                run_train(arguments.train, arguments.work / "pool")
            PARTS[part](arguments)


if __name__ == "__main__":
    main()
