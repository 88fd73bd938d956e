"""The part of a task that reads a user's labelled data, for scoring and measuring."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from covey_core.arrays import Array
from covey_core.datasets.labelled import Labelled, Labels
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec


class LabelReader(ABC):
    fewest_samples = 1

    def __init__(self, names: tuple[str, ...] = (), target: str | None = None) -> None:
        self.names = names
        self.target = target

    def read_data(self, path: Path, spec: InputSpec, choosing: bool = False) -> Labelled:
        """`choosing` says that members will be chosen on it, so a test split is left alone."""
        return kind_of(spec).data.read_labelled(path, spec, self.target, choosing)

    @abstractmethod
    def read_labels(self, labels: Labels) -> Array:
        """The labels as a pool stores them: one entry a sample, of any shape."""

    @abstractmethod
    def label_text(self, label: Any) -> str: ...
