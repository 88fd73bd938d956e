"""Measuring servers in turn, round after round, so that the machine's moods touch all alike."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import astuple
from typing import TypeVar

import numpy as np
from scipy import stats

from benchmarks.speed.load import Result

Key = TypeVar("Key", bound=Hashable)
Run = Callable[[], Result]

_CONTRADICTED = 0.85  # of the rate that the next set-up had in its trial


def in_turn(runs: Mapping[Key, Run], rounds: int) -> dict[Key, list[Result]]:
    results = defaultdict(list)
    for _ in range(rounds):
        for key, run in runs.items():
            results[key].append(run())
    return dict(results)


def best_in_turn(
    choices: Mapping[Key, Sequence[tuple[float, Run]]], rounds: int
) -> dict[Key, tuple[int, list[Result]]]:
    """For each key, the place of its fastest set-up, and that one's rounds.

    Each set-up comes with its rate in a trial, and the best of those goes first. If its rounds fall
    clearly below another's trial, all rounds are run again with that other one beside it.
    """
    waiting = {
        key: sorted(range(len(setups)), key=lambda place, s=setups: s[place][0])
        for key, setups in choices.items()
    }
    entered = [(key, places.pop()) for key, places in waiting.items()]
    while True:
        results = in_turn({(key, place): choices[key][place][1] for key, place in entered}, rounds)
        entered.sort(key=lambda entry: median(results[entry]).rate)
        best = {key: (place, results[key, place]) for key, place in entered}
        doubted = [
            (key, places.pop())
            for key, places in waiting.items()
            if places and median(best[key][1]).rate < _CONTRADICTED * choices[key][places[-1]][0]
        ]
        if not doubted:
            return {key: best[key] for key in choices}
        entered = [(key, best[key][0]) for key in choices] + doubted


def median(runs: Sequence[Result]) -> Result:
    """Failures are summed."""
    middle = np.median([astuple(run)[:-1] for run in runs], axis=0)
    return Result(*middle, sum(run.failed for run in runs))


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The geometric mean over the rounds, with its 95% interval by Student's t."""
    logs = np.log(np.maximum(ours, 1e-9) / np.maximum(theirs, 1e-9))
    margin = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    middle, low, high = np.exp(logs.mean() + np.array([0, -margin, margin]))
    return f"{middle:.2f}× ({low:.2f} to {high:.2f})"


def rates(runs: Sequence[Result]) -> list[float]:
    return [run.rate for run in runs]
