"""The history: answers with their inputs and labels."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, SmallInteger, Text

revision, down_revision = "3", "2"


def upgrade() -> None:
    op.create_table(
        "covey_history",
        Column(
            "id",
            BigInteger().with_variant(Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        Column("deployment", Text, nullable=False),
        Column("pool", Text, nullable=False),
        Column("said", Text, nullable=False),
        Column("shown", Text, nullable=False),
        Column("unfamiliar", Boolean, nullable=False),
        Column("queue", SmallInteger, nullable=False),
        Column("priority", Double, nullable=False),
        Column("worth", Double, nullable=False),
        Column("scene", BigInteger),
        Column("offered", Boolean, nullable=False),
        Column("verdict", SmallInteger, nullable=False),
        Column("was_right", Boolean),
        Column("size", Integer, nullable=False),
        Column("answer", Text, nullable=False),
        Column("input", LargeBinary),
    )
    for name, columns in {
        "time": ["id"],
        "shown": ["shown", "id"],
        "unfamiliar": ["unfamiliar", "id"],
        "verdict": ["verdict", "id"],
        "queue": ["verdict", "queue", "priority", "id"],
        "worth": ["verdict", "worth", "id"],
        "scene": ["scene"],
    }.items():
        op.create_index(f"covey_history_by_{name}", "covey_history", ["deployment", *columns])
