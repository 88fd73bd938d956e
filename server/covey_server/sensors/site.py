"""All of a coordinator's cameras and sensors. A change is stored before it takes effect."""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from covey_cameras.looks import checked_source
from covey_cameras.outputs.base import Event
from covey_cameras.outputs.frigate import PREFIX
from covey_cameras.regions import check_region
from covey_cameras.sources.addresses import shown_source
from covey_core.errors import BadInput, Conflict, CoveyError, NotFound
from covey_core.pool_routes import check_pool_name
from covey_core.text import some
from covey_core.waiting import until_set
from covey_server.sensors.camera import Camera
from covey_server.sensors.events import MOST_EVENTS, EventLog
from covey_server.sensors.frigate import NO_FRIGATE, FrigateLink, FrigateSensor
from covey_server.sensors.objects import TrackingSensor
from covey_server.sensors.outputs import Outputs
from covey_server.sensors.records import CameraRecord, SensorRecord
from covey_server.sensors.sensor import Sensor, ServedPool
from covey_server.settings import Settings
from covey_server.storage.database import Database
from covey_server.storage.schema import CAMERAS, SENSORS

AnySensor = Sensor | TrackingSensor | FrigateSensor

MOST_CAMERAS = 16
MOST_SENSORS = 64
_FIRST_LOOK_SECONDS = 15.0


