"""A pool of MobileNetV2s from ImageNet weights: each member, and each selection method's vote.

    python -m benchmarks.finetune TRAIN TEST --work FOLDER [--epochs N] [--members N]

Members are chosen on the pool's own scores, and the table gives their vote's accuracy on TEST. The
vote of three by soft margin is then measured again through REST. With --epochs, the networks' last
blocks are tuned, which needs torch. Finished steps stay in the work folder, so a run resumes.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.photos import accuracy, kept, serving
from covey_core.datasets.pictures import load_dataset
from covey_core.pool import Pool
from covey_core.pool.scoring import score
from covey_core.text import table
from covey_tasks import task_of
from covey_tasks.choosing import Choice
from harness.fleet import covey

SIZES = range(1, 6)
SHUFFLES = 50  # of the method random, whose mean is given


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--members", type=int, default=8, help="five or more")
    arguments = parser.parse_args()
    work = arguments.work / f"mobilenets-{arguments.epochs or 'frozen'}"
    work.mkdir(parents=True, exist_ok=True)

    def train():
        command = ["train", arguments.train, "--out", work / "pool", "--pretrained"]
        command += ["--members", arguments.members]
        command += ["--epochs", arguments.epochs] if arguments.epochs else []
        started = time.time()
        covey(*command, timeout=None, COVEY_DATA_DIR=str(arguments.work / "cache"))
        return time.time() - started

    print(f"Training took {kept(work / 'seconds.json', train):.0f} s.", flush=True)
    pool = Pool.open(work / "pool")
    task = task_of(pool.task)
    test = load_dataset(arguments.test).aligned_to(task.vocabulary())

    def outputs_of(member):
        def run():
            return score(pool.runner(member), member.input, test.inputs).tolist()

        return kept(work / f"{member.sha256}.json", run)

    outputs = np.array([outputs_of(member) for member in pool.members])

    def right(members):
        return (outputs[members].mean(axis=0).argmax(axis=1) == test.labels).mean()

    def chosen(method, k, seed=0):
        return task.selector.select(pool.selection, Choice(method, k, seed)).members

    members = [
        (m.name, f"{m.cost_ms:.1f}", f"{right([i]):.1%}") for i, m in enumerate(pool.members)
    ]
    print(table(["member", "ms", "accuracy"], members), end="\n\n")
    rows = []
    for method in task.selector.methods:
        seeds = range(SHUFFLES if method == "random" else 1)
        means = (np.mean([right(chosen(method, k, seed)) for seed in seeds]) for k in SIZES)
        rows.append([method, *(f"{mean:.1%}" for mean in means)])
    print(table(["method", *(f"k = {k}" for k in SIZES)], rows), flush=True)

    three = chosen("soft-margin", 3)
    with serving(work / "pool", "--method", "soft-margin", "--k", 3) as fleet:
        voted = accuracy(fleet, test, mode="all")
    alone = ", ".join(f"{pool.names[member]} {right([member]):.1%}" for member in three)
    print(f"\nThrough REST, the vote of three scores {voted:.1%}. Its members: {alone}.")


if __name__ == "__main__":
    main()
