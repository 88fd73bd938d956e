"""Where sensors' states and events are sent: what the flags name, or else what the admin set."""

import asyncio
import hashlib
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from covey_cameras.outputs.base import Event, Output, Standing
from covey_cameras.outputs.broker import broker_url
from covey_cameras.outputs.home_assistant import HomeAssistant
from covey_cameras.outputs.webhook import Webhook, webhook_url
from covey_core.errors import Conflict, NotFound
from covey_server.sensors.records import OutputUrls
from covey_server.storage.database import Database
from covey_server.storage.schema import SETTINGS
from covey_server.storage.store import Store

CHECKS: dict[str, Callable[[str], object]] = {"mqtt": broker_url, "webhook": webhook_url}
_OPENERS: dict[str, Callable[[str, str], Output]] = {
    "mqtt": HomeAssistant,
    "webhook": lambda url, fleet: Webhook(url),
}
_RECORD = "outputs"
_CONNECT_SECONDS = 6.0


class Outputs:
    def __init__(self, database: Database, flags: Mapping[str, str]) -> None:
        self._database = database
        self._flags = flags
        self._fleet = ""
        self._sensors: Sequence[Standing] = ()
        self._changing = asyncio.Lock()
        self.open: dict[str, Output] = {}
        self.urls: dict[str, str] = {}

    async def start(self) -> None:
        """Call `show` first: a broker is cleared of the sensors that are not shown."""
        self._fleet = hashlib.sha256(await self._database.run(Store.ca)).hexdigest()[:8]
        stored = await self._database.run(_stored)
        for kind, url in (stored | dict(self._flags)).items():
            await self._open(kind, url)

    def show(self, sensors: Sequence[Standing]) -> None:
        self._sensors = sensors
        for output in self.open.values():
            output.show(sensors)

    def send(self, event: Event) -> None:
        for output in self.open.values():
            output.send(event)

    def view(self, kind: str) -> dict[str, Any]:
        output = self.open[kind]
        fixed = kind in self._flags
        return {"kind": kind, "url": output.shown, "problem": output.problem, "fixed": fixed}

    async def put(self, kind: str, url: str) -> dict[str, Any]:
        """Returns once it has connected, or failed to."""
        self._require_free(kind)
        CHECKS[kind](url)
        async with self._changing:
            await self._store(lambda stored: stored | {kind: url})
            await self._close(kind)
            await self._open(kind, url)
            deadline = time.monotonic() + _CONNECT_SECONDS
            while not self.open[kind].is_settled and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            return self.view(kind)

    async def remove(self, kind: str) -> dict[str, Any]:
        self._require_free(kind)
        async with self._changing:
            if kind not in self.open:
                raise NotFound(f"No {kind} output is set.")
            view = self.view(kind)
            await self._store(lambda stored: {k: url for k, url in stored.items() if k != kind})
            self.open[kind].show([])
            await self._close(kind)
            return view

    def stop(self) -> None:
        """The process waits for these threads, so what is in hand has a moment to leave."""
        for output in self.open.values():
            threading.Thread(target=output.close).start()
        self.open = {}

    def _require_free(self, kind: str) -> None:
        if kind not in CHECKS:
            raise NotFound(f"The outputs are {' and '.join(CHECKS)}.")
        if kind in self._flags:
            raise Conflict(f"`covey serve` was given --{kind}. Change it there, or leave it out.")

    async def _store(self, change: Callable[[dict[str, str]], dict[str, str]]) -> None:
        await self._database.run(lambda s: s.put(SETTINGS, _RECORD, OutputUrls(change(_stored(s)))))

    async def _open(self, kind: str, url: str) -> None:
        self.open[kind] = await asyncio.to_thread(_OPENERS[kind], url, self._fleet)
        self.open[kind].show(self._sensors)
        self.urls[kind] = url

    async def _close(self, kind: str) -> None:
        self.urls.pop(kind, None)
        if output := self.open.pop(kind, None):
            await asyncio.to_thread(output.close)


def _stored(store: Store) -> dict[str, str]:
    urls = store.get(SETTINGS, _RECORD, OutputUrls)
    return urls.by_kind if urls else {}
