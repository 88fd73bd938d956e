"""Prediction intervals on the UCI regression sets, on their customary splits."""

import json
from pathlib import Path

import numpy as np
from baselines import Problem, mapie, networks
from common import COVERAGE, cached, margin, parser, print_table

from covey_core.arrays import Array
from covey_export.training.tables.data import load_table
from covey_export.training.tables.fitting import PENALTY
from covey_selector.intervals import median_vote, select_intervals
from covey_selector.search.pareto import Subset, prune

SETS = ("boston", "concrete", "energy", "kin8nm", "naval", "power", "wine", "yacht")
LARGE = 5000

Result = dict[str, float]


def problems(folder: Path, name: str, splits: int, large_splits: int) -> list[Problem]:
    data = load_table(folder / f"{name}.csv", "target", "interval")
    tests = json.loads((folder / f"{name}.test_rows.json").read_text())
    tests = tests[: large_splits if len(data.rows) > LARGE else splits]
    return [Problem.of(data.rows, data.labels, np.array(t), seed) for seed, t in enumerate(tests)]


def result(problem: Problem, intervals: Array, size: int = 1) -> Result:
    raw, corrected = problem.measure(intervals), problem.measure(problem.corrected(intervals))
    names = ("raw coverage", "raw width", "coverage", "width", "size")
    return dict(zip(names, (*raw, *corrected, size), strict=True))


def published_choice(bounds: Array, targets: Array, seed: int) -> list[int]:
    """Pruning by the paper's objective: uncorrected bounds, and a penalty on low coverage."""
    widths = bounds[..., 1] - bounds[..., 0]

    def loss(subset: Subset) -> float:
        lower, upper = median_vote(bounds[list(subset)]).T
        captured = (lower <= targets) & (targets <= upper)
        each = np.log(widths[list(subset)].mean(axis=0)) + (upper - lower) * captured
        return float(each.mean() + PENALTY * max(0.0, COVERAGE - captured.mean()))

    return prune(len(bounds), loss, None, seed, 0.0).members


def pools(problem: Problem, members: int, recipe: str) -> dict[str, Result]:
    bounds, scale = problem.pool(members, recipe), problem.task.scale
    held, targets = bounds[:, problem.split.selection], problem.targets[problem.split.selection]
    choices = {
        "covey": select_intervals(held, targets, scale=scale, seed=problem.seed).members,
        "unpruned": list(range(members)),
        "paper's objective": published_choice(held / scale, targets / scale, problem.seed),
    }
    return {name: result(problem, median_vote(bounds[c]), len(c)) for name, c in choices.items()}


def trees(problem: Problem) -> dict[str, Result]:
    coverage, width = problem.measure(mapie(problem))
    return {"MAPIE": {"coverage": coverage, "width": width}}


def stacked(method: str, splits: list[Problem]) -> list[Result]:
    return [result(p, bounds) for p, bounds in zip(splits, networks(method, splits), strict=True)]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options.add_argument("--members", type=int, default=24)
    options.add_argument("--splits", type=int, choices=range(2, 21), default=20)
    options.add_argument("--large-splits", type=int, choices=range(2, 21), default=5)
    options.add_argument("--recipe", choices=["small", "paper"], default="small")
    options.add_argument("--no-rivals", action="store_true")
    args = options.parse_args()

    corrected, pruning, raw = [], [], []
    rivals = [] if args.no_rivals else ["LUBE", "concrete dropout"]
    compared = ["covey", *([] if args.no_rivals else ["MAPIE"]), *rivals]
    for name in args.sets:
        splits = problems(args.data / "uci" / "regression", name, args.splits, args.large_splits)
        runs = []
        for p in splits:
            key = f"{name}-{p.seed}-{args.recipe}-{args.members}"
            runs.append(cached(args.cache, key, pools, p, args.members, args.recipe))
            if rivals:
                runs[-1] |= cached(args.cache, f"{name}-{p.seed}-trees", trees, p)
        for method in rivals:
            results = cached(args.cache, f"{name}-{len(splits)}-{method}", stacked, method, splits)
            for run, found in zip(runs, results, strict=True):
                run[method] = found
        mean = {m: {k: np.mean([r[m][k] for r in runs]) for k in runs[0][m]} for m in runs[0]}
        overlap = len(splits[0].test) / (len(splits[0].rows) - len(splits[0].test))
        spread = margin([run["covey"]["coverage"] for run in runs], overlap)
        cells = [f"{mean[m]['coverage']:.3f} / {mean[m]['width']:.2f}" for m in compared]
        corrected.append(
            [name, len(runs), cells[0].replace(" /", f" ± {spread:.3f} /"), *cells[1:]]
        )
        whole = mean["unpruned"]["width"]
        pruning.append([name, f"{whole:.2f}"])
        for m in ("covey", "paper's objective"):
            pruning[-1].append(f"{mean[m]['size']:.1f} / {mean[m]['width'] / whole - 1:+.1%}")
        raw.append([name])
        for m in ("paper's objective", *rivals):
            raw[-1].append(f"{mean[m]['raw coverage']:.2f} / {mean[m]['raw width']:.2f}")
    print_table("Corrected: coverage / width", ["Set", "Splits", *compared], corrected)
    print_table(
        f"Pruning {args.members} members: kept / change in corrected width",
        ["Set", "Unpruned width", "covey", "Paper's objective"],
        pruning,
    )
    print_table("Uncorrected: coverage / width", ["Set", "MBPEP", *rivals], raw)


if __name__ == "__main__":
    main()
