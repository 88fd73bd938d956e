"""The coverage that label sets and intervals reach in the simulation of harness/coverage.py."""

import argparse

import numpy as np

from harness.coverage import TASKS, simulate


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--trials", type=int, default=2000)
    options.add_argument("--coverage", type=float, default=0.95)
    args = options.parse_args()
    for name, task in TASKS.items():
        for case, shares in simulate(task, args.coverage, args.trials).items():
            error = shares.std(ddof=1) / np.sqrt(args.trials)
            print(f"{name}, {case}: {shares.mean():.3f} ± {1.96 * error:.3f}")


if __name__ == "__main__":
    main()
