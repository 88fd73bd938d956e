"""The part of a task that turns members' votes into an answer, for the coordinator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from covey_core.arrays import Array, Outputs
from covey_core.errors import Conflict
from covey_core.inputs.base import Geometry
from covey_core.pool import Pool, Scored
from covey_selector import conformal
from covey_selector.precision import Promise

OwnAnswer = TypeVar("OwnAnswer", bound=Mapping[str, object])
Calibration = TypeVar("Calibration")


class Vote(NamedTuple):
    """What one member, by its index in the pool, gave for one input."""

    member: int
    outputs: Outputs
    geometry: Geometry | None = None


@dataclass(frozen=True)
class Options:
    """What a caller asked for. `timeout` is in seconds."""

    mode: str | None = None
    timeout: float | None = None
    top: int | None = None
    explain: bool = False
    coverage: float | None = None
    summary: bool = False
    min_confidence: float | None = None
    min_voters: int = 1
    keep: bool = True
    similar: bool = False  # name the pool's samples that are most like it: for the admin alone


TASK_OPTIONS = ("top", "coverage", "min_confidence", "min_voters")
"""The options that only some tasks have a use for."""


class Stopping(Protocol):
    """For a task whose answer can be settled before every member has voted."""

    def is_decided(self, votes: Sequence[Vote], outstanding: int) -> bool:
        """Whether so many further votes cannot change the answer."""

    def lead(self, votes: Sequence[Vote]) -> float:
        """How clear the answer is so far."""

    def thresholds(self, scored: Scored, order: Sequence[int], share: float) -> Sequence[float]:
        """For each stage but the last, the lead at which to stop, so that at most this share of
        answers differs from the full vote's."""

    def as_served(self, outputs: Array, thresholds: Sequence[float]) -> tuple[Array, Array]:
        """From members' outputs in asking order: a cascade's answers, as one member's outputs
        would be, and the stage that gave each."""


class Voting(ABC, Generic[OwnAnswer, Calibration]):
    options: tuple[str, ...] = ()  # those of `TASK_OPTIONS` that it heeds
    stopping: Stopping | None = None
    tells_unfamiliar = False
    promises_precision = False
    usual_coverage: float | None = None

    def __init__(self, names: tuple[str, ...] = ()) -> None:
        self.names = names

    def reader(self, pool: Pool, member: int) -> Callable[[Outputs], Outputs] | None:
        """What to do to a whole batch of a member's outputs, if that is quicker than row by row."""
        return None

    @abstractmethod
    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Calibration:
        """What stored scores say about these voters. It comes back to `combine`."""

    @abstractmethod
    def combine(
        self, votes: Sequence[Vote], calibration: Calibration, options: Options
    ) -> OwnAnswer:
        """The answer from the votes of the calibrated members, or of those asked so far."""

    def promise(self, scored: Scored, thresholds: Sequence[float], precision: float) -> Promise:
        """The `confidence` from which these members' answers are right so often. They are in
        asking order, and `thresholds` are a cascade's."""
        return Promise(None)

    @abstractmethod
    def explain(self, vote: Vote) -> Mapping[str, object]:
        """One member's own answer."""

    @abstractmethod
    def agrees(self, votes: Sequence[Vote], answer: OwnAnswer) -> list[bool]:
        """Whether each voter, alone, bears the answer out."""


def conformal_quantile(sorted_scores: Array, coverage: float) -> float:
    value = conformal.quantile(sorted_scores, coverage)
    if value is None:
        raise Conflict(
            f"Coverage {coverage} needs {conformal.samples_needed(coverage)} calibration samples, "
            f"and the pool has {len(sorted_scores)}. Ask for less, or score the pool on more data.",
            "coverage_unavailable",
        )
    return value
