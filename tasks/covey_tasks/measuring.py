"""The part of a task that measures live answers against labels, for `covey evaluate`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic

from covey_core.arrays import Array
from covey_tasks.answers import OwnAnswer
from covey_tasks.shown import Plot, Report


class Evaluation(ABC, Generic[OwnAnswer]):
    query: Mapping[str, Any] = {}  # what each request must ask for

    def __init__(self, names: tuple[str, ...] = ()) -> None:
        self.names = names

    @abstractmethod
    def measure_answers(self, answers: Sequence[OwnAnswer], labels: Array) -> Report: ...

    @abstractmethod
    def mistake(self, answer: OwnAnswer, label: Any) -> float | None:
        """None if the answer is right; else the higher, the worse."""

    def plot(self, measured: Mapping[str, Any]) -> Plot | None:
        """A plot of the value that `measure_answers` gave."""
        return None
