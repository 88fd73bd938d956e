"""Features in the history, and indices that spare a large one from being read whole."""

from alembic import op
from sqlalchemy import Column, LargeBinary

revision, down_revision = "4", "3"


def upgrade() -> None:
    op.add_column("covey_history", Column("features", LargeBinary))
    for name, columns in {
        "time": ["id", "shown"],
        "shown": ["shown", "id", "unfamiliar", "verdict"],
        "unfamiliar": ["unfamiliar", "id", "shown"],
        "verdict": ["verdict", "id", "shown"],
        "queue": ["verdict", "queue", "priority", "id", "shown", "unfamiliar"],
        "worth": ["verdict", "worth", "id", "size"],
    }.items():
        op.drop_index(f"covey_history_by_{name}", "covey_history")
        op.create_index(f"covey_history_by_{name}", "covey_history", ["deployment", *columns])
