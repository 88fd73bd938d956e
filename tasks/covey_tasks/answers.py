"""An answer, and the part of a task that shows one to people and to other programs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Generic, Protocol

from typing_extensions import NotRequired, TypedDict, TypeVar

from covey_tasks.shown import Entity, Summary

OwnAnswer = TypeVar("OwnAnswer", bound=Mapping[str, object], contravariant=True, default=Any)
"""A task's `answer_type`. A text in a field's `Annotated` describes it in the OpenAPI document."""

Probabilities = Annotated[list[float], "The mean over `voters`, one a class."]
Unfamiliar = Annotated[bool | None, "Null if the pool has no scores."]
Novelty = Annotated[
    float | None,
    "How far the input lies from the known ones, in deviations above the usual. Null if no voter "
    "gives features.",
]


class Missing(TypedDict):
    member: str
    device: str | None
    reason: str


class Box(TypedDict):
    label: str
    confidence: float
    box: list[float]
    voters: NotRequired[list[str]]


class Answer(TypedDict):
    """What every answer holds, beside the fields of its task's `answer_type`."""

    generation: int
    voters: list[str]
    missing: list[Missing]
    degraded: bool
    votes: NotRequired[list[dict[str, Any]]]
    windows: NotRequired[list[dict[str, Any]]]
    summary: NotRequired[Summary]
    similar: NotRequired[list[dict[str, Any]] | None]
    id: NotRequired[str | None]
    warnings: NotRequired[list[str]]
    # These mean the same in every task that gives them.
    label: NotRequired[str]
    confidence: NotRequired[float]
    unfamiliar: NotRequired[bool | None]
    sure: NotRequired[bool | None]
    coverage: NotRequired[float]


class AnswerView(ABC, Generic[OwnAnswer]):
    tensor_name: str  # of an answer in the Open Inference Protocol
    tensor_type = "FP32"
    one_finding = False  # whether an answer always finds just one of the task's names

    def __init__(self, tensor_shape: tuple[int, ...], names: tuple[str, ...] = ()) -> None:
        self.tensor_shape = tensor_shape
        self.names = names

    @abstractmethod
    def summarise(self, answer: OwnAnswer) -> Summary:
        """An answer, or one member's vote, for people."""

    @abstractmethod
    def as_tensor(self, answer: OwnAnswer) -> Sequence[Any]: ...

    @abstractmethod
    def columns(self, coverage: float | None) -> list[str]:
        """The fields of an answer that go into a CSV file."""

    def announced(self) -> Sequence[Entity]:
        """This pool's entities for Home Assistant."""
        return ()

    def findings(self, answer: OwnAnswer) -> dict[str, float]:
        """What the answer says is there, and how surely. Runs of these make events."""
        return {}


class ObjectFinder(Protocol[OwnAnswer]):
    def objects(self, answer: OwnAnswer) -> list[Box]:
        """The most confident first, in pixels of the upright picture."""


def flags_of(answer: Mapping[str, object]) -> tuple[str, ...]:
    flags = tuple(flag for flag in ("unfamiliar", "degraded") if answer.get(flag))
    return ("unsure", *flags) if answer.get("sure") is False else flags
