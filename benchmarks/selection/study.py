"""The tables of README.md for one pool or score file, and its plot.

    python benchmarks/selection/study.py SOURCE [--repeats 50] [--plot FILE]

It runs the study, then adds a second copy of each of the five most accurate members and counts
the copies that each method takes beside their originals.
"""

import argparse
from pathlib import Path

import numpy as np

from covey.commands.scores import open_source
from covey_export.study.report import as_png
from covey_selector.arrays import Array
from covey_selector.classes.ordering import greedy_order
from covey_selector.classes.study import Study, halves, run_study
from covey_selector.classes.voting import accuracy_curve, member_accuracy

SIZES = (2, 3, 5, 10)
COPIED = 5
PAIRS = [
    ("soft-margin", "random"),
    ("soft-margin", "accuracy"),
    ("soft-margin", "diversity"),
    ("log-margin", "soft-margin"),
]


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def interval(study: Study, first: Array, second: Array) -> str:
    found = study.difference(first, second)
    return f"{100 * found.mean:+.2f} ({100 * found.low:+.2f} to {100 * found.high:+.2f})"


def print_study(study: Study) -> None:
    sizes = [k for k in SIZES if k in study.sizes]
    header = [f"k = {k}" for k in sizes]
    rows = [
        [method, *(f"{100 * study.accuracy(method, k).mean():.2f}" for k in sizes)]
        for method in study.methods
    ]
    print(markdown(["Method", *header], rows), end="\n\n")
    single, whole = 100 * study.best_single.mean(), 100 * study.whole_pool.mean()
    print(f"Best single member: {single:.2f}. Whole pool: {whole:.2f}.\n")
    rows = [
        [
            f"{a} − {b}",
            *(interval(study, study.accuracy(a, k), study.accuracy(b, k)) for k in sizes),
        ]
        for a, b in PAIRS
    ]
    gains = [interval(study, study.accuracy("soft-margin", k), study.best_single) for k in sizes]
    rows.append(["soft-margin − best single", *gains])
    print(markdown(["Difference, points", *header], rows), end="\n\n")


def print_duplicates(probabilities: Array, labels: Array, repeats: int) -> None:
    """In each split, the members to copy are the best on the half that selects."""
    methods, sizes = ("soft-margin", "log-margin", "brier"), (3, 5)
    found = np.empty((repeats, len(methods), len(sizes), 2))
    generator = np.random.default_rng(0)
    for repeat in found:
        seen, unseen = halves(labels, generator)
        choosing = probabilities[:, seen]
        best = np.argsort(-member_accuracy(choosing, labels[seen]), kind="stable")[:COPIED]
        source = np.concatenate([np.arange(len(probabilities)), best])
        for cells, method in zip(repeat, methods, strict=True):
            order = source[
                greedy_order(choosing[source], labels[seen], method, max(sizes))
            ].tolist()
            curve = accuracy_curve(probabilities[:, unseen], labels[unseen], order)
            cells[:] = [(k - len(set(order[:k])), 100 * curve[k - 1]) for k in sizes]
    header = [f"{what}, k = {k}" for k in sizes for what in ("copies taken", "accuracy")]
    rows = [
        [method, *(f"{value:.2f}" for value in means.ravel())]
        for method, means in zip(methods, found.mean(axis=0), strict=True)
    ]
    print(markdown(["Method", *header], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source", type=Path, help="a scored pool or score file of 5 members or more"
    )
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    scores = open_source(arguments.source, both_splits=True).scored
    alone = 100 * member_accuracy(scores.outputs, scores.labels)
    print(f"{len(alone)} members, {alone.min():.2f} to {alone.max():.2f}% accurate.\n")
    study = run_study(scores.outputs, scores.labels, arguments.repeats)
    print_study(study)
    print_duplicates(scores.outputs, scores.labels, arguments.repeats)
    if arguments.plot:
        arguments.plot.write_bytes(as_png(study))


if __name__ == "__main__":
    main()
