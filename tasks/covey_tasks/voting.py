"""The values that pass between the coordinator and a task while a request is voted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from covey_core.arrays import Array, Outputs
from covey_core.errors import Conflict
from covey_core.inputs.base import Geometry
from covey_core.pool import Scored
from covey_selector import conformal

Answer = dict[str, Any]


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


class Stopping(Protocol):
    """For a task whose answer can be settled before every member has voted."""

    def is_decided(self, votes: Sequence[Vote], outstanding: int) -> bool:
        """Whether so many further votes cannot change the answer."""

    def lead(self, votes: Sequence[Vote]) -> float:
        """How clear the answer is so far."""

    def thresholds(self, scored: Scored, order: Sequence[int], share: float) -> Sequence[float]:
        """For each stage but the last, the lead at which to stop, so that at most this share of
        answers differs from the full vote's."""


def conformal_quantile(sorted_scores: Array, coverage: float) -> float:
    value = conformal.quantile(sorted_scores, coverage)
    if value is None:
        raise Conflict(
            f"Coverage {coverage} needs {conformal.samples_needed(coverage)} calibration samples, "
            f"and the pool has {len(sorted_scores)}. Ask for less, or score the pool on more data.",
            "coverage_unavailable",
        )
    return value
