"""Which coordinator is the active one, among those on one PostgreSQL database.

The lock is an advisory one, held by a transaction that stays open on a connection of its own. So
it holds behind pgbouncer, and no slow or failed statement can lose it. Each unbroken time as the
active one has a term, which every write checks: one that has lost the lock cannot write.
"""

import secrets

import msgspec
from sqlalchemy import Connection, Engine, select, text
from sqlalchemy.exc import DBAPIError

from covey_server.storage.engines import explained, outage
from covey_server.storage.schema import SETTINGS
from covey_server.storage.store import Store

_ACTIVE = 0x636F766579
# The server ends the session of a coordinator that has frozen or lost power, freeing its locks.
END_IF_IDLE = text("SET LOCAL idle_in_transaction_session_timeout = '6s'")


class _Term(msgspec.Struct, frozen=True):
    id: str


class LeaderLock:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._holder: Connection | None = None
        self._term: _Term | None = None

    @property
    def term(self) -> str:
        """Empty unless the lock was held when last looked at."""
        return self._term.id if self._term and self._holder else ""

    def claim(self, take: bool) -> bool:
        """Call this every second, which also keeps the session alive."""
        try:
            if self._holder:
                self._holder.execute(text("SELECT 1"))
                return True
            if not take:
                self._engine.connect().close()
            return take and self._take()
        except DBAPIError as error:
            self.release()
            raise explained(error) from error

    def is_held(self) -> bool:
        """Whether any coordinator is active. It takes no term, so it needs no tables."""
        try:
            with self._engine.begin() as connection:
                return not connection.scalar(text(f"SELECT pg_try_advisory_xact_lock({_ACTIVE})"))
        except DBAPIError as error:
            raise explained(error) from error

    def require(self, connection: Connection) -> None:
        """Within a write. A successor's change of term waits for it, or fails it."""
        query = select(SETTINGS.c.record).where(SETTINGS.c["key"] == "term")
        stored = connection.scalar(query.with_for_update(read=True))
        if not self.term or msgspec.json.decode(stored or "null", type=_Term | None) != self._term:
            raise outage("this coordinator has lost its lock")

    def release(self) -> None:
        holder, self._holder = self._holder, None
        if holder is not None:
            holder.invalidate()
            holder.close()

    def _take(self) -> bool:
        """Fails once if another was active in between, since this one's memory is then stale."""
        holder = self._engine.connect()
        try:
            holder.execute(END_IF_IDLE)
            locked = holder.scalar(text(f"SELECT pg_try_advisory_xact_lock({_ACTIVE})"))
            replaced = self._term is not None and self._term != self._stored()
            if self._term and not replaced and not locked:
                raise outage("this coordinator's last session has not ended yet")
            if replaced or not locked:
                self._term = None
                return False
            term = self._term or _Term(secrets.token_hex(8))
            with self._engine.begin() as connection:
                Store(connection).put(SETTINGS, "term", term)
            self._term, self._holder = term, holder
            return True
        finally:
            if holder is not self._holder:
                holder.close()

    def _stored(self) -> _Term | None:
        with self._engine.begin() as connection:
            return Store(connection).get(SETTINGS, "term", _Term)
