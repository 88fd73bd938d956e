"""One deployment's counts of requests and answers. Plain numbers, since they change per request."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field

from covey_server.metrics import Histogram
from covey_tasks.answers import Answer

_MOST_LABELS = 200
_PERIOD_SECONDS = 60
_PERIODS = 24 * 60
OTHERS = "(others)"


@dataclass
class Counts:
    """Counts of some answers. `confidence` is a sum, over the `confident` ones that had one."""

    start: float = 0.0
    answers: int = 0
    unfamiliar: int = 0
    confident: int = 0
    confidence: float = 0.0
    labels: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Counts") -> None:
        self.answers += other.answers
        self.unfamiliar += other.unfamiliar
        self.confident += other.confident
        self.confidence += other.confidence
        self.labels.update(other.labels)


class Tally:
    def __init__(self) -> None:
        self.waiting = self.waiting_bytes = self.degraded = 0
        self.statuses: Counter[int] = Counter()
        self.times = Histogram()
        self._earlier = Counts()
        self.periods = deque([Counts()], maxlen=_PERIODS)  # oldest first
        self._labels: set[str] = set()

    def note_request(self, status: int, seconds: float) -> None:
        self.statuses[status] += 1
        if status == 200:
            self.times.observe(seconds)

    def note_answer(self, answer: Answer) -> None:
        """By the fields that it has, whatever the task."""
        counts, now = self.periods[-1], time.time()
        if not counts.start <= now < counts.start + _PERIOD_SECONDS:
            self._earlier.add(counts)
            self.periods.append(counts := Counts(now - now % _PERIOD_SECONDS))
        counts.answers += 1
        self.degraded += answer["degraded"]
        counts.unfamiliar += answer.get("unfamiliar") is True
        if (confidence := answer.get("confidence")) is not None:
            counts.confident += 1
            counts.confidence += confidence
        if (label := answer.get("label")) is not None:
            if len(self._labels) < _MOST_LABELS:
                self._labels.add(label)
            counts.labels[label if label in self._labels else OTHERS] += 1

    def total(self) -> Counts:
        total = Counts()
        total.add(self._earlier)
        total.add(self.periods[-1])
        return total

    def latest(self, answers: int, since: float) -> Counts:
        """The last minutes that together hold so many answers, and none from before `since`."""
        total = Counts()
        for counts in reversed(self.periods):
            if total.answers >= answers or counts.start < since:
                break
            total.add(counts)
        return total
