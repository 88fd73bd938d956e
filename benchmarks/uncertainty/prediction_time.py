"""Time to run exported members and take their median, with and without pruning, on one thread."""

import timeit
from functools import partial

import numpy as np
from common import parser, print_table
from toys import CUBIC, toy

from covey_core.arrays import Array
from covey_core.runner import Runner
from covey_export.onnx.from_torch import export
from covey_selector.intervals import median_vote, select_intervals

ROWS = 1000


def predict(runners: list[Runner], rows: Array) -> Array:
    return median_vote(np.stack([runner.run(rows, len(rows)) for runner in runners]))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", type=int, nargs="+", default=[5, 10, 20, 30, 50, 70, 100])
    sizes = options.parse_args().sizes
    problem = toy(CUBIC, 0)
    held, rows = problem.split.selection, problem.rows[problem.test[:ROWS]]
    runners = [Runner(export(m, rows[:8], "bounds"), 1) for m in problem.members(max(sizes))]
    bounds = np.stack([runner.run(problem.rows[held]) for runner in runners])
    table = []
    for size in sizes:
        kept = select_intervals(bounds[:size], problem.targets[held], scale=problem.task.scale)
        times = [
            np.median(timeit.repeat(partial(predict, voters, rows), number=1, repeat=51))
            for voters in (runners[:size], [runners[member] for member in kept.members])
        ]
        table.append([size, kept.k, *(f"{1000 * seconds:.2f}" for seconds in times)])
    print_table(f"Median ms for {ROWS} rows", ["Pool", "Kept", "Unpruned", "Pruned"], table)


if __name__ == "__main__":
    main()
