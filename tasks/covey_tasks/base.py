"""The interface of a kind of task. Nothing outside a kind asks which one it has.

A kind is a dataclass, whose fields are its record in a pool's manifest and never change. It says
what members give, and makes one part for each kind of caller.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from covey_core.arrays import MAIN, Array, Outputs, mean_over_windows
from covey_core.errors import BadInput
from covey_core.pool.manifest import Member
from covey_tasks.answers import AnswerView, ObjectFinder
from covey_tasks.choosing import Selector
from covey_tasks.data import LabelReader
from covey_tasks.measuring import Evaluation
from covey_tasks.reporting import PoolReports
from covey_tasks.teaching import Teacher
from covey_tasks.voting import Voting


class Task(ABC):
    kind: ClassVar[str]
    answer_type: ClassVar[type]  # a TypedDict of its own fields, which the OpenAPI document shows
    answer_name: ClassVar[str]  # there
    target: str | None  # the column of a table that holds the label
    shape: tuple[int, ...]  # of a member's first output, for one input

    data: LabelReader
    selector: Selector
    voting: Voting[Any, Any]
    answers: AnswerView
    evaluation: Evaluation
    teacher: Teacher | None = None  # if its answers can be labelled one by one
    finder: ObjectFinder | None = None  # if its answers place objects in a picture

    @cached_property
    def reports(self) -> PoolReports:
        """The plain ones, unless the kind sets its own."""
        return PoolReports(self.selector, f"Task: {self.kind}")

    def record(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}  # type: ignore[call-overload]

    def vocabulary(self) -> Sequence[str]:
        """The names that its answers are given in, if any."""
        return self.answers.names

    def grown(self, texts: Sequence[str], lost: Collection[str]) -> "Task":
        """The task that knows these labels too, and no longer the `lost` ones."""
        return self

    # What members give

    @abstractmethod
    def valid(self, outputs: Outputs) -> Array:
        """Which rows could have come from a sound member."""

    def check_outputs(self, member: str, outputs: Outputs) -> None:
        if outputs[MAIN].shape[1:] != self.shape:
            raise BadInput(
                f"{member} gives the shape {outputs[MAIN].shape[1:]} for each input; the pool "
                f"needs {self.shape}.",
                "bad_model",
            )
        if not self.valid(outputs).all():
            what = self.answers.tensor_name
            raise BadInput(f"The outputs of {member} are not {what}.", "bad_model")

    def allowed_error(self, member: Member, expected: Array) -> tuple[float, float]:
        """How far a device may be off on the member's probe: a share, and the unit it is of."""
        return member.tolerance, max(1.0, float(np.abs(expected).max()))

    def over_windows(self, outputs: Outputs) -> Outputs:
        """One member's outputs for a whole input that lasts, from a row for each window."""
        return mean_over_windows(outputs)
