"""Transactions on the coordinator's database, off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, Engine, text
from sqlalchemy.exc import DBAPIError

from covey_core.errors import StorageFailed, Unavailable
from covey_server import metrics
from covey_server.storage import engines
from covey_server.storage.lock import END_IF_IDLE, LeaderLock
from covey_server.storage.reserve import Reserve
from covey_server.storage.schema import migrate, version_of
from covey_server.storage.store import Store

Result = TypeVar("Result")

_SETUP_LOCK = 0x636F76657A
_SILENT_SECONDS = 7.0  # by then the server has ended the lock's session


class Database:
    """SQLite in the state folder; or with a URL, PostgreSQL, which coordinators may share."""

    def __init__(self, url: str | None, state: Path) -> None:
        if url:
            self._engine = self._history_engine = engines.postgres(url)
        else:
            self._engine = engines.sqlite(state / "covey.db")
            self._history_engine = engines.sqlite(state / "covey.db", lock_at_first_write=True)
        self.reserve = Reserve(state)
        self.lock = LeaderLock(self._engine) if url else None
        self._sever = engines.severing(self._engine) if url else lambda: None
        self._thread = ThreadPoolExecutor(1, "database")
        self._history_thread = ThreadPoolExecutor(1, "history")
        self._lock_thread = ThreadPoolExecutor(1, "lock")

    async def run(self, work: Callable[[Store], Result], *, active: bool = True) -> Result:
        """Do `work` in one transaction, in the order of the calls."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self.transact, work, active)

    async def run_on_history(self, work: Callable[[Store], Result], adding: bool = False) -> Result:
        """The same on a thread of its own, for the large tables, which `run` leaves alone.

        Work that is `adding` rows fails on a full disk, and leaves the reserve to the rest.
        """
        call = self._attempt if adding else self.transact
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(
            self._history_thread, call, work, True, self._history_engine
        )

    def transact(
        self, work: Callable[[Store], Result], active: bool = False, engine: Engine | None = None
    ) -> Result:
        """With `active`, only as the active coordinator. On a full disk, `work` may run twice."""
        try:
            return self._attempt(work, active, engine or self._engine)
        except StorageFailed:
            if self.lock or not self.reserve.is_needed():
                raise
        with self.reserve.borrowed():
            try:
                return self._attempt(work, active, engine or self._engine)
            finally:
                engines.empty_the_log(self._engine)

    async def free_deleted(self) -> None:
        """On a full disk, give back now what deleted rows took. SQLite would wait for more work."""

        def free() -> None:
            if not self.lock and self.reserve.is_needed():
                with self.reserve.borrowed():
                    engines.empty_the_log(self._engine)

        await asyncio.get_running_loop().run_in_executor(self._history_thread, free)

    def _attempt(self, work: Callable[[Store], Result], active: bool, engine: Engine) -> Result:
        if active and self.lock and not self.lock.term:
            raise engines.outage("this coordinator has lost its connection")
        try:
            with engine.begin() as connection:
                if self.lock:
                    connection.execute(END_IF_IDLE)
                    if active:
                        self.lock.require(connection)
                result = work(Store(connection))
        except DBAPIError as error:
            problem = engines.explained(error)
            metrics.DATABASE_UP.set(not isinstance(problem, Unavailable))
            raise problem from error
        metrics.DATABASE_UP.set(1)
        return result

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection that reads the database as it is now, for however long, holding up none."""
        try:
            with self._history_engine.connect() as connection:
                if self.lock:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                else:
                    connection.exec_driver_sql("BEGIN")
                yield connection
        except DBAPIError as error:
            raise engines.explained(error) from error

    def set_up(self, work: Callable[[Store], Result]) -> Result:
        """Make the tables if there are none, and do `work`, while no other does the same.

        Older tables are left to `upgrade`: an older coordinator may still be using them.
        """

        def first(store: Store) -> Result:
            if self.lock:
                store.connection.execute(text(f"SELECT pg_advisory_xact_lock({_SETUP_LOCK})"))
            if not version_of(store.connection):
                migrate(store.connection)
            return work(store)

        return self.transact(first)

    async def upgrade(self) -> None:
        await self.run(lambda store: migrate(store.connection))

    async def claim(self, *, take: bool = True) -> bool:
        """Whether this coordinator is the active one; with `take`, it becomes so if none is."""
        if self.lock is None:
            return True
        loop = asyncio.get_running_loop()
        alarm = loop.call_later(_SILENT_SECONDS, self._sever)
        try:
            held = await loop.run_in_executor(self._lock_thread, self.lock.claim, take)
        except Unavailable:
            metrics.DATABASE_UP.set(0)
            raise
        finally:
            alarm.cancel()
        metrics.DATABASE_UP.set(1)
        return held

    def close(self) -> None:
        alarm = threading.Timer(_SILENT_SECONDS, self._sever)
        alarm.start()
        for thread in (self._thread, self._history_thread, self._lock_thread):
            thread.shutdown()
        alarm.cancel()
        if self.lock:
            self.lock.release()
        self._history_engine.dispose()
        self._engine.dispose()
