"""Making a coordinator's state from a backup. The whole file is checked before anything changes."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from sqlalchemy import insert

from covey_core.coordinator_state import ADMIN_TOKEN_FILE, NOTE_FILE
from covey_core.errors import BadInput, Conflict
from covey_core.stored import parse_record
from covey_server.coordinator.backup import (
    BACKUP_FORMAT,
    CONTENTS,
    FILE,
    ROWS,
    Contents,
    tables_in,
)
from covey_server.deployments.keys import detach_from_folders
from covey_server.storage.database import Database
from covey_server.storage.schema import VERSION, migrate
from covey_server.storage.state_lock import sole_use
from covey_server.storage.store import Store

_STATE = ("covey.db-wal", "covey.db-shm", "covey.db", "pools", "history", "agent", NOTE_FILE)
_STAGING = ".restoring"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


def restore(file: Path, state: Path, url: str | None, force: bool) -> Contents:
    """Into the PostgreSQL database at `url`, or else into SQLite."""
    with _checked(file) as (archive, contents), sole_use(state):
        if not force and any((state / name).exists() for name in _STATE):
            raise Conflict(
                f"{state} holds a coordinator's state already. Give another --state, or --force "
                "to replace it."
            )
        staging = state / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(0o700)
        try:
            for name in filter(FILE.fullmatch, archive.namelist()):
                Path(archive.extract(name, staging)).chmod(0o600)
            with closing(Database(url, staging)) as database:
                if database.lock and database.lock.is_held():
                    raise Conflict("A coordinator is running on that database. Stop it first.")
                database.transact(lambda store: _fill(store, archive, contents, force))
            _put_in_place(staging, state)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return contents


@contextmanager
def _checked(file: Path) -> Iterator[tuple[zipfile.ZipFile, Contents]]:
    refusal = BadInput(f"{file} is no whole backup of covey: it is cut, damaged or something else.")
    with file.open("rb") as opened:
        try:
            archive = zipfile.ZipFile(opened)
            names = set(archive.namelist())
            known = {CONTENTS, *filter(FILE.fullmatch, names), *filter(ROWS.fullmatch, names)}
            if CONTENTS not in names:
                raise refusal
            contents = parse_record(archive.read(CONTENTS), file, Contents, BACKUP_FORMAT, "")
            if names != known or contents.database < 1 or archive.testzip():
                raise refusal
        except (*_DAMAGE, OSError) as error:
            raise refusal from error
        if contents.database > VERSION:
            raise BadInput(f"{file} was made by covey {contents.covey}. Upgrade covey to read it.")
        yield archive, contents


def _fill(store: Store, archive: zipfile.ZipFile, contents: Contents, force: bool) -> None:
    connection = store.connection
    old = tables_in(connection)
    if old and not force:
        raise Conflict("That database holds a coordinator's state already. --force replaces it.")
    for table in old.values():
        table.drop(connection)
    migrate(connection, contents.database)
    tables = tables_in(connection)
    for name in archive.namelist():
        if found := ROWS.fullmatch(name):
            try:
                table = tables[found[1]]
                rows = msgspec.msgpack.decode(archive.read(name), type=list[dict[str, object]])
            except (KeyError, msgspec.DecodeError) as error:
                raise BadInput(f"The backup's {name} is not what covey writes.") from error
            if rows:
                connection.execute(insert(table), rows)
    migrate(connection)
    detach_from_folders(store, contents.served)


def _put_in_place(staging: Path, state: Path) -> None:
    replaced = staging / "replaced"
    replaced.mkdir()
    for name in (*_STATE, ADMIN_TOKEN_FILE):
        if (state / name).exists():
            (state / name).rename(replaced / name)
    for name in (ADMIN_TOKEN_FILE, *reversed(_STATE)):
        if (staging / name).exists():
            (staging / name).rename(state / name)
