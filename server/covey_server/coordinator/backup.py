"""One file that holds a coordinator's whole state, made while it serves.

It is a ZIP file, whose checksums and closing directory show damage. Rows are MessagePack, so they
go back into SQLite or PostgreSQL, whichever they came from.
"""

import re
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Connection, MetaData, Table, select

from covey_core import __version__
from covey_server.feedback.input_files import InputFiles
from covey_server.storage.database import Database
from covey_server.storage.schema import HISTORY, version_of

BACKUP_FORMAT = 1
CONTENTS = "covey-backup.json"
ROWS = re.compile(r"tables/(covey_\w+)/\d+")
FILE = re.compile(
    r"admin-token|agent/agent\.json|history/[0-9a-f]{12}/[0-9a-f]{2}/\d+"
    r"|pools/([0-9a-f]{16}\.json|(members|data)/[0-9a-f]{64}\.\w+)"
)
# These are made anew: with the tables, at a start, and from the copies in pools/.
_LEFT_OUT = ("covey_versions", "covey_alembic", "covey_addresses", "covey_files")
_ROWS_AT_ONCE = 500
_CHUNK_BYTES = 1 << 20


class Contents(msgspec.Struct, frozen=True):
    """`served` are the keys of the pools that were served, or None if no coordinator ran."""

    format: int
    covey: str
    database: int
    made: float  # Unix time
    served: list[str] | None


class _Outgoing:
    """A file that only holds what was written since it was last emptied."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._parts.append(data)
        return len(data)

    def flush(self) -> None:
        pass

    def emptied(self) -> bytes:
        data, self._parts = b"".join(self._parts), []
        return data


def backup_chunks(database: Database, state: Path, served: list[str] | None) -> Iterator[bytes]:
    """The file, piece by piece. It blocks, and the copies of pools must be left alone meanwhile."""
    outgoing: Any = _Outgoing()
    with database.snapshot() as connection, zipfile.ZipFile(outgoing, "w") as archive:
        version = version_of(connection)
        contents = Contents(BACKUP_FORMAT, __version__, version, time.time(), served)
        archive.writestr(CONTENTS, msgspec.json.encode(contents))
        files = [state / "admin-token", state / "agent" / "agent.json", *state.glob("pools/**/*")]
        for path in files:
            name = path.relative_to(state).as_posix()
            if FILE.fullmatch(name) and path.is_file():
                for _ in _copy(path, name, archive):
                    yield outgoing.emptied()
        for table in tables_in(connection).values():
            if table.name in _LEFT_OUT:
                continue
            found = connection.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
            for number, part in enumerate(found.mappings().partitions()):
                rows = [{str(name): value for name, value in row.items()} for row in part]
                kept = []
                for row in rows:
                    if table.name != HISTORY.name or _add_input(row, state, archive):
                        kept.append(row)
                    if chunk := outgoing.emptied():
                        yield chunk
                packed = msgspec.msgpack.encode(kept)
                archive.writestr(f"tables/{table.name}/{number}", packed, zipfile.ZIP_DEFLATED, 1)
    yield outgoing.emptied()


def tables_in(connection: Connection) -> dict[str, Table]:
    """covey's tables as they are there, which may be of an earlier version."""
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name.startswith("covey_"))
    return dict(found.tables)


def _copy(path: Path, name: str, archive: zipfile.ZipFile) -> Iterator[None]:
    with path.open("rb") as source, archive.open(name, "w", force_zip64=True) as target:
        while chunk := source.read(_CHUNK_BYTES):
            target.write(chunk)
            yield


def _add_input(row: dict[str, Any], state: Path, archive: zipfile.ZipFile) -> bool:
    """Whether to keep the row: not if its file has gone meanwhile, unless it has a label."""
    if row["input"] is not None:
        return True
    path = InputFiles(state, row["deployment"]).path(row["id"])
    try:
        archive.writestr(path.relative_to(state).as_posix(), path.read_bytes())
    except FileNotFoundError:
        return bool(row["verdict"])
    return True
