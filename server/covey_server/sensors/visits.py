"""What every sensor of objects does: it names each visitor, counts them, and tells of each once."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import UNSET

from covey_cameras.naming import MOST_LOOKS, Name, Naming
from covey_cameras.outputs.base import Event, Standing, Visitors
from covey_cameras.tracking import Sighting
from covey_core.errors import CoveyError, NotFound
from covey_server.sensors.records import SensorRecord
from covey_server.sensors.sensor import NOTHING, BaseSensor, Host, ServedPool, reading_of
from covey_tasks.voting import Options

_MOST_KEPT = 8  # looks of one object, in the history
_UNTAUGHT = (
    "Its pool has yet to be taught. Label a visitor or two of each class on the review page."
)
_LEARNING = "Its pool is learning from the labels. It then names objects by itself."


@dataclass(eq=False)
class Visit:
    """`number` is 0 until its arrival is told. `first_look` is an id in the pool's history."""

    seen: Sighting
    naming: Naming = field(default_factory=Naming)
    number: int = 0
    runs: int = 0  # of the classifier
    kept: int = 0
    first_look: str | None = None
    told_name: str | None = None  # before a restart
    frigate_id: str | None = None

    @property
    def name(self) -> str | None:
        if not self.naming.looks:
            return self.told_name
        return name.text if (name := self.naming.name) else None


class ObjectSensor(BaseSensor):
    def __init__(self, record: SensorRecord, host: Host, past: Sequence[Event]) -> None:
        super().__init__(record, host, past)
        self.problem: str | None = "It is waiting for its first look."
        self._last_failure: str | None = None  # of its pool
        self._total = max((event.object or 0 for event in past), default=0)
        self._last_name = next((event.name for event in past if event.name), None)
        gone = {event.object for event in past if event.type == "left"}
        self._present = [
            _recalled(event)
            for event in past
            if event.type == "arrived" and event.object not in gone
        ]

    @property
    def state(self) -> str | None:
        if self.problem:
            return None
        return ", ".join(sorted({v.name or v.seen.label for v in self._present})) or NOTHING

    def standing(self) -> Standing:
        since = self.last.time if self.last and self.state else None
        visitors = Visitors(
            len(self._present), self._total, self._last_name, bool(self.record.pool)
        )
        return Standing(self.record.name, self.state, since, (), False, None, False, visitors)

    def view(self) -> dict[str, Any]:
        record = self.record
        served = self._classifier()
        surest = max((visit.seen.confidence for visit in self._present), default=None)
        return super().view() | {
            "confidence": None if self.problem else surest,
            "problem": self.problem or self._why_unnamed(served),
            "classes": served.deployment.serving.task.vocabulary() if served else (),
            "objects": record.objects,
            "detector": record.detector,
            "count": None if self.problem else len(self._present),
            "total": self._total,
            "last_name": self._last_name,
        }

    def follow_pool(self) -> None:
        self._classifier()

    def _classifier(self) -> ServedPool | None:
        if not self.record.pool:
            return None
        try:
            return self._host.pool_for(self.record.pool)
        except NotFound:
            return None

    def _why_unnamed(self, served: ServedPool | None) -> str | None:
        if not self.record.pool:
            return None
        if served is None:
            return f"It names nothing: its pool {self.record.pool} is not served."
        if served.deployment.ranking.pool.is_untaught:
            return _LEARNING if served.is_learning else _UNTAUGHT
        return self._last_failure

    def _wants_a_look(self, visit: Visit) -> bool:
        """An untaught pool runs nothing, and only keeps what it is shown."""
        served = self._classifier()
        if served and served.deployment.ranking.pool.is_untaught:
            return visit.kept < _MOST_KEPT
        return served is not None and visit.runs < MOST_LOOKS

    async def _show(self, visit: Visit, crop: bytes) -> bool:
        """Add a look to the visit's vote, if the pool answers. Review shows its looks as one."""
        served = self._classifier()
        if served is None:
            return False
        try:
            answer = await served.service.ask(crop, Options(keep=visit.kept < _MOST_KEPT))
        except CoveyError as error:
            self._last_failure = f"Its last object was not named. {error}"
            return False
        self.asks += 1
        visit.kept += 1
        kept_as = answer.get("id")
        if kept_as and served.history and served.history.group(kept_as, visit.first_look):
            visit.first_look = visit.first_look or kept_as
        reading = reading_of(served, answer)
        self._last_failure = None
        if answer["voters"]:
            visit.runs += 1
            best = max(reading.found.items(), key=lambda pair: pair[1], default=None)
            visit.naming.add(Name(*best) if best else None)
            if visit.number and visit.name:
                self._last_name = visit.name
        return True

    def _arrive(self, visit: Visit) -> None:
        self._total += 1
        visit.number = self._total
        self._present.append(visit)
        self._announce("arrived", visit)

    def _leave(self, visit: Visit) -> None:
        if not visit.number:
            self._arrive(visit)
        self._present.remove(visit)
        self._announce("left", visit)

    def _announce(self, what: str, visit: Visit) -> None:
        seen = visit.seen
        self._last_name = visit.name or self._last_name
        event = Event(
            sensor=self.record.name,
            time=time.time(),
            type=what,
            state=visit.name or seen.label,
            confidence=name.confidence if (name := visit.naming.name) else seen.confidence,
            pool=self.record.pool or self.record.detector or "",
            id=visit.first_look,
            object=visit.number,
            label=seen.label,
            name=visit.name,
            box=[round(value) for value in seen.box],
            frigate_id=visit.frigate_id or UNSET,
        )
        self._tell(event)


def _recalled(event: Event) -> Visit:
    left, top, right, bottom = event.box or (0, 0, 0, 0)
    return Visit(
        Sighting(event.label or "", event.confidence or 0.0, (left, top, right, bottom)),
        number=event.object or 0,
        kept=_MOST_KEPT,
        first_look=event.id,
        told_name=event.name or None,
        frigate_id=event.frigate_id or None,
    )
