"""What depends on a pool's kind of output: how members are chosen, checked and combined.

A new kind of output is one `Judge`. (What depends on the kind of input is in `inputs.py`.)
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.errors import Conflict
from covey_core.pool import Pool
from covey_core.pool.manifest import Classes, Interval
from covey_selector import conformal
from covey_selector.classes import uncertainty
from covey_selector.classes.selection import METHODS, Selection, Size, check_choice, select
from covey_selector.classes.stopping import fit_cascade
from covey_selector.classes.voting import soft_vote
from covey_selector.intervals import INTERVAL_METHODS, median_vote, select_intervals
from covey_server.storage.records import Policy


@dataclass(frozen=True)
class Calibration:
    """What stored scores say about one set of voters. `scores` are the sorted conformal ones."""

    scores: Array
    temperature: float = 1.0
    alarm: float | None = None

    def quantile(self, coverage: float) -> float:
        value = conformal.quantile(self.scores, coverage)
        if value is None:
            raise Conflict(
                f"Coverage {coverage} needs {conformal.samples_needed(coverage)} calibration "
                f"samples, and the pool has {len(self.scores)}. Ask for less, or score the pool "
                "on more data.",
                "coverage_unavailable",
            )
        return value


class Judge(ABC):
    """Members are indices into the pool; `rows` holds one output for each voter."""

    methods: tuple[str, ...]
    modes: tuple[str, ...] = ("all",)
    default_coverage: float | None = None

    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    @abstractmethod
    def select(self, candidates: Sequence[int], k: Size, policy: Policy) -> Selection:
        """Its order indexes `candidates`."""

    @abstractmethod
    def quality(self, members: Sequence[int]) -> dict[str, float | None]: ...

    @abstractmethod
    def valid(self, outputs: Array) -> Array:
        """Which rows of a device's reply could have come from a sound member."""

    @abstractmethod
    def calibrate(self, members: Sequence[int], false_alarms: float) -> Calibration: ...

    @abstractmethod
    def answer(
        self, rows: Array, calibration: Calibration, coverage: float | None, top: int | None
    ) -> dict[str, Any]: ...

    @abstractmethod
    def explain(self, row: Array) -> dict[str, Any]:
        """One member's own answer."""

    @abstractmethod
    def agrees(self, rows: Array, answer: dict[str, Any]) -> list[bool]:
        """Whether each voter, alone, bears the answer out."""

    def cascade(self, order: Sequence[int], disagreement: float) -> tuple[float, ...]:
        raise NotImplementedError("only for judges that list the mode")


class ClassJudge(Judge):
    methods = METHODS
    modes: tuple[str, ...] = ("all", "early", "cascade")

    def __init__(self, pool: Pool, task: Classes) -> None:
        super().__init__(pool)
        self._names = task.names

    def select(self, candidates: Sequence[int], k: Size, policy: Policy) -> Selection:
        scored = self.pool.selection
        outputs = scored.outputs[list(candidates)]
        return select(
            outputs, scored.labels, k, policy.method, seed=policy.seed, tolerance=policy.tolerance
        )

    def quality(self, members: Sequence[int]) -> dict[str, float | None]:
        scored = self.pool.selection
        right = soft_vote(scored.outputs, members).argmax(axis=1) == scored.labels
        return {"validation_accuracy": float(right.mean())}

    def valid(self, outputs: Array) -> Array:
        mask: Array = (np.abs(outputs.sum(axis=1) - 1) < 0.02) & (outputs.min(axis=1) >= 0)
        return mask

    def calibrate(self, members: Sequence[int], false_alarms: float) -> Calibration:
        vote = soft_vote(self.pool.selection.outputs, members)
        temperature = uncertainty.fit_temperature(vote, self.pool.selection.labels)
        kept = self.pool.calibration
        tempered = uncertainty.tempered(soft_vote(kept.outputs, members), temperature)
        return Calibration(
            conformal.label_scores(tempered, kept.labels),
            temperature,
            uncertainty.alarm_threshold(uncertainty.entropy(vote), false_alarms),
        )

    def answer(
        self, rows: Array, calibration: Calibration, coverage: float | None, top: int | None
    ) -> dict[str, Any]:
        # The vote goes in as a last row, so one call gives every entropy.
        table = np.empty((len(rows) + 1, rows.shape[1]))
        table[:-1] = rows
        vote = table[-1] = table[:-1].sum(axis=0) / len(rows)
        *alone, entropy = uncertainty.entropy(table).tolist()
        answer = self.explain(vote)
        answer["entropy"] = max(0.0, entropy)
        answer["disagreement"] = max(0.0, entropy - sum(alone) / len(alone))
        answer["unfamiliar"] = None if calibration.alarm is None else entropy > calibration.alarm
        if coverage is not None:
            tempered = uncertainty.tempered(vote, calibration.temperature)
            passed = conformal.label_set(tempered, calibration.quantile(coverage))
            answer["label_set"], answer["coverage"] = [self._names[c] for c in passed], coverage
        if top is not None:
            answer["top"] = [
                {"label": self._names[c], "index": c, "probability": answer["probabilities"][c]}
                for c in np.argsort(-vote, kind="stable")[:top].tolist()
            ]
        return answer

    def explain(self, row: Array) -> dict[str, Any]:
        index, values = int(row.argmax()), row.tolist()
        return {
            "label": self._names[index],
            "index": index,
            "confidence": values[index],
            "probabilities": values,
        }

    def agrees(self, rows: Array, answer: dict[str, Any]) -> list[bool]:
        return [index == answer["index"] for index in rows.argmax(axis=1).tolist()]

    def cascade(self, order: Sequence[int], disagreement: float) -> tuple[float, ...]:
        return fit_cascade(self.pool.selection.outputs, order, disagreement)


