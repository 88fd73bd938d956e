"""The clips' true states. The times are model-labelled, and good to about a second."""

from dataclasses import dataclass

from harness.fleet import SHARED

CLIPS = SHARED / "clips"
SECONDS = {"table": 139.0, "bottles": 39.5}
ALLOWED_SECONDS = 3.0


@dataclass(frozen=True)
class Question:
    """It is in its first class at the start, and changes to the other at each of `changes`."""

    name: str
    region: tuple[float, float, float, float]
    classes: tuple[str, str]
    changes: tuple[float, ...]

    def state_at(self, seconds):
        return self.classes[sum(change <= seconds for change in self.changes) % 2]

    def score(self, events):
        """From (seconds, state) pairs: each true change's delay, and the other events."""
        others, delays = list(events), []
        for change in self.changes:
            fitting = (e for e in others if e[1] == self.state_at(change))
            if found := next((e for e in fitting if abs(e[0] - change) <= ALLOWED_SECONDS), None):
                others.remove(found)
                delays.append(found[0] - change)
        return delays, others


_TAKEN = (7, 18.5, 23.5, 43.5, 51, 68.5, 76, 85.5, 93.5, 118.5, 124.5, 134.5)
VISITORS = ("grey", "black", "black", "black", "grey", "grey")  # of the table, by their tops
_BOTTLE = ("there", "missing")
TABLE = Question("table", (0.35, 0, 0.75, 1), ("free", "taken"), _TAKEN)
BOTTLES = (
    Question("left", (0.05, 0.25, 0.27, 0.95), _BOTTLE, (7, 11.8, 17.8, 27.8)),
    Question("middle", (0.39, 0.25, 0.61, 0.95), _BOTTLE, (17.8, 22.5)),
    Question("right", (0.73, 0.25, 0.95, 0.95), _BOTTLE, (31.8, 35.8)),
)
