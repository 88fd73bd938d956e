"""A seeded simulation of the coverage guarantee, through the coordinator's own tasks.

Each trial draws new samples, selects three of five overconfident members, and answers new inputs
with three, two and one of them. The control answers with one, but keeps the quantile of all three.
"""

from typing import Any

import numpy as np

from covey_core.arrays import MAIN, Array
from covey_core.pool import Scored
from covey_selector.classes.uncertainty import tempered
from covey_tasks import Classes, Interval, Task
from covey_tasks.choosing import Choice
from covey_tasks.voting import Options, Vote

TASKS = {"intervals": Interval("y", 1.0), "label sets": Classes(tuple("abcdefghij"))}
CASES = {"3 voters": (3, 3), "2 voters": (2, 2), "1 voter": (1, 1), "control": (1, 3)}
MEMBERS, SELECTION, CALIBRATION, NEW = 5, 60, 39, 10


class _Scores:
    """As much of a pool as a task reads."""

    is_scored, members = True, (None,) * MEMBERS

    def __init__(self, selection: Scored, calibration: Scored) -> None:
        self.selection, self.calibration = selection, calibration

    def features(self, member: None) -> None:
        return None


def draw(task: Task, count: int, generator: np.random.Generator) -> Scored:
    if isinstance(task, Interval):
        spread = generator.uniform(0.2, 1, count)
        middle = spread * generator.normal(0, 2, (MEMBERS, count))
        bounds = np.stack([middle - spread, middle + spread], axis=-1)
        return Scored(bounds, spread * generator.exponential(size=count))
    labels = generator.integers(task.shape[0], size=count)
    logits = generator.normal(0, 2, (MEMBERS, count, task.shape[0]))
    logits[:, np.arange(count), labels] += 2.5
    return Scored(tempered(np.exp(logits), 1), labels)


def simulate(task: Task, coverage: float, trials: int, seed: int = 0) -> dict[str, Array]:
    """For each case, the share of new inputs covered in each trial."""
    generator = np.random.default_rng(seed)
    covered = {case: np.zeros(trials) for case in CASES}
    for trial in range(trials):
        selection, calibration, new = (
            draw(task, count, generator) for count in (SELECTION, CALIBRATION, NEW)
        )
        pool: Any = _Scores(selection, calibration)
        chosen = task.selector.select(selection, Choice("pareto", 3)).members
        alive = generator.permutation(chosen).tolist()
        fitted = {count: task.voting.calibrate(pool, alive[:count], 0.05) for count in (1, 2, 3)}
        for case, (voters, calibrated) in CASES.items():
            for index, truth in enumerate(new.labels):
                votes = [Vote(m, {MAIN: new.outputs[m, index]}) for m in alive[:voters]]
                answer = task.voting.combine(votes, fitted[calibrated], Options(coverage=coverage))
                if isinstance(task, Interval):
                    covered[case][trial] += answer["lower"] <= truth <= answer["upper"]
                else:
                    covered[case][trial] += task.names[truth] in answer["label_set"]
    return {case: counts / NEW for case, counts in covered.items()}
