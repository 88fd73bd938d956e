"""What a task needs so that people can label its answers, and covey can learn from them.

A label is text here, so that it keeps its meaning when a pool's classes change.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from covey_core.arrays import Array
from covey_core.pool import Pool

if TYPE_CHECKING:
    from covey_tasks.base import Task


class Teacher(Protocol):
    @property
    def choices(self) -> Sequence[str]:
        """The labels to pick from; none if a label is typed."""

    @property
    def merit_name(self) -> str | None:
        """What `merits` gives, unless that is accuracy."""

    def parse(self, value: str, earlier: Sequence[str], new: bool) -> str:
        """A label as typed. `earlier` are those given so far, and `new` allows an unknown one."""

    def text(self, label: Array) -> str:
        """A stored label, without loss."""

    def grown(self, texts: Sequence[str], lost: Collection[str]) -> "Task":
        """The task that knows these labels too, and no longer the `lost` ones."""

    def encode(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The labels as a pool stores them, and which of them the task knows."""

    def is_right(self, answer: Any, text: str) -> bool: ...

    def merits(
        self, pool: Pool, members: Sequence[int], outputs: Array, texts: Sequence[str]
    ) -> tuple[Array, list[str]]:
        """How well these members' vote does on each sample (more is better), and what it says."""

    def priority(self, answer: Any) -> float:
        """How much a label would teach: from 0, and about 1 for an even vote."""

    def near(self, pool: Pool, member: int) -> float | None:
        """The cosine distance between the member's features within which inputs are one scene."""
