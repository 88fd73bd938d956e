"""Migrations, on a real SQLite file."""

from contextlib import closing

import pytest
from sqlalchemy import inspect, text

from covey_core.errors import BadInput, Unavailable
from covey_server.storage.database import Database
from covey_server.storage.records import Policy
from covey_server.storage.schema import MIGRATIONS, POLICIES, migrate

POLICY = Policy(1, "pool", "pool", "brier", "auto")


def add_notes(connection):
    connection.execute(text("CREATE TABLE notes (note TEXT)"))
    connection.execute(text("UPDATE covey_policies SET record = replace(record, 'brier', 'mdm')"))


@pytest.fixture
def database(tmp_path):
    with closing(Database(None, tmp_path)) as database:
        database.set_up(lambda store: store.put(POLICIES, 1, POLICY))
        yield database


def state(database):
    return database.transact(
        lambda store: (
            inspect(store.connection).has_table("notes"),
            store.get(POLICIES, 1, Policy).method,
        )
    )


def test_a_migration_runs_once_and_an_older_covey_refuses_its_result(database):
    for _ in range(2):
        database.transact(lambda store: migrate(store.connection, (*MIGRATIONS, add_notes)))
    assert state(database) == (True, "mdm")
    with pytest.raises(BadInput, match="Upgrade covey"):
        database.set_up(lambda store: None)


def test_a_failed_upgrade_leaves_the_old_version_whole(database):
    with pytest.raises(Unavailable, match="already exists"):
        database.transact(
            lambda store: migrate(store.connection, (*MIGRATIONS, add_notes, add_notes))
        )
    assert state(database) == (False, "brier")
    assert database.set_up(lambda store: store.all(POLICIES, Policy)) == [POLICY]
