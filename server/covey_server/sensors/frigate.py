"""Sensors whose objects Frigate finds and follows. covey names them, and decodes no video."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from covey_cameras.naming import Naming
from covey_cameras.outputs import frigate
from covey_cameras.outputs.base import Event
from covey_cameras.outputs.broker import Broker, broker_url
from covey_cameras.outputs.frigate import FrigateApi, FrigateEvent, FrigateObject
from covey_cameras.tracking import MOST_OBJECTS, Sighting
from covey_core.class_names import loose
from covey_core.errors import CoveyError, NotFound
from covey_core.names import printable
from covey_core.text import some
from covey_core.waiting import until_set
from covey_server.sensors.records import SensorRecord
from covey_server.sensors.sensor import Host
from covey_server.sensors.visits import ObjectSensor, Visit

log = logging.getLogger("covey.cameras")

NO_FRIGATE = "Start `covey serve` with --frigate URL, and with --mqtt for Frigate's broker."
_CHECK_SECONDS = 0.25
_SILENT_SECONDS = 300.0  # Frigate tells of each object at least once a minute
_MOST_PASSED_OVER = 20
_RETRY_SECONDS = (1.0, 2.0, 4.0, 8.0, 15.0)


@dataclass
class _Followed:
    visit: Visit
    thing: FrigateObject
    heard_at: float = field(default_factory=time.monotonic)
    has_ended: bool = False
    news: asyncio.Event = field(default_factory=asyncio.Event)
    digest: bytes = b""  # of the last snapshot
    written: str = ""  # as its sub label


class FrigateSensor(ObjectSensor):
    def __init__(
        self, record: SensorRecord, host: Host, past: Sequence[Event], api: FrigateApi | None
    ) -> None:
        super().__init__(record, host, past)
        self.problem = "It is waiting for Frigate's broker." if api else NO_FRIGATE
        self._api = api
        self._camera = record.camera.removeprefix(frigate.PREFIX)
        self._labels = set(map(loose, record.objects))
        self._frigates_problem: str | None = None
        self._passed_over: set[str] = set()  # a slip in the settings shows in no other way
        self._followed: dict[str, _Followed] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        for visit in list(self._present):
            visit.naming = Naming(fewest=1)
            seen = visit.seen
            thing = FrigateObject(visit.frigate_id or "", self._camera, seen.label, seen.box)
            self._start(_Followed(visit, thing, has_ended=not thing.id))

    def hear(self, event: FrigateEvent) -> None:
        thing = event.after
        if loose(thing.camera) != loose(self._camera) or loose(thing.label) not in self._labels:
            if len(self._passed_over) < _MOST_PASSED_OVER:
                self._passed_over.add(printable(f"{thing.label} on {thing.camera}", 80))
            return
        self.looks += 1
        seen = Sighting(thing.label, thing.score or 0.0, thing.box)
        followed = self._followed.get(thing.id)
        if followed is None:
            if thing.false_positive or event.type == "end" or len(self._followed) >= MOST_OBJECTS:
                return
            # A snapshot is already the best of many frames, so one is enough for a name.
            followed = _Followed(Visit(seen, Naming(fewest=1), frigate_id=thing.id), thing)
            self._start(followed)
        followed.visit.seen = seen
        followed.heard_at = time.monotonic()
        followed.has_ended |= event.type == "end"
        followed.news.set()

    def check(self, problem: str | None, is_frigate_gone: bool) -> None:
        """A Frigate that stops forgets its objects, and tells of them anew."""
        for followed in self._followed.values():
            if problem:  # it may be speaking unheard
                followed.heard_at = time.monotonic()
            if is_frigate_gone or time.monotonic() > followed.heard_at + _SILENT_SECONDS:
                followed.has_ended = True
                followed.news.set()
        self.problem = problem
        self._tell()

    def view(self) -> dict[str, object]:
        view = super().view()
        unreachable = self._api.problem if self._api and self.record.pool else None
        problem = self.problem or unreachable or self._frigates_problem or view["problem"]
        if self._passed_over and not (problem or self.last):
            problem = f"So far Frigate has told only of {some(sorted(self._passed_over))}."
        return view | {"problem": problem}

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _start(self, followed: _Followed) -> None:
        self._followed[followed.thing.id or str(followed.visit.number)] = followed
        task = asyncio.create_task(self._follow(followed))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _follow(self, followed: _Followed) -> None:
        """Each piece of news gets a look. One that fails is tried again, even after the end."""
        visit, retries = followed.visit, iter(_RETRY_SECONDS)
        pause: float | None = None
        try:
            while pause or not followed.has_ended or visit in self._present or not visit.number:
                await until_set(followed.news, pause)
                followed.news.clear()
                has_ended = followed.has_ended
                worked = await self._name(followed)
                if not visit.number:
                    self._arrive(visit)
                if has_ended and visit in self._present:
                    self._leave(visit)
                self._tell()
                pause = None if worked else next(retries, None)
        except Exception:
            log.exception("The sensor %s failed.", self.record.name)
        finally:
            self._followed = {k: v for k, v in self._followed.items() if v is not followed}

    async def _name(self, followed: _Followed) -> bool:
        """Whether Frigate gave a snapshot, and now has the name."""
        visit = followed.visit
        if self._api is None or not followed.thing.id:
            return True
        try:
            if self._wants_a_look(visit):
                snapshot = await self._api.snapshot(followed.thing.id)
                digest = hashlib.sha256(snapshot).digest()
                if digest != followed.digest:
                    if not await self._show(visit, snapshot):
                        return False
                    followed.digest = digest
            name = visit.naming.name
            if (name.text if name else "") != followed.written:
                text, score = name or ("", None)
                await self._api.set_sub_label(followed.thing, text, score)
                followed.written = text
        except CoveyError as error:
            if str(error) != self._frigates_problem and not isinstance(error, NotFound):
                log.warning("The sensor %s: %s", self.record.name, error)
            self._frigates_problem = str(error)
            return False
        self._frigates_problem = None
        return True


class FrigateLink:
    """Passes Frigate's messages on to its sensors. `broker` gives the URL that is set now."""

    def __init__(
        self,
        url: str,
        broker: Callable[[], str | None],
        sensors: Callable[[], Iterable[FrigateSensor]],
    ) -> None:
        parsed = frigate.frigate_url(url)
        self.api = FrigateApi(parsed)
        self._events = f"{frigate.topic_prefix(parsed)}/events"
        self._available = f"{frigate.topic_prefix(parsed)}/available"
        self._broker_url = broker
        self._sensors = sensors
        self._broker: Broker | None = None
        self._is_gone = False

    async def run(self) -> None:
        url = None
        trying = asyncio.create_task(self.api.try_out())
        try:
            while True:
                if url != self._broker_url():
                    url = self._broker_url()
                    await self._connect(url)
                self._check()
                await asyncio.sleep(_CHECK_SECONDS)
        finally:
            trying.cancel()
            if self._broker:
                self._broker.close()
            await self.api.close()

    async def _connect(self, url: str | None) -> None:
        loop = asyncio.get_running_loop()

        def heard(topic: str, payload: bytes) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._hear, topic, payload)

        if self._broker:
            await asyncio.to_thread(self._broker.close)
        self._broker = None
        if url:
            self._broker = await asyncio.to_thread(Broker, broker_url(url), None, "", 0)
            self._broker.listen((self._events, self._available), heard)

    def _hear(self, topic: str, payload: bytes) -> None:
        if topic == self._available:
            self._is_gone = payload in (b"offline", b"stopped")
        elif event := frigate.event_in(payload):
            self._is_gone = False
            for sensor in self._sensors():
                sensor.hear(event)
        self._check()

    def _check(self) -> None:
        problem = None
        if self._broker is None:
            problem = "Give covey the broker that Frigate uses: `covey output set mqtt URL`."
        elif not self._broker.is_listening:
            problem = "Frigate's broker is away. `covey output list` says why."
        elif self._is_gone:
            problem = "Frigate is offline."
        for sensor in self._sensors():
            sensor.check(problem, self._is_gone)
