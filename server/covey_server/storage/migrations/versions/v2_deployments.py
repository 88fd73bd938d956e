"""Policies, generations and placements belong to a deployment. What exists is the default one's."""

import json

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text, text

revision, down_revision = "2", "1"


def upgrade() -> None:
    for name in ("policies", "generations"):
        op.create_table(
            f"covey_deployment_{name}",
            Column("deployment", Text, primary_key=True),
            Column("number", Integer, primary_key=True, autoincrement=False),
            Column("record", Text, nullable=False),
        )
        op.execute(
            f"INSERT INTO covey_deployment_{name} SELECT '', \"key\", record FROM covey_{name}"
        )
        op.drop_table(f"covey_{name}")

    op.create_table(
        "covey_deployments",
        Column("key", Text, primary_key=True),
        Column("record", Text, nullable=False),
    )
    launch = "FROM covey_settings WHERE \"key\" = 'launch'"
    op.execute(f"INSERT INTO covey_deployments SELECT '', record {launch}")
    op.execute(f"DELETE {launch}")

    placements = op.create_table(
        "covey_placements",
        Column("deployment", Text, primary_key=True),
        Column("device", Text, primary_key=True),
        Column("member", Text, nullable=False),
    )
    connection = op.get_bind()
    update = text('UPDATE covey_devices SET record = :record WHERE "key" = :key')
    for key, stored in connection.execute(text('SELECT "key", record FROM covey_devices')).all():
        record = json.loads(stored)
        if target := record.pop("target", None):
            op.bulk_insert(placements, [{"deployment": "", "device": key, "member": target}])
        connection.execute(update, {"key": key, "record": json.dumps(record)})

    op.create_table(
        "covey_files",
        Column("name", Text, primary_key=True),
        Column("part", Integer, primary_key=True, autoincrement=False),
        Column("data", LargeBinary, nullable=False),
    )
