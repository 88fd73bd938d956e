"""The sensors' events, stored behind them and within a limit. An id is a time in microseconds."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable
from itertools import islice

import msgspec
from sqlalchemy import delete, func, insert, select

from covey_cameras.outputs.base import Event
from covey_core.errors import CoveyError
from covey_server.storage.database import Database
from covey_server.storage.schema import EVENTS
from covey_server.storage.store import Store

log = logging.getLogger("covey.cameras")

MOST_EVENTS = 5000  # of each sensor
_MOST_WAITING = 1000


class EventLog:
    def __init__(self, database: Database, most: int = MOST_EVENTS) -> None:
        self._database = database
        self._most = most
        self._waiting: deque[Event] = deque()
        self._writing = asyncio.Lock()
        self._failing = False

    def add(self, event: Event) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(event)

    async def flush(self) -> None:
        """It never raises: what cannot be stored waits."""
        async with self._writing:
            if not self._waiting:
                return
            events = list(self._waiting)
            try:
                await self._database.run_on_history(
                    lambda store: self._write(store, events), adding=True
                )
            except CoveyError as error:
                if not self._failing:
                    log.error("Sensors go on, but their events cannot be stored. %s", error)
                self._failing = True
            else:
                self._failing = False
                self._waiting = deque(islice(self._waiting, len(events), None))

    async def page(
        self, sensor: str | None, since: float | None, before: int | None, limit: int
    ) -> tuple[list[Event], int | None]:
        """The newest first, and what to give as `before` for the rest, if there are more."""
        query = select(EVENTS).order_by(EVENTS.c.id.desc()).limit(limit + 1)
        if sensor is not None:
            query = query.where(EVENTS.c.sensor == sensor)
        if since is not None:
            query = query.where(EVENTS.c.id >= int(since * 1e6))
        if before is not None:
            query = query.where(EVENTS.c.id < before)
        await self.flush()
        rows = await self._database.run_on_history(lambda s: s.connection.execute(query).all())
        events = [msgspec.json.decode(row.record, type=Event) for row in rows[:limit]]
        return events, rows[limit - 1].id if rows[limit:] else None

    async def forget(self, sensor: str) -> None:
        await self.flush()
        gone = delete(EVENTS).where(EVENTS.c.sensor == sensor)
        await self._database.run_on_history(lambda store: store.connection.execute(gone).close())

    def _write(self, store: Store, events: Iterable[Event]) -> None:
        execute = store.connection.execute
        number = execute(select(func.max(EVENTS.c.id))).scalar() or 0
        for event in events:
            number = max(number + 1, int(event.time * 1e6))  # a Pi's clock may be behind
            text = msgspec.json.encode(event).decode()
            execute(insert(EVENTS).values(id=number, sensor=event.sensor, record=text))
            own = EVENTS.c.sensor == event.sensor
            newest = select(EVENTS.c.id).where(own).order_by(EVENTS.c.id.desc())
            first_too_old = newest.offset(self._most).limit(1).scalar_subquery()
            execute(delete(EVENTS).where(own, EVENTS.c.id <= first_too_old))
