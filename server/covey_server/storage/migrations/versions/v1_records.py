"""Tables that each map a key to a record."""

from alembic import op
from sqlalchemy import Column, Integer, Text

revision, down_revision = "1", None


def upgrade() -> None:
    op.create_table("covey_versions", Column("version", Integer, primary_key=True))
    for name in ("settings", "addresses", "tokens", "devices", "policies", "generations"):
        key = Integer if name in ("policies", "generations") else Text
        op.create_table(
            f"covey_{name}",
            Column("key", key, primary_key=True, autoincrement=False),
            Column("record", Text, nullable=False),
        )
