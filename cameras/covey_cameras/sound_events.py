"""Turning the answers for successive windows into events: one for each run of a finding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from covey_tasks import Task
from covey_tasks.shown import UNFAMILIAR

Answer = dict[str, Any]

_SLACK = 0.05  # seconds, since a clip's windows overlap by only about half


@dataclass
class Event:
    """`answer` is that of the window which was surest of it."""

    name: str
    start: float
    end: float
    confidence: float
    answer: Answer
    is_told: bool = False
    is_edge: bool = False

    def result(self, start: object, end: object) -> dict[str, Any]:
        answer = {k: v for k, v in self.answer.items() if k not in ("windows", "start", "end")}
        event = {"event": self.name, "start": start, "end": end}
        return event | answer | {"confidence": self.confidence}


class Events:
    """Windows overlap by half. So one that lacks a finding, between two that have it, ends none.

    A window that holds only the edge of a known sound is often unfamiliar. So an unfamiliar event
    needs two windows, or one that no known sound overlaps.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._open: dict[str, Event] = {}

    def ended_by(self, time: float) -> list[Event]:
        """The events that no window which starts at this time, or later, can prolong."""
        over = [name for name, event in self._open.items() if event.end < time - _SLACK]
        return [event for event in map(self._open.pop, over) if event.is_told or not event.is_edge]

    def add(self, start: float, end: float, answer: Answer) -> list[Event]:
        """The events that are certain as of this window. Call `ended_by` first."""
        found, begun = self._task.answers.findings(answer), []
        doubted = self._open.get(UNFAMILIAR)
        if found and UNFAMILIAR not in found and doubted and not doubted.is_told:
            del self._open[UNFAMILIAR]
        for name, confidence in found.items():
            is_certain = name != UNFAMILIAR or name in self._open
            is_edge = any(other.end > start + _SLACK for other in self._open.values())
            new = Event(name, start, end, confidence, answer, is_edge=is_edge)
            event = self._open.setdefault(name, new)
            event.end = end
            if confidence > event.confidence:
                event.confidence, event.answer = confidence, answer
            if is_certain and not event.is_told:
                event.is_told = True
                begun.append(event)
        return begun


def events_in(task: Task, whole: Answer) -> Iterator[dict[str, Any]]:
    """Those of one clip by their start, in seconds from the clip's."""
    events, found = Events(task), []
    for window in whole["windows"]:
        found += events.ended_by(window["start"])
        events.add(window["start"], window["end"], whole | window)
    found += events.ended_by(math.inf)
    return (each.result(each.start, each.end) for each in sorted(found, key=lambda e: e.start))
