"""One camera, as the coordinator has it: a process that decodes it, asked at the camera's pace."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from covey_cameras.looks import LENGTH, Look, Seen, framed
from covey_cameras.sources.addresses import shown_source
from covey_core.errors import Unavailable
from covey_core.waiting import until_set, within
from covey_server.sensors.objects import TrackingSensor
from covey_server.sensors.records import CameraRecord
from covey_server.sensors.sensor import BaseSensor, Sensor

log = logging.getLogger("covey.cameras")

_WORKER = (sys.executable, "-m", "covey_cameras.worker")
_LOOK_SECONDS = 60.0  # a source gives up well before this
_CRASH_PAUSE_SECONDS = 2.0
_RETRY_SECONDS = 5.0


class Camera:
    """`all_sensors` are the site's as they change, among which it finds its own."""

    def __init__(self, record: CameraRecord, all_sensors: Mapping[str, BaseSensor]) -> None:
        self.record = record
        self._all_sensors = all_sensors
        self.problem: str | None = "It is being opened."
        self.size: tuple[int, int] | None = None
        self.frames = 0
        self.looked = asyncio.Event()  # set after the first look, whatever it saw
        self._process: asyncio.subprocess.Process | None = None
        self._talking = asyncio.Lock()
        self._due = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    @property
    def sensors(self) -> dict[str, Sensor | TrackingSensor]:
        return {
            name: sensor
            for name, sensor in self._all_sensors.items()
            if sensor.record.camera == self.record.name
            and isinstance(sensor, Sensor | TrackingSensor)
        }

    def view(self) -> dict[str, Any]:
        width, height = self.size or (None, None)
        return {
            "name": self.record.name,
            "source": shown_source(self.record.source),
            "interval": self.record.interval,
            "online": self.problem is None,
            "problem": self.problem,
            "width": width,
            "height": height,
            "sensors": sorted(self.sensors),
        }

    def look_soon(self) -> None:
        self._due.set()

    async def snapshot(self) -> bytes:
        problem = self.problem
        if problem is None:
            # Shielded, or a caller who hangs up would leave the reply for the next look to read.
            seen = await asyncio.shield(self._ask(Look({}, snapshot=True)))
            if seen.snapshot:
                return seen.snapshot
            problem = seen.problem
        raise Unavailable(f"{self.record.name} has no frame. {problem}", "camera_unavailable")

    async def _run(self) -> None:
        try:
            while True:
                started = time.monotonic()
                self._due.clear()
                seen = await self._look()
                if seen.pause:
                    self._end_process()
                    await asyncio.sleep(seen.pause)
                    continue
                interval = self.record.interval
                wait = min(interval, _RETRY_SECONDS) if seen.problem else interval
                await until_set(self._due, started + wait - time.monotonic())
        finally:
            self.problem = "It was closed."
            self._end_process()

    async def _look(self) -> Seen:
        wanting = [(s, want) for s in self.sensors.values() if (want := s.want(self.record))]
        seen = await self._ask(Look({sensor.record.name: want for sensor, want in wanting}))
        name = self.record.name
        if seen.problem and seen.problem != self.problem:
            log.warning("The camera %s is offline. %s", name, seen.problem)
        elif self.problem and not seen.problem:
            log.info("The camera %s is online.", name)
        self.problem = seen.problem
        self.looked.set()
        if seen.problem:
            for sensor in self.sensors.values():
                sensor.lose(f"The camera {name} is offline. `covey camera list` says why.")
            return seen
        self.frames += 1
        self.size = seen.size
        for sensor, _ in wanting:
            if self._all_sensors.get(sensor.record.name) is sensor:
                sensor.take(seen)
        return seen

    async def _ask(self, look: Look) -> Seen:
        async with self._talking:
            if look.snapshot and self._process is None:
                return Seen(problem=self.problem)
            try:
                return await within(_LOOK_SECONDS, self._exchange(look))
            except (asyncio.TimeoutError, OSError, EOFError, msgspec.DecodeError) as error:
                what = "hung" if isinstance(error, asyncio.TimeoutError) else "stopped"
                self._end_process()
                problem = f"Its decoder {what}, and is started again."
                return Seen(problem=problem, pause=_CRASH_PAUSE_SECONDS)

    async def _exchange(self, look: Look) -> Seen:
        message = framed(look)
        if self._process is None:
            # Its source goes through the pipe, and FFmpeg's log nowhere: both may hold a password.
            self._process = await asyncio.create_subprocess_exec(
                *_WORKER,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env={k: v for k, v in os.environ.items() if not k.startswith("COVEY_")},
                start_new_session=True,
            )
            message = framed(self.record.source) + message
        asking, replying = self._process.stdin, self._process.stdout
        assert asking and replying
        if asking.is_closing():
            raise EOFError
        asking.write(message)
        (length,) = LENGTH.unpack(await replying.readexactly(LENGTH.size))
        return msgspec.msgpack.decode(await replying.readexactly(length), type=Seen)

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            with suppress(ProcessLookupError):
                process.kill()
