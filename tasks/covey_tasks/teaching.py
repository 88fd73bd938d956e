"""What a task needs so that people can label its answers, and covey can learn from them.

A label is text here, so that it keeps its meaning when a pool's classes change.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from covey_core.arrays import Array
from covey_core.pool import Pool
from covey_tasks.answers import OwnAnswer

UsedLabels = Callable[[], Sequence[str]]
"""Reads the labels given so far. It is called only by a teacher that needs them."""


class Teacher(Protocol[OwnAnswer]):
    merit_name: str | None  # what `merits` gives, unless that is accuracy

    def offered(self, used: UsedLabels) -> list[str]:
        """The labels to pick from; none if a label is typed."""

    def parse(self, value: str, used: UsedLabels, new: bool) -> str:
        """A label as typed. `new` allows one that is not offered."""

    def text(self, label: Array) -> str:
        """A stored label, without loss."""

    def encode(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The labels as a pool stores them, and which of them the task knows."""

    def is_right(self, answer: OwnAnswer, text: str) -> bool: ...

    def merits(
        self, pool: Pool, members: Sequence[int], outputs: Array, texts: Sequence[str]
    ) -> tuple[Array, list[str]]:
        """How well these members' vote does on each sample (more is better), and what it says."""

    def priority(self, answer: OwnAnswer) -> float:
        """How much a label would teach: from 0, and about 1 for an even vote."""

    def near(self, pool: Pool, member: int) -> float | None:
        """The cosine distance between the member's features within which inputs are one scene."""
