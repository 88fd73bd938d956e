"""Migrations and failed statements, on a real SQLite file."""

import asyncio
import shutil
import threading
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, select, text

from covey_core.errors import BadInput, StorageFailed
from covey_server.storage.database import Database
from covey_server.storage.records import Change, Launch, Policy
from covey_server.storage.schema import HISTORY, MIGRATIONS, VERSION, metadata, migrate

POLICY, LAUNCH = Policy(1, "pool", "pool", "brier", "auto"), Launch(Change(), "pool")
ADD_NOTES = """
from alembic import op
revision, down_revision = "{}", "{}"
def upgrade():
    op.execute("CREATE TABLE notes (note TEXT)")
    op.execute("UPDATE covey_deployment_policies SET record = replace(record, 'brier', 'mdm')")
"""


@pytest.fixture
def database(tmp_path):
    with closing(Database(None, tmp_path)) as database:
        database.set_up(lambda store: store.push_policy("", POLICY, LAUNCH))
        yield database


def add_notes(database, folder, times):
    scripts = shutil.copytree(MIGRATIONS, folder / "migrations", dirs_exist_ok=True)
    for version in range(VERSION, VERSION + times):
        (scripts / "versions" / f"v{version}.py").write_text(ADD_NOTES.format(version + 1, version))
    database.transact(lambda store: migrate(store.connection, VERSION + times, scripts))


def state(database):
    return database.transact(
        lambda store: (inspect(store.connection).has_table("notes"), store.policies("")[0].method)
    )


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    def differences(store):
        options = {"version_table": "covey_alembic"}
        return compare_metadata(
            MigrationContext.configure(store.connection, opts=options), metadata
        )

    assert database.transact(differences) == []


def test_a_migration_runs_once_and_an_older_covey_refuses_its_result(database, tmp_path):
    for _ in range(2):
        add_notes(database, tmp_path, 1)
    assert state(database) == (True, "mdm")
    with pytest.raises(BadInput, match="Upgrade covey"):
        database.set_up(lambda store: None)


def test_a_failed_upgrade_leaves_the_old_version_whole_and_is_no_outage(database, tmp_path):
    with pytest.raises(StorageFailed, match="already exists"):
        add_notes(database, tmp_path, 2)
    assert state(database) == (False, "brier")
    assert database.set_up(lambda store: store.policies("")) == [POLICY]


def test_a_full_disk_is_named_as_such(database):
    def fill(store):
        store.connection.execute(text("PRAGMA max_page_count = 1"))
        store.add_file("large", bytes(1 << 20))

    with pytest.raises(StorageFailed, match=r"disk is full.*nothing was changed"):
        database.transact(fill)


def test_each_deployment_keeps_its_own_last_policies(database):
    def push(store):
        for number in range(1, 31):
            stack = store.push_policy("other", Policy(number, "p", "p", "mdm", 1), LAUNCH)
        return [policy.id for policy in stack], store.policies("")

    assert database.transact(push) == (list(range(10, 31)), [POLICY])


def test_a_policy_is_written_while_a_query_of_the_history_runs(database):
    reading, written = threading.Event(), threading.Event()

    def wait_for_the_write():
        reading.set()
        return written.wait(30)

    def query(store):
        store.connection.connection.create_function("wait_for_the_write", 0, wait_for_the_write)
        store.connection.execute(select(HISTORY)).all()
        return store.connection.scalar(text("SELECT wait_for_the_write() FROM covey_versions"))

    async def both():
        queried = asyncio.ensure_future(database.run_on_history(query))
        await asyncio.to_thread(reading.wait)
        await database.run(lambda store: store.push_policy("other", POLICY, LAUNCH))
        written.set()
        return await queried

    assert asyncio.run(both())
