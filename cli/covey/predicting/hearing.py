"""Asking about a source's sound window by window, and telling the events in the answers."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime

from covey.predicting.asking import Result
from covey.predicting.interrupts import Interrupts
from covey_cameras.sound_events import Event, Events
from covey_cameras.sources.microphone import Listener
from covey_core.errors import CoveyError
from covey_core.inputs.sound.decoding import to_wav
from covey_tasks import Task


class Hearing:
    """It outlasts an outage of the fleet, after which a file is taken up where it was left."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._heard = -math.inf  # the start of the last window that was answered

    def events(self, task: Task, ask: Callable[[bytes], Result]) -> Iterator[Result]:
        """Each event as it starts, with `end` None, and once more as it ends; a file's only as
        they end. An empty result says that all is well. Whatever stops this ends every event."""
        events = Events(task)
        interrupts = Interrupts()
        is_file = self._listener.is_file
        rate = self._listener.spec.rate
        with interrupts.held(), closing(self._listener.windows()) as windows:
            try:
                while True:
                    with interrupts.allowed():
                        start, samples = next(windows)
                    if is_file and start <= self._heard:
                        continue
                    yield from self._ended(events.ended_by(start))
                    with interrupts.allowed():
                        answer = ask(to_wav(samples, rate))
                    self._heard = start
                    if "error" not in answer:  # as for silence
                        begun = events.add(start, start + len(samples) / rate, answer)
                        if not is_file:
                            yield from map(self._begun, begun)
                    yield {}
            except (CoveyError, EOFError, KeyboardInterrupt):
                yield from self._ended(events.ended_by(math.inf))
                raise

    def _begun(self, event: Event) -> Result:
        return {"url": self._listener.name} | event.result(clock(event.start), None)

    def _ended(self, events: list[Event]) -> Iterator[Result]:
        name = self._listener.name
        for event in events:
            if self._listener.is_file:
                yield {"file": name} | event.result(round(event.start, 3), round(event.end, 3))
                continue
            if not event.is_told:
                yield self._begun(event)
            yield {"url": name} | event.result(clock(event.start), clock(event.end))


def clock(seconds: float) -> str:
    """A Unix time as local time, with its zone."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")
