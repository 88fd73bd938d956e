"""Knowing when to be the active coordinator: always on SQLite; on PostgreSQL, with the lock."""

import asyncio
import logging
import time
from contextlib import suppress

from covey_core.errors import CoveyError, Unavailable
from covey_server import metrics
from covey_server.coordinator.assembly import Active
from covey_server.coordinator.peers import Peers
from covey_server.devices.enrolment import Enrolment
from covey_server.predict.decoding import Decoder
from covey_server.settings import Settings
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import PoolCopies

log = logging.getLogger("covey.coordinator")

_CLAIM_EVERY = 0.5
# After an outage of the database, the coordinator that was active gets its lock back first.
_DEFER_SECONDS = 4.0


class Coordinator:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings = settings
        self.database = database
        self.stopping = False
        self.decided = asyncio.Event()  # set once it is known to be active or standing by
        self._copies = PoolCopies(None, settings.state / "pools")
        self._decoder = Decoder(settings.limits)
        self._peers = Peers(database)
        self._active: Active | None = None
        self._last_term = ""

    @property
    def active(self) -> Active:
        if self._active is None:
            raise Unavailable("This coordinator is standing by; another one is active.", "standby")
        return self._active

    @property
    def enrolment(self) -> Enrolment:
        return self.active.enrolment

    @property
    def term(self) -> str:
        return self.database.lock.term if self.database.lock else ""

    async def run(self) -> None:
        """Runs until it is cancelled, or one of its parts fails."""
        outage, watching = -_DEFER_SECONDS, asyncio.create_task(self._watch_peers())
        try:
            while True:
                eager = self._active is not None or time.monotonic() > outage + _DEFER_SECONDS
                try:
                    await self._follow(await self.database.claim(take=eager))
                except Unavailable:
                    if not self.decided.is_set():
                        raise
                    outage = time.monotonic()
                self.decided.set()
                for task in [watching, *(self._active.tasks if self._active else ())]:
                    if task.done() and not task.cancelled():
                        task.result()
                await asyncio.sleep(_CLAIM_EVERY)
        finally:
            watching.cancel()
            self._step_down()

    async def _follow(self, leading: bool) -> None:
        if leading and self._active is None:
            task = asyncio.create_task(
                Active.start(
                    self.settings, self.database, self._decoder, self._copies, self.decided.is_set()
                )
            )
            try:  # keeping the lock's session alive meanwhile
                while not (await asyncio.wait([task], timeout=1.0))[0]:
                    if not await self.database.claim():
                        raise Unavailable("Another coordinator became active meanwhile.")
            finally:
                task.cancel()
            self._active, self._last_term = task.result(), self.term
            metrics.ACTIVE.set(1)
        elif not leading and (self._active or not self.decided.is_set()):
            if not self.decided.is_set():
                await self._copy_the_folders()
            log.warning("Another coordinator is active; standing by.")
            self._step_down()

    async def _copy_the_folders(self) -> None:
        """So that a takeover is quick, and a wrong folder shows now."""
        try:
            for folder in self.settings.folders().values():
                pool = await asyncio.to_thread(self._copies.with_source(folder).take_up)
                self._copies.release(pool)
        except CoveyError as error:
            if not any((self.settings.state / "pools").glob("*.json")):
                raise
            log.warning("%s A takeover will use the coordinator's own copy.", error)

    async def _watch_peers(self) -> None:
        """Without the database, only another coordinator can say that it has taken over."""
        while self.database.lock:
            await asyncio.sleep(1.0)
            if self._active and self.term:
                with suppress(CoveyError):
                    await self._peers.refresh()
            elif self._active and await self._peers.any_leads(self._last_term) and not self.term:
                log.warning("Another coordinator has the database and is active; standing by.")
                self._step_down()

    def _step_down(self) -> None:
        active, self._active = self._active, None
        metrics.ACTIVE.set(0)
        if active:
            active.stop()
