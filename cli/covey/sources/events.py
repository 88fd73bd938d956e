"""Turning the answers for successive windows into events: one for each run of a finding."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from covey_tasks import Task

Answer = dict[str, Any]


@dataclass
class Event:
    """`answer` is that of the window which was surest of it."""

    name: str
    start: float
    end: float
    confidence: float
    answer: Answer

    def result(self, start: object, end: object) -> dict[str, Any]:
        answer = {k: v for k, v in self.answer.items() if k not in ("windows", "start", "end")}
        event = {"event": self.name, "start": start, "end": end}
        return event | answer | {"confidence": self.confidence}


class Events:
    """Windows overlap by half. So one that lacks a finding, between two that have it, ends none."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._open: dict[str, Event] = {}

    def ended_by(self, time: float) -> list[Event]:
        """The events that no window which starts at this time, or later, can prolong."""
        over = [name for name, event in self._open.items() if event.end < time - 0.05]
        return [self._open.pop(name) for name in over]

    def add(self, start: float, end: float, answer: Answer) -> list[Event]:
        """The events that begin with this window. Call `ended_by` first."""
        begun = []
        for name, confidence in self._task.findings(answer).items():
            if name not in self._open:
                self._open[name] = Event(name, start, end, confidence, answer)
                begun.append(self._open[name])
            event = self._open[name]
            event.end = end
            if confidence > event.confidence:
                event.confidence, event.answer = confidence, answer
        return begun


def events_in(task: Task, whole: Answer) -> Iterator[dict[str, Any]]:
    """Those of one clip by their start, in seconds from the clip's."""
    events, found = Events(task), []
    for window in whole["windows"]:
        events.ended_by(window["start"])
        found += events.add(window["start"], window["end"], whole | window)
    return (event.result(event.start, event.end) for event in found)
