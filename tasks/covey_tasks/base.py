"""The interface of a kind of task. Nothing outside a kind asks which one it has.

A kind is a frozen dataclass, whose fields are its record in a pool's manifest. Members are indices
into the pool, and a `Scored` holds just the members in question.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from covey_core.arrays import MAIN, Array, Outputs, mean_over_windows
from covey_core.datasets.labelled import Labelled, Labels
from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec
from covey_core.pool import Pool, Scored
from covey_core.pool.manifest import Member, Suggestion
from covey_core.text import table
from covey_selector.search.choice import Selection, Size, check_choice
from covey_tasks.remedies import Refed
from covey_tasks.shown import Entity, Field, Measure, Plot, Report, Summary
from covey_tasks.teaching import Teacher
from covey_tasks.voting import Answer, Options, Stopping, Vote


@dataclass(frozen=True)
class Choice:
    """How to choose members."""

    method: str
    k: Size
    seed: int = 0
    tolerance: float | None = None


class Task(ABC):
    kind: ClassVar[str]
    methods: ClassVar[tuple[str, ...]]
    measure: ClassVar[Measure]
    answer_name: ClassVar[str]
    answer_fields: ClassVar[Mapping[str, Field]]
    tensor: ClassVar[tuple[str, str]]  # an answer's name and datatype under /v2
    entities: ClassVar[tuple[Entity, ...]] = ()
    stopping: ClassVar[Stopping | None] = None
    measuring_query: ClassVar[Mapping[str, Any]] = {}  # what `measure_answers` needs asked for
    fewest_samples: ClassVar[int] = 1
    target: str | None  # the column of a table that holds the label

    def record(self) -> dict[str, Any]:
        return {"kind": self.kind, **msgspec.to_builtins(self)}

    # What members give

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of a member's first output, for one input."""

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
            raise BadInput(f"The outputs of {member} are not {self.tensor[0]}.", "bad_model")

    def allowed_error(self, member: Member, expected: Array) -> tuple[float, float]:
        """How far a device may be off on the member's probe: a share, and the unit it is of."""
        return member.tolerance, max(1.0, float(np.abs(expected).max()))

    # Labels

    def read_data(self, path: Path, spec: InputSpec, choosing: bool = False) -> Labelled:
        """A user's labelled data, as `InputKind.read_labelled` gives it."""
        return kind_of(spec).read_labelled(path, spec, self.target, choosing)

    @abstractmethod
    def read_labels(self, labels: Labels) -> Array:
        """One entry a sample, of any shape."""

    @abstractmethod
    def label_text(self, label: Any) -> str: ...

    def vocabulary(self) -> Sequence[str]:
        """The names that its answers are given in, if any."""
        return ()

    def teacher(self) -> Teacher | None:
        """None if its answers cannot be labelled one by one."""
        return None

    # Choosing members

    @abstractmethod
    def select(self, scored: Scored, choice: Choice) -> Selection: ...

    @abstractmethod
    def quality(self, scored: Scored) -> dict[str, float]:
        """Of these members' vote. It holds `measure.field`."""

    def warnings(self, scored: Scored, names: Sequence[str]) -> list[str]:
        """What is amiss with these members as an ensemble."""
        return []

    def diagnose(self, scored: Scored, member: int, options: Iterable[Refed]) -> str | None:
        """If the member seems to have been added wrongly: the words that follow its name."""
        return None

    def usual_choice(self, pool: Pool) -> Suggestion:
        kind = kind_of(pool.input)
        method = kind.usual_method if kind.usual_method in self.methods else self.methods[0]
        usual = pool.manifest.suggested or Suggestion(method, kind.usual_k)
        return Suggestion(
            usual.method, usual.k if usual.k == "auto" else min(usual.k, len(pool.names))
        )

    def check_choice(self, members: int, choice: Choice) -> None:
        try:
            check_choice(members, choice.k, choice.method, self.methods)
        except ValueError as error:
            known = choice.method in self.methods
            raise BadInput(str(error), "k_out_of_range" if known else "unknown_method") from error

    # Voting

    @property
    def usual_coverage(self) -> float | None:
        return None

    def reader(self, pool: Pool, member: int) -> Callable[[Outputs], Outputs] | None:
        """What to do to a whole batch of a member's outputs, if that is quicker than row by row."""
        return None

    def over_windows(self, outputs: Outputs) -> Outputs:
        """One member's outputs for a whole input that lasts, from a row for each window."""
        return mean_over_windows(outputs)

    def calibrate(self, pool: Pool, members: Sequence[int], false_alarms: float) -> Any:
        """What stored scores say about these voters. It comes back to `combine`."""
        return None

    @abstractmethod
    def combine(self, votes: Sequence[Vote], calibration: Any, options: Options) -> Answer:
        """The answer from the votes of the calibrated members, or of those asked so far."""

    @abstractmethod
    def explain(self, vote: Vote) -> Answer:
        """One member's own answer."""

    @abstractmethod
    def agrees(self, votes: Sequence[Vote], answer: Answer) -> list[bool]:
        """Whether each voter, alone, bears the answer out."""

    # Showing

    @abstractmethod
    def summarise(self, answer: Answer) -> Summary:
        """Of what `combine` or `explain` gave."""

    def announced(self) -> Sequence[Entity]:
        """This pool's entities for Home Assistant."""
        return self.entities

    @property
    def tensor_shape(self) -> tuple[int, ...]:
        return self.shape

    @abstractmethod
    def as_tensor(self, answer: Answer) -> Sequence[Any]:
        """In `tensor_shape`."""

    def findings(self, answer: Answer) -> dict[str, float]:
        """What the answer says is there, and how surely. Runs of these make events."""
        return {}

    def columns(self, coverage: float | None) -> list[str]:
        """The fields of an answer that go into a CSV file."""
        return [name for name, field in self.answer_fields.items() if not field.optional]

    @abstractmethod
    def measure_answers(self, answers: Sequence[Answer], labels: Array) -> Report: ...

    @abstractmethod
    def mistake(self, answer: Answer, label: Any) -> float | None:
        """None if the answer is right; else the higher, the worse."""

    def plot(self, measured: Mapping[str, Any]) -> Plot | None:
        """From the value of `measure_answers`."""
        return None

    def describe(self) -> Report:
        return Report({}, [f"Task: {self.kind}"])

    def describe_members(self, scored: Scored) -> list[dict[str, float]]:
        """Each member's figures. The first one is shown, as `member_figure` writes it."""
        field = self.measure.field
        figures = (self.quality(scored.of([m]))[field] for m in range(len(scored.outputs)))
        return [{self.measure.title.lower(): figure} for figure in figures]

    def member_figure(self, name: str, value: float) -> str:
        return self.measure.text(value)

    def describe_scores(self, scored: Scored, names: Sequence[str]) -> Report:
        return Report({}, warnings=self.warnings(scored, names))

    def account(
        self, scored: Scored, names: Sequence[str], choice: Choice, chosen: Selection
    ) -> Report:
        """Why these members, for `covey select`."""
        title, steps = self.measure.title.lower(), range(1, chosen.k + 1)
        curve = [self.quality(scored.of(chosen.order[:n]))[self.measure.field] for n in steps]
        rows = [(n, names[chosen.order[n - 1]], self.measure.text(curve[n - 1])) for n in steps]
        lines = [table(["step", "member", title], rows)]
        return Report({title: curve}, lines, self.warnings(scored, names))