class Site:
    """`pool_for` gives a pool by its title, with its history on, and `detector_for` as it is."""

    def __init__(
        self,
        database: Database,
        pool_for: Callable[[str], ServedPool],
        detector_for: Callable[[str], ServedPool],
        settings: Settings,
    ) -> None:
        self.pool_for = pool_for
        self.detector_for = detector_for
        self.cameras: dict[str, Camera] = {}
        self.sensors: dict[str, AnySensor] = {}
        self.events = EventLog(database)
        self.outputs = Outputs(database, settings.outputs)
        self._database = database
        self._changing = asyncio.Lock()
        self._frigate: FrigateLink | None = None
        self._listening: asyncio.Task[None] | None = None
        if settings.frigate:
            broker = partial(self.outputs.urls.get, "mqtt")
            self._frigate = FrigateLink(settings.frigate, broker, self._of_frigate)

    async def start(self) -> None:
        cameras = await self._database.run(lambda store: store.all(CAMERAS, CameraRecord))
        for record in await self._database.run(lambda store: store.all(SENSORS, SensorRecord)):
            sensor = self._new_sensor(record, await self._past(record))
            self.sensors[record.name] = sensor
            sensor.follow_pool()
        self.tell(None)
        await self.outputs.start()
        for camera in cameras:
            self.cameras[camera.name] = Camera(camera, self.sensors)
        if self._frigate:
            self._listening = asyncio.create_task(self._frigate.run())

    def stop(self) -> None:
        if self._listening:
            self._listening.cancel()
        for camera in self.cameras.values():
            camera.task.cancel()
        for sensor in self.sensors.values():
            sensor.stop()
        self.outputs.stop()

    def tell(self, event: Event | None) -> None:
        self.outputs.show([sensor.standing() for sensor in self.sensors.values()])
        if event:
            self.events.add(event)
            self.outputs.send(event)

    def camera(self, name: str) -> Camera:
        if name not in self.cameras:
            raise _no_such("camera", name, self.cameras)
        return self.cameras[name]

    def sensor(self, name: str) -> AnySensor:
        if name not in self.sensors:
            raise _no_such("sensor", name, self.sensors)
        return self.sensors[name]

    async def put_camera(
        self, name: str, source: str | None, interval: float | None
    ) -> dict[str, Any]:
        """Returns after its first look. What is not given stays as it was."""
        async with self._changing:
            old = self.cameras.get(check_pool_name(name, "camera"))
            if old and source in (None, shown_source(old.record.source)):
                record = old.record
            elif source is None:
                raise BadInput("A new camera needs a `source`.")
            else:
                source = await asyncio.to_thread(checked_source, source)
                record = replace(old.record, source=source) if old else CameraRecord(name, source)
            if not old and len(self.cameras) >= MOST_CAMERAS:
                raise Conflict(f"A coordinator watches {MOST_CAMERAS} cameras at most. Remove one.")
            record = replace(record, interval=interval or record.interval)
            await self._database.run(lambda store: store.put(CAMERAS, name, record))
            if old:
                old.task.cancel()
            camera = self.cameras[name] = Camera(record, self.sensors)
        await until_set(camera.looked, _FIRST_LOOK_SECONDS)
        return camera.view()

    async def remove_camera(self, name: str) -> dict[str, Any]:
        async with self._changing:
            camera = self.camera(name)
            if camera.sensors:
                raise Conflict(
                    f"The camera {name} has sensors: {some(sorted(camera.sensors))}. Remove them "
                    "first, with `covey sensor remove`."
                )
            await self._database.run(lambda store: store.delete(CAMERAS, name))
            del self.cameras[name]
            camera.task.cancel()
            return camera.view()

    def check_sensor(self, record: SensorRecord) -> None:
        """All that can be checked without its pool."""
        check_pool_name(record.name, "sensor")
        if record.camera.startswith(PREFIX):
            self._check_frigates(record)
        elif record.camera.lower().startswith(PREFIX):
            raise BadInput(f"Write {PREFIX} in small letters, before the name of Frigate's camera.")
        else:
            self.camera(record.camera)
        if record.region:
            check_region(record.region)
        if record.name not in self.sensors and len(self.sensors) >= MOST_SENSORS:
            raise Conflict(f"A coordinator has {MOST_SENSORS} sensors at most. Remove one.")

    async def put_sensor(self, record: SensorRecord) -> AnySensor:
        async with self._changing:
            self.check_sensor(record)
            name = record.name
            await self._database.run(lambda store: store.put(SENSORS, name, record))
            if old := self.sensors.pop(name, None):
                old.stop()
            past = [old.last] if old and old.last else []
            if old and record.objects:
                with suppress(CoveyError):
                    past = await self._past(record)
            sensor = self.sensors[name] = self._new_sensor(record, past)
            sensor.follow_pool()
            self.tell(None)
            if camera := self.cameras.get(record.camera):
                camera.look_soon()
            return sensor

    async def remove_sensor(self, name: str) -> dict[str, Any]:
        async with self._changing:
            view = self.sensor(name).view()
            await self._database.run(lambda store: store.delete(SENSORS, name))
            self.sensors.pop(name).stop()
            self.tell(None)
            with suppress(CoveyError):  # the sensor itself is gone
                await self.events.forget(name)
            return view

    async def _past(self, record: SensorRecord) -> list[Event]:
        events, _ = await self.events.page(
            record.name, None, None, MOST_EVENTS if record.objects else 1
        )
        return events

    def _new_sensor(self, record: SensorRecord, past: list[Event]) -> AnySensor:
        if record.camera.startswith(PREFIX):
            return FrigateSensor(record, self, past, self._frigate.api if self._frigate else None)
        if record.objects:
            return TrackingSensor(record, self, past)
        return Sensor(record, self, past)

    def _of_frigate(self) -> list[FrigateSensor]:
        return [sensor for sensor in self.sensors.values() if isinstance(sensor, FrigateSensor)]

    def _check_frigates(self, record: SensorRecord) -> None:
        if self._frigate is None:
            raise BadInput(f"No Frigate is known. {NO_FRIGATE}")
        if not re.fullmatch(r"[\w-]{1,100}", record.camera.removeprefix(PREFIX)):
            raise BadInput("Write Frigate's camera as frigate:NAME, with its name in Frigate.")
        if not record.objects:
            raise BadInput("A sensor on Frigate's camera needs `objects`, such as bird or car.")
        if record.region:
            raise BadInput("Frigate's camera takes no region. Mask the rest of it in Frigate.")


def _no_such(kind: str, name: str, known: Mapping[str, object]) -> NotFound:
    others = f"There are: {some(list(known))}." if known else f"Add one with `covey {kind} add`."
    return NotFound(f"There is no {kind} {name[:80]!r}. {others}", f"unknown_{kind}")
