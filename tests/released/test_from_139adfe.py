"""What 139adfe stored, today's code opens, and it gives the same answers."""

import json
import shutil
from contextlib import ExitStack

import pytest

from covey_core.link.join_token import JoinToken
from harness.fleet import Fleet, covey
from harness.traffic import held_out
from tests.released.old import FIRST, answers, assert_holds, database_options, upgrade_coordinator

PICTURES = held_out()[1][:40]
ROWS = [{"area": area, "side": "south"} for area in (55, 90.5, 140)]


@pytest.mark.parametrize("pool", ["pictures", "table"])
def test_a_pool_is_shown_and_chosen_from_as_before(made, pool):
    before = {path: path.read_bytes() for path in (made / pool).rglob("*") if path.is_file()}
    for command in (["pool", "show"], ["select", "--k", 2], ["select", "--method", "pareto"]):
        arguments = [*command, made / pool, "--json"]
        old = json.loads(FIRST.covey(*arguments).stdout)
        assert_holds(json.loads(covey(*arguments).stdout), old, command[0])
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_table_fleet_gives_the_same_intervals(made, tmp_path):
    requests = [{"json": row} for row in ROWS]
    with Fleet(tmp_path, made / "table", "--k", 2, prefix=FIRST.prefix) as fleet:
        fleet.add(2, prefix=FIRST.prefix)
        before = answers(fleet, requests)
        upgrade_coordinator(fleet)
        assert_holds(answers(fleet, requests), before)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_fleet_is_upgraded_in_place(made, tmp_path, database):
    requests = [{"content": picture} for picture in PICTURES]
    with ExitStack() as stack:
        options = ["--k", 2, *stack.enter_context(database_options(database))]
        pool = shutil.copytree(made / "pictures", tmp_path / "pool")
        fleet = stack.enter_context(Fleet(tmp_path, pool, *options, prefix=FIRST.prefix))
        fleet.add(3, prefix=FIRST.prefix)
        earlier = [(fleet.ensemble(), answers(fleet, requests))]
        for change in (["--data", made / "upload.npz"], ["--k", 3, "--method", "brier"]):
            FIRST.covey("reselect", *change, "--url", fleet.url)
            fleet.settle()
            earlier.append((fleet.ensemble(), answers(fleet, requests)))
        identities = {name: device["id"] for name, device in fleet.devices().items()}

        upgrade_coordinator(fleet)
        ensemble, before = earlier.pop()
        assert_holds(fleet.ensemble(), ensemble)
        assert_holds(answers(fleet, requests), before)
        assert fleet.metric("covey_download_bytes_total") == 0

        fleet.kill("d0")
        fleet.agent("d0", join=False)
        fleet.settle()
        assert {name: device["id"] for name, device in fleet.devices().items()} == identities
        fleet.add(1)  # with the old coordinator's token
        assert JoinToken.decode(fleet.token).id in [t["id"] for t in fleet.admin("GET", "tokens")]

        assert earlier[0][0]["validation_accuracy"] != earlier[1][0]["validation_accuracy"]
        for ensemble, before in reversed(earlier):  # to the upload's scores, then the pool's own
            served = fleet.admin("POST", "rollback")
            assert served["validation_accuracy"] == ensemble["validation_accuracy"]
            renumbered = [answer | {"generation": served["generation"]} for answer in before]
            assert_holds(answers(fleet, requests), renumbered)
