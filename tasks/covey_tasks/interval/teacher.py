"""Labelling an interval's answers with the true number."""

from collections.abc import Sequence

import numpy as np

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.inputs.row import numerals
from covey_core.inputs.row.encoding import LARGEST, number_name
from covey_core.pool import Pool
from covey_selector import conformal
from covey_selector.intervals import median_vote
from covey_tasks.interval.answers import IntervalAnswer, IntervalVoting
from covey_tasks.teaching import UsedLabels


class IntervalTeacher:
    merit_name: str | None = "interval score"

    def __init__(self, voting: IntervalVoting, scale: float) -> None:
        self._voting = voting
        self._scale = scale

    def offered(self, used: UsedLabels) -> list[str]:
        return []

    def parse(self, value: str, used: UsedLabels, new: bool) -> str:
        number = None if "," in value else numerals.parse(value.strip(), ".")
        if number is None or not abs(number) <= LARGEST:
            raise BadInput(
                f"The label {value[:40]!r} is not a number. Write it with a decimal point and no "
                "commas.",
                "bad_value",
            )
        return number_name(number)

    def text(self, label: Array) -> str:
        return number_name(float(label))

    def encode(self, texts: Sequence[str]) -> tuple[Array, Array]:
        numbers = np.array([numerals.parse(text, ".") for text in texts], np.float64)
        return numbers, np.isfinite(numbers)

    def is_right(self, answer: IntervalAnswer, text: str) -> bool:
        return "lower" in answer and bool(answer["lower"] <= float(text) <= answer["upper"])

    def merits(
        self, pool: Pool, members: Sequence[int], outputs: Array, texts: Sequence[str]
    ) -> tuple[Array, list[str]]:
        """Less Winkler's score: the width, and a penalty for how far the target lies outside.

        It is of the calibrated interval, which is what a caller gets.
        """
        coverage = self._voting.usual_coverage
        correction = conformal.quantile(self._voting.calibrate(pool, members, 0), coverage)
        lower, upper = conformal.corrected(median_vote(outputs), correction or 0.0).T
        targets = self.encode(texts)[0]
        outside = np.maximum(np.maximum(lower - targets, targets - upper), 0)
        score = upper - lower + 2 / (1 - coverage) * outside
        return -score, [f"{low:.4g} to {high:.4g}" for low, high in zip(lower, upper, strict=True)]

    def priority(self, answer: IntervalAnswer) -> float:
        width = (answer["upper"] - answer["lower"]) / self._scale
        return float(1.5 * width / (width + 2))

    def near(self, pool: Pool, member: int) -> None:
        return None
