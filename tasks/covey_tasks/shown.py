"""What a task says of answers and members, in forms that any command or page can show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from covey_core.text import percent

UNFAMILIAR = "unfamiliar"  # the finding for an input that is none of the classes


@dataclass(frozen=True)
class Measure:
    """The figure by which ensembles are compared. `field` is its key in `Selector.quality`.

    `title` names it on an axis and `heading` on its own; `caveat` follows either.
    """

    field: str
    title: str
    heading: str
    share: bool = False  # from 0 to 1, and shown in %
    higher_is_better: bool = True
    caveat: str = ""

    def text(self, value: float) -> str:
        return percent(value) if self.share else f"{value:.4g}"

    def phrase(self, value: float) -> str:
        return f"{self.heading.lower()} {self.text(value)} {self.caveat}".rstrip()


@dataclass(frozen=True)
class Region:
    """A part of the upright picture, as shares of its sides."""

    label: str
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Summary:
    """An answer, or one member's vote, for people.

    `title` is it in a word, `note` says more, and `text` is all of it for a terminal. `bar` is a
    span to draw, on `axis` or else on the range of all the votes, and `figure` stands beside it.
    `claim` is the label that it stakes on, if labels can be met exactly. `regions` are to be
    drawn on the input, and are None for a task that never has any.
    """

    title: str
    text: str
    note: str = ""
    flags: tuple[str, ...] = ()
    bar: tuple[float, float] | None = None
    axis: tuple[float, float] | None = None
    figure: str = ""
    claim: str | None = None
    regions: tuple[Region, ...] | None = None


@dataclass(frozen=True)
class Entity:
    """One of Home Assistant's entities. `template` is Jinja, with the answer as `value_json`."""

    component: str
    name: str
    template: str
    settings: Mapping[str, object] = field(default_factory=dict)
    attributes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    """A command's result: `value` joins its JSON; `facts`, then `lines`, join its text."""

    value: dict[str, Any]
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plot:
    """`y` against `x`, each a key of the `points`, beside the straight line that it should be."""

    title: str
    x: str
    y: str
    points: Sequence[Mapping[str, float]]
    ideal: tuple[tuple[float, float], tuple[float, float]]
    ideal_name: str
    y_range: tuple[float, float] | None = None
