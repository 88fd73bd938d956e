"""The part of a task that chooses members. Members are indices into the `Scored` that is given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool, Scored
from covey_core.pool.manifest import Suggestion
from covey_selector.search.choice import Selection, Size, check_choice
from covey_tasks.shown import Measure


@dataclass(frozen=True)
class Choice:
    """How to choose members."""

    method: str
    k: Size
    seed: int = 0
    tolerance: float | None = None


class Selector(ABC):
    methods: tuple[str, ...]
    measure: Measure
    suggested_method = "brier"  # for a newly trained pool of heads

    @abstractmethod
    def select(self, scored: Scored, choice: Choice) -> Selection: ...

    @abstractmethod
    def quality(self, scored: Scored) -> dict[str, float]:
        """The figures of these members' vote, `measure.field` among them."""

    def warnings(self, scored: Scored, names: Sequence[str]) -> list[str]:
        """What is amiss with these members as an ensemble."""
        return []

    def usual_choice(self, pool: Pool) -> Suggestion:
        """The pool's own suggestion, or else what suits its kind of input."""
        kind = kind_of(pool.input)
        method = kind.usual_method if kind.usual_method in self.methods else self.methods[0]
        usual = pool.manifest.suggested or Suggestion(method, kind.usual_k)
        if usual.k == "auto":
            return usual
        return replace(usual, k=min(usual.k, len(pool.names)))

    def check_choice(self, members: int, choice: Choice) -> None:
        try:
            check_choice(members, choice.k, choice.method, self.methods)
        except ValueError as error:
            known = choice.method in self.methods
            raise BadInput(str(error), "k_out_of_range" if known else "unknown_method") from error
