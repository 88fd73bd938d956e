"""The one connection to SQLite or PostgreSQL, and which coordinator may write through it.

On PostgreSQL the active coordinator holds an advisory lock on the very connection that it writes
through, so one that has lost the lock cannot write.
"""

import asyncio
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.pool import NullPool

from covey_core.errors import BadInput, Unavailable
from covey_server import metrics
from covey_server.storage.schema import SETTINGS, migrate
from covey_server.storage.store import Store

Result = TypeVar("Result")

_ACTIVE_LOCK, _SETUP_LOCK = 0x636F766579, 0x636F76657A
# The server ends the session of a coordinator that has frozen or lost power, freeing its lock.
_SESSION_TIMEOUTS = ("idle_session_timeout", "idle_in_transaction_session_timeout")
_POSTGRES = {
    "connect_timeout": 3,
    "tcp_user_timeout": 4000,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
}


class _Term(Struct, frozen=True):
    """Names one coordinator's unbroken time as the active one."""

    id: str


class Database:
    def __init__(self, url: str | None, state: Path) -> None:
        self._engine = _postgres(url) if url else _sqlite(state / "covey.db")
        self._shared = bool(url)
        self._connection: Connection | None = None
        self._locked = False
        self._term: _Term | None = None
        self._thread = ThreadPoolExecutor(1, "database")

    async def run(self, work: Callable[[Store], Result], *, active: bool = True) -> Result:
        """Do `work` in one transaction, off the event loop, in the order of the calls."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self.transact, work, active)

    def transact(self, work: Callable[[Store], Result], active: bool = False) -> Result:
        """With `active`, only as the active coordinator."""
        if active and self._shared and not self._locked:
            raise _down("this coordinator has lost its connection")
        try:
            if self._connection is None:
                self._connection = self._connect()
            with self._connection.begin():
                result = work(Store(self._connection))
            metrics.DATABASE_UP.set(1)
            return result
        except DBAPIError as error:
            metrics.DATABASE_UP.set(0)
            self._disconnect()
            raise _down(" ".join(str(error.orig).split())[:300]) from error

    def set_up(self, work: Callable[[Store], Result]) -> Result:
        """Migrate and then do `work`, while no other coordinator does the same."""

        def migrated(store: Store) -> Result:
            if self._shared:
                store.connection.execute(text(f"SELECT pg_advisory_xact_lock({_SETUP_LOCK})"))
            migrate(store.connection)
            return work(store)

        return self.transact(migrated)

    async def claim(self, *, take: bool = True) -> bool:
        """Whether this coordinator is the active one; with `take`, it becomes so if none is.

        Call it every second, which also keeps the session alive.
        """

        def work(store: Store) -> bool:
            if self._locked or not take:
                store.connection.execute(text("SELECT 1"))
            else:
                self._locked = self._take_lock(store)
            return self._locked

        return not self._shared or await self.run(work, active=False)

    def close(self) -> None:
        self._thread.shutdown()
        self._disconnect()

    def _take_lock(self, store: Store) -> bool:
        """Fails once if another was active in between, since this one's memory is then stale."""
        locked = store.connection.scalar(text(f"SELECT pg_try_advisory_lock({_ACTIVE_LOCK})"))
        replaced = self._term is not None and self._term != store.get(SETTINGS, "term", _Term)
        if self._term and not replaced and not locked:
            raise _down("this coordinator's last session has not ended yet")
        if locked and replaced:
            store.connection.execute(text(f"SELECT pg_advisory_unlock({_ACTIVE_LOCK})"))
        if replaced or not locked:
            self._term = None
            return False
        self._term = self._term or _Term(secrets.token_hex(8))
        store.put(SETTINGS, "term", self._term)
        return True

    def _connect(self) -> Connection:
        connection = self._engine.connect()
        if self._shared:
            with connection.begin():
                for name in _SESSION_TIMEOUTS:
                    connection.execute(text(f"SET {name} = '6s'"))
        return connection

    def _disconnect(self) -> None:
        connection, self._connection, self._locked = self._connection, None, False
        if connection is not None:
            connection.invalidate()
            connection.close()


def _sqlite(path: Path) -> Engine:
    path.touch(mode=0o600)  # it holds the CA's key
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        poolclass=NullPool,
        connect_args={"isolation_level": None, "check_same_thread": False, "timeout": 10},
    )
    # Python's driver would leave changes of schema outside the transaction.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


def _postgres(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise BadInput("--database takes a URL such as postgresql://user:password@host/covey.")
    return create_engine(
        parsed.set(drivername="postgresql+psycopg"), poolclass=NullPool, connect_args=_POSTGRES
    )


def _down(cause: str) -> Unavailable:
    return Unavailable(
        f"The database is unavailable ({cause}), so nothing was changed. Try again when it is "
        "back.",
        "database_unavailable",
    )
