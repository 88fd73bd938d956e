"""Reaching SQLite or PostgreSQL, and telling an outage from a statement that failed."""

import socket
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from weakref import ref

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from covey_core.errors import BadInput, CoveyError, StorageFailed, Unavailable

_POSTGRES = {
    "connect_timeout": 3,
    "tcp_user_timeout": 4000,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "prepare_threshold": None,  # behind pgbouncer, the next transaction has another session
}
# The log stays near 1 MB, and a commit survives a power cut.
_SQLITE = """
    PRAGMA journal_mode = WAL;
    PRAGMA wal_autocheckpoint = 250;
    PRAGMA journal_size_limit = 1048576;
    PRAGMA synchronous = FULL;
"""
# SQLSTATE: no connection, a shutdown, too many connections, an ended session, a read-only replica
_OUTAGES = ("08", "57P", "53300", "25P03", "25006")


def sqlite(path: Path, lock_at_first_write: bool = False) -> Engine:
    """With a write-ahead log, so that a connection that only reads holds up no other."""
    path.touch(mode=0o600)  # it holds the CA's key
    isolation = "IMMEDIATE" if lock_at_first_write else None
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": isolation, "check_same_thread": False, "timeout": 10},
    )

    @event.listens_for(engine, "connect")
    def set_up(made: sqlite3.Connection, _: object) -> None:
        if not path.stat().st_size:  # only a new one can be made to give deleted rows' space back
            made.execute("PRAGMA auto_vacuum = FULL")
        made.executescript(_SQLITE)

    if not lock_at_first_write:  # the driver would leave reads and changes of schema outside
        event.listen(engine, "begin", lambda begun: begun.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


def empty_the_log(engine: Engine) -> None:
    """Give the space of SQLite's write-ahead log back, if that can be done now."""
    with suppress(sqlite3.Error), closing(engine.raw_connection()) as connection:
        connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def postgres(url: str) -> Engine:
    scheme, _, rest = url.partition("://")
    wrong = BadInput("--database takes a URL such as postgresql://user:password@host/covey.")
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise wrong
    import psycopg

    arguments: dict[str, Any] = {}
    try:
        if "," in rest.partition("?")[0].rpartition("@")[2].partition("/")[0]:
            # Several hosts, in libpq's spelling. Only the primary will do.
            given = psycopg.conninfo.conninfo_to_dict(f"postgresql://{rest}")
            arguments, rest = {"target_session_attrs": "read-write", **given}, ""
        parsed = make_url(f"postgresql+psycopg://{rest}")
    except (ArgumentError, ValueError, psycopg.ProgrammingError):
        raise wrong from None  # their messages may repeat the password
    return create_engine(parsed, pool_pre_ping=True, connect_args=_POSTGRES | arguments)


def severing(engine: Engine) -> Callable[[], None]:
    """Gives a call that fails all that waits for PostgreSQL.

    A pooler or proxy that has frozen still acknowledges packets, so no TCP timeout ends the wait.
    """
    import psycopg

    opened: set[ref[Any]] = set()
    event.listen(engine, "connect", lambda made, _: opened.add(ref(made, opened.discard)))

    def sever() -> None:
        for connection in filter(None, (each() for each in opened.copy())):
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=socket.dup(connection.fileno())) as link,
            ):
                link.shutdown(socket.SHUT_RDWR)

    return sever


def explained(error: DBAPIError) -> CoveyError:
    cause, state = " ".join(str(error.orig).split())[:300], getattr(error.orig, "sqlstate", "")
    if state == "":  # SQLite has no outage but another process that holds it
        lost = "database is locked" in cause
    else:
        lost = isinstance(error, OperationalError) if state is None else state.startswith(_OUTAGES)
    if lost or error.connection_invalidated:
        return outage(cause)
    return StorageFailed(f"The database refused the change ({cause}), so nothing was changed.")


def outage(cause: str) -> Unavailable:
    return Unavailable(
        f"The database is unavailable ({cause}), so nothing was changed. Try again when it is "
        "back.",
        "database_unavailable",
    )
