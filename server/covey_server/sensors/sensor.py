"""One sensor: it asks its pool about what its camera cut out, and steadies the answers."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from covey_cameras.looks import Cut, Seen, Want
from covey_cameras.outputs.base import Event, Standing
from covey_cameras.regions import WHOLE
from covey_cameras.steadiness import Steadiness
from covey_core.errors import CoveyError, NotFound, Unavailable
from covey_server.deployments.deployment import Deployment
from covey_server.feedback.history import History
from covey_server.predict.service import Service
from covey_server.sensors.records import CameraRecord, SensorRecord
from covey_tasks import Task
from covey_tasks.answers import Answer
from covey_tasks.shown import UNFAMILIAR
from covey_tasks.voting import Options

log = logging.getLogger("covey.cameras")

NOTHING = "none"  # the state while a pool of several labels, or of boxes, finds nothing
_AND = ", "
ASK_AGAIN_SECONDS = 60.0  # about a still region, so that a wrong answer does not stand for ever
_UNFAMILIAR = "What it is shown is unlike its labelled examples. Label some on the review page."
_UNSURE = "Its pool is not sure enough of what it is shown. Label some on the review page."
_LEARNING = "Its pool is learning from the labels. The sensor then goes live by itself."
_UNTAUGHT = "Its pool has yet to be taught. Label two frames of each class on the review page."


class ServedPool(Protocol):
    deployment: Deployment
    service: Service
    history: History | None

    @property
    def is_learning(self) -> bool: ...


class Host(Protocol):
    def pool_for(self, title: str, /) -> ServedPool:
        """Raises NotFound if no such pool is served."""

    def detector_for(self, title: str, /) -> ServedPool:
        """The same, for a pool that is not to keep what it is shown."""

    def tell(self, event: Event | None) -> None:
        """A sensor stands otherwise than before, perhaps through an event."""


class Reading(NamedTuple):
    """What an answer says; or why it is of no use."""

    found: Mapping[str, float]
    id: str | None = None
    doubt: str | None = None


class BaseSensor(ABC):
    """`past` are its stored events, the newest first, so that a restart repeats none."""

    def __init__(self, record: SensorRecord, host: Host, past: Sequence[Event]) -> None:
        self.record = record
        self.last = past[0] if past else None
        self.looks = self.asks = self.events = 0
        self._host = host
        self._told: Standing | None = None

    @abstractmethod
    def standing(self) -> Standing: ...

    @abstractmethod
    def stop(self) -> None: ...

    def view(self) -> dict[str, Any]:
        record, standing = self.record, self.standing()
        return {
            "name": record.name,
            "state": standing.state,
            "since": standing.since,
            "camera": record.camera,
            "region": record.region,
            "pool": record.pool or None,
            "hold": record.hold,
            "on": standing.on,
            "classes": standing.classes,
        }

    def _tell(self, event: Event | None = None) -> None:
        if event:
            self.last = event
            self.events += 1
        standing = self.standing()
        if event or standing != self._told:
            self._told = standing
            self._host.tell(event)


class Sensor(BaseSensor):
    def __init__(self, record: SensorRecord, host: Host, past: Sequence[Event]) -> None:
        super().__init__(record, host, past)
        self._steadiness = Steadiness(record.hold, self.last.state if self.last else None)
        self._found: Mapping[str, float] = {}  # in the last answer that confirmed the state
        self._task: Task | None = None  # of its pool, as last seen
        self._reading: Reading | None = None
        self._sketch = b""  # of what the reading is about
        self._asked_at = 0.0
        self._asked_of: object = None
        self._asking: asyncio.Task[None] | None = None

    @property
    def state(self) -> str | None:
        return self._steadiness.state

    def standing(self) -> Standing:
        classes = tuple(self._task.vocabulary()) if self._task else ()
        one_at_a_time = bool(self._task and self._task.answers.one_finding)
        on = self.record.on if self.record.on in classes else None
        if on is None and one_at_a_time and len(classes) == 2:
            on = classes[0]
        since = self.last.time if self.last and self.state else None
        is_on = on in self._found
        return Standing(self.record.name, self.state, since, classes, one_at_a_time, on, is_on)

    def view(self) -> dict[str, Any]:
        confidence = _confidence(self._found) if self.state else None
        return super().view() | {"confidence": confidence, "problem": self._steadiness.problem}

    def follow_pool(self) -> ServedPool | None:
        try:
            served = self._host.pool_for(self.record.pool)
        except NotFound:
            self.lose(f"Its pool {self.record.pool} is not served.")
            return None
        self._task = served.deployment.serving.task
        return served

    def want(self, camera: CameraRecord) -> Want | None:
        """What to cut out of the next look; nothing while the last is still being answered."""
        served = self.follow_pool()
        if served is None or (self._asking and not self._asking.done()):
            return None
        deployment = served.deployment
        is_fresh = (
            deployment.can_answer()
            and not deployment.ranking.pool.is_untaught  # it chooses what to keep by itself
            and deployment.generation is self._asked_of
            and time.monotonic() < self._asked_at + ASK_AGAIN_SECONDS
        )
        window = served.service.kind.window_seconds(deployment.serving.pool.input)
        seconds = window and max(window, camera.interval)
        return Want(self.record.region or WHOLE, seconds, self._sketch if is_fresh else b"")

    def take(self, seen: Seen) -> None:
        """With no cut, the region is as it was, and so is its answer."""
        cut = seen.cuts.get(self.record.name)
        self.looks += 1
        if cut and cut.problem:
            self.lose(cut.problem)
        elif cut:
            self._asking = asyncio.create_task(self._ask(cut, time.monotonic()))
        elif self._reading:
            self._follow(self._reading, time.monotonic())

    def lose(self, why: str) -> None:
        if self._asking and self._asking is not asyncio.current_task():
            self._asking.cancel()
        self._sketch = b""
        self._reading = None
        self._steadiness.lose(why)
        self._tell()

    def stop(self) -> None:
        if self._asking:
            self._asking.cancel()

    async def _ask(self, cut: Cut, seen_at: float) -> None:
        served = self.follow_pool()
        if served is None:
            return
        self.asks += 1
        self._sketch = b""
        try:
            answer = await served.service.ask(cut.data, Options())
            self._reading = reading_of(served, answer)
        except Unavailable as error:
            self.lose(str(error))
        except CoveyError as error:  # as when the fleet is busy
            may_find_nothing = not served.deployment.serving.task.answers.one_finding
            is_nothing = error.code == "silent" and may_find_nothing
            self._follow(Reading({}, doubt=None if is_nothing else str(error)), seen_at)
        except Exception:
            log.exception("The sensor %s failed.", self.record.name)
            self.lose("covey has a fault; its log has more.")
        else:
            self._sketch = cut.sketch
            self._asked_at = seen_at
            self._asked_of = served.deployment.generation
            self._follow(self._reading, seen_at)

    def _follow(self, reading: Reading, now: float) -> None:
        event = None
        if reading.doubt:
            self._steadiness.doubt(now, reading.doubt)
        else:
            state = _AND.join(sorted(reading.found)) or NOTHING
            if self._steadiness.see(now, state):
                record, sure = self.record, _confidence(reading.found)
                event = Event(
                    record.name, time.time(), "state", state, sure, record.pool, reading.id
                )
            if state == self.state:
                self._found = reading.found
        self._tell(event)


def reading_of(served: ServedPool, answer: Answer) -> Reading:
    if not answer["voters"]:
        return Reading({}, doubt=_LEARNING if served.is_learning else _UNTAUGHT)
    found = served.deployment.serving.task.answers.findings(answer)
    if UNFAMILIAR in found:
        return Reading({}, doubt=_UNFAMILIAR)
    if answer.get("sure") is False:
        return Reading({}, doubt=_UNSURE)
    return Reading(found, answer.get("id"))


def _confidence(found: Mapping[str, float]) -> float | None:
    return min(found.values(), default=None)
