"""Naming one object by a vote of its looks. Pure: answers and times in, a name out."""

from collections import defaultdict
from typing import NamedTuple

MOST_LOOKS = 16
FIRST_LOOKS = 3

_AGREEING = 0.6
_FIRST_GAP = 0.4  # seconds
_GAP_GROWTH = 1.3  # so that the looks of a long visit span most of a minute


class Name(NamedTuple):
    text: str
    confidence: float


class Naming:
    """A name needs `fewest` looks, and three fifths of them all. A stranger gets none."""

    def __init__(self, fewest: int = FIRST_LOOKS) -> None:
        self.looks = 0
        self._fewest = fewest
        self._votes: dict[str, list[float]] = defaultdict(list)

    def add(self, vote: Name | None) -> None:
        """None is a look that is unfamiliar, or not sure."""
        self.looks += 1
        if vote:
            self._votes[vote.text].append(vote.confidence)

    @property
    def name(self) -> Name | None:
        for text, confidences in self._votes.items():
            if len(confidences) >= max(self._fewest, _AGREEING * self.looks - 1e-9):
                return Name(text, sum(confidences) / len(confidences))
        return None


def gap_after(looks: int) -> float:
    """The least seconds until an object's next look, once it has had so many."""
    return _FIRST_GAP * _GAP_GROWTH ** max(0, looks - FIRST_LOOKS + 1)
