"""The database's tables as they are now, and upgrading to them with Alembic.

A `record` column holds one value of a `records.py` as JSON. Revision n is database version n.
"""

from pathlib import Path

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    func,
    insert,
    inspect,
    select,
)

from covey_core.errors import BadInput

VERSION = 5
MIGRATIONS = Path(__file__).with_name("migrations")

metadata = MetaData()


def _records(name: str) -> Table:
    key, record = Column("key", Text, primary_key=True), Column("record", Text, nullable=False)
    return Table(f"covey_{name}", metadata, key, record)


def _numbered(name: str) -> Table:
    return Table(
        f"covey_{name}",
        metadata,
        Column("deployment", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("record", Text, nullable=False),
    )


def _time_id() -> Column[int]:
    """A time in microseconds."""
    kind = BigInteger().with_variant(Integer, "sqlite")
    return Column("id", kind, primary_key=True, autoincrement=False)


# Every release reads this, so that an older one refuses a newer database by name.
VERSIONS = Table("covey_versions", metadata, Column("version", Integer, primary_key=True))
# These three are the same in every version: a standby, or `covey token`, uses them unmigrated.
SETTINGS, ADDRESSES, TOKENS = map(_records, ("settings", "addresses", "tokens"))
DEVICES, DEPLOYMENTS = map(_records, ("devices", "deployments"))
POLICIES, GENERATIONS = map(_numbered, ("deployment_policies", "deployment_generations"))
CAMERAS, SENSORS = map(_records, ("cameras", "sensors"))
EVENTS = Table(
    "covey_events",
    metadata,
    _time_id(),
    Column("sensor", Text, nullable=False),
    Column("record", Text, nullable=False),
    Index("covey_events_by_sensor", "sensor", "id"),
)
PLACEMENTS = Table(
    "covey_placements",
    metadata,
    Column("deployment", Text, primary_key=True),
    Column("device", Text, primary_key=True),
    Column("member", Text, nullable=False),
)
FILES = Table(
    "covey_files",
    metadata,
    Column("name", Text, primary_key=True),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)
HISTORY = Table(
    "covey_history",
    metadata,
    _time_id(),
    *(
        Column(name, Text, nullable=False)
        for name in ("deployment", "pool", "said", "shown", "answer")
    ),
    *(Column(name, Boolean, nullable=False) for name in ("unfamiliar", "offered")),
    *(Column(name, SmallInteger, nullable=False) for name in ("queue", "verdict")),
    *(Column(name, Double, nullable=False) for name in ("priority", "worth")),
    Column("scene", BigInteger),
    Column("was_right", Boolean),
    Column("size", Integer, nullable=False),
    Column("input", LargeBinary),  # or else it is a file in the state folder
    Column("features", LargeBinary),
    # The columns after `id` let a filter be tried without reading the rows.
    *(
        Index(f"covey_history_by_{name}", "deployment", *columns)
        for name, columns in {
            "time": ["id", "shown"],
            "shown": ["shown", "id", "unfamiliar", "verdict"],
            "unfamiliar": ["unfamiliar", "id", "shown"],
            "verdict": ["verdict", "id", "shown"],
            "queue": ["verdict", "queue", "priority", "id", "shown", "unfamiliar"],
            "worth": ["verdict", "worth", "id", "size"],
        }.items()
    ),
    Index("covey_history_by_scene", "deployment", "scene"),
)


def version_of(connection: Connection, newest: int = VERSION) -> int:
    """0 for an empty database."""
    if not inspect(connection).has_table(VERSIONS.name):
        return 0
    version = connection.scalar(select(func.max(VERSIONS.c.version))) or 0
    if version > newest:
        raise BadInput(
            f"The coordinator's database has version {version}; this covey reads up to version "
            f"{newest}. Upgrade covey."
        )
    return int(version)


def migrate(connection: Connection, newest: int = VERSION, scripts: Path = MIGRATIONS) -> None:
    """Call this inside a transaction, so that a failed upgrade leaves the old version whole."""
    version = version_of(connection, newest)
    if version == newest:
        return
    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(scripts).replace("%", "%%"))
    if version == 1:  # it was made without Alembic
        command.stamp(settings, "1")
    command.upgrade(settings, str(newest))
    connection.execute(insert(VERSIONS), [{"version": n + 1} for n in range(version, newest)])
