"""Cameras, sensors and their events."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision, down_revision = "5", "4"


def upgrade() -> None:
    for name in ("cameras", "sensors"):
        op.create_table(
            f"covey_{name}",
            Column("key", Text, primary_key=True),
            Column("record", Text, nullable=False),
        )
    op.create_table(
        "covey_events",
        Column(
            "id",
            BigInteger().with_variant(Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        Column("sensor", Text, nullable=False),
        Column("record", Text, nullable=False),
    )
    op.create_index("covey_events_by_sensor", "covey_events", ["sensor", "id"])
