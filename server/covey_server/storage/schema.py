"""The database's tables and migrations. Each table maps a key to one record of `records.py`."""

from collections.abc import Callable, Sequence

from sqlalchemy import Column, Connection, Integer, MetaData, Table, Text, func, insert, select

from covey_core.errors import BadInput

_metadata = MetaData()


def _records(name: str, key: type[Integer] | type[Text]) -> Table:
    identifier = Column("key", key, primary_key=True, autoincrement=False)
    return Table(f"covey_{name}", _metadata, identifier, Column("record", Text, nullable=False))


VERSIONS = Table("covey_versions", _metadata, Column("version", Integer, primary_key=True))
SETTINGS = _records("settings", Text)
ADDRESSES = _records("addresses", Text)
TOKENS = _records("tokens", Text)
DEVICES = _records("devices", Text)
POLICIES = _records("policies", Integer)
GENERATIONS = _records("generations", Integer)

Migration = Callable[[Connection], None]


def _create_tables(connection: Connection) -> None:
    for table in (SETTINGS, ADDRESSES, TOKENS, DEVICES, POLICIES, GENERATIONS):
        table.create(connection)


MIGRATIONS: tuple[Migration, ...] = (_create_tables,)
"""Entry n takes the database from version n to n + 1. Only ever append."""


def migrate(connection: Connection, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Call this inside a transaction, so that a failed upgrade leaves the old version whole."""
    VERSIONS.create(connection, checkfirst=True)
    version = connection.scalar(select(func.max(VERSIONS.c.version))) or 0
    if version > len(migrations):
        raise BadInput(
            f"The coordinator's database has version {version}; this covey reads up to version "
            f"{len(migrations)}. Upgrade covey."
        )
    for number, migration in enumerate(migrations[version:], version + 1):
        migration(connection)
        connection.execute(insert(VERSIONS).values(version=number))