class UnscoredJudge(ClassJudge):
    """Classifiers that have seen no labelled data yet vote in the order they were added."""

    modes = ("all", "early")

    def select(self, candidates: Sequence[int], k: Size, policy: Policy) -> Selection:
        size = check_choice(len(candidates), k, policy.method, self.methods)
        return Selection(policy.method, tuple(range(len(candidates))), size or len(candidates))

    def quality(self, members: Sequence[int]) -> dict[str, float | None]:
        return {"validation_accuracy": None}

    def calibrate(self, members: Sequence[int], false_alarms: float) -> Calibration:
        return Calibration(np.empty(0))


class IntervalJudge(Judge):
    methods = INTERVAL_METHODS

    def __init__(self, pool: Pool, task: Interval) -> None:
        super().__init__(pool)
        self._task = task
        self.default_coverage = task.coverage

    def select(self, candidates: Sequence[int], k: Size, policy: Policy) -> Selection:
        return select_intervals(
            self.pool.selection.outputs[list(candidates)],
            self.pool.selection.labels,
            k,
            policy.method,
            scale=self._task.scale,
            coverage=self._task.coverage,
            seed=policy.seed,
            tolerance=policy.tolerance,
        )

    def quality(self, members: Sequence[int]) -> dict[str, float | None]:
        scored = self.pool.selection
        lower, upper = median_vote(scored.outputs[list(members)]).T
        return {
            "validation_accuracy": None,
            "validation_coverage": float(
                ((lower <= scored.labels) & (scored.labels <= upper)).mean()
            ),
            "validation_width": float((upper - lower).mean()),
        }

    def valid(self, outputs: Array) -> Array:
        mask: Array = np.isfinite(outputs).all(axis=1) & (outputs[:, 0] <= outputs[:, 1])
        return mask

    def calibrate(self, members: Sequence[int], false_alarms: float) -> Calibration:
        kept = self.pool.calibration
        return Calibration(
            conformal.interval_scores(median_vote(kept.outputs[list(members)]), kept.labels)
        )

    def answer(
        self, rows: Array, calibration: Calibration, coverage: float | None, top: int | None
    ) -> dict[str, Any]:
        assert coverage is not None
        bounds = conformal.corrected(median_vote(rows), calibration.quantile(coverage))
        return {**self.explain(bounds), "coverage": coverage}

    def explain(self, row: Array) -> dict[str, Any]:
        lower, upper = row.tolist()
        return {"lower": lower, "upper": upper, "estimate": (lower + upper) / 2}

    def agrees(self, rows: Array, answer: dict[str, Any]) -> list[bool]:
        return [lower <= answer["estimate"] <= upper for lower, upper in rows.tolist()]


def judge_for(pool: Pool) -> Judge:
    if isinstance(pool.task, Interval):
        return IntervalJudge(pool, pool.task)
    return (ClassJudge if pool.is_scored else UnscoredJudge)(pool, pool.task)
