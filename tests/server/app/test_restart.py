"""What is acknowledged survives `kill -9`, and SIGTERM drains."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from covey_server.devices.losses import Losses
from covey_server.storage.database import Database
from covey_server.storage.records import Holding
from harness.fleet import DEMO, Fleet, until
from harness.history import call
from harness.traffic import held_out

PICTURE = held_out()[1][0]


def test_a_restart_keeps_every_acknowledged_change_and_ships_nothing(tmp_path):
    with Fleet(tmp_path, DEMO / "pool", "--k", 3) as fleet:
        names = fleet.add(4, faulty=True)
        assert fleet.admin("POST", "devices/d3/drain")["warnings"] == []
        fleet.admin("POST", "reselect", k=2, method="random")
        fleet.settle(3)
        before = fleet.admin("POST", "reselect")
        for name in ("coordinator", "d0"):
            fleet.kill(name)
        fleet.start()  # with the old --k 3
        fleet.agent("d0", faulty=True, join=False)
        fleet.settle(3)
        assert fleet.ensemble() == before
        until(lambda: fleet.in_state("drained") == ["d3"])
        assert fleet.metric("covey_download_bytes") == 0
        assert fleet.admin("POST", "rollback")["method"] == "soft-margin"

        fleet.settle(3)
        for name in names:
            fleet.fault(name, delay_ms=450)
        decoded = 'covey_stage_seconds_count{stage="decode"}'
        with ThreadPoolExecutor() as threads:
            answer = threads.submit(fleet.predict, PICTURE)
            until(lambda: fleet.metric(decoded))
            fleet.kill("coordinator", signal.SIGTERM)
            assert len(answer.result()["voters"]) == 3
        assert fleet.processes["coordinator"].wait(60) == 0
        for name in names:
            fleet.fault(name)

        fleet.kill("d1")
        for path in (tmp_path / "d1" / "members").iterdir():
            path.write_bytes(path.read_bytes()[::-1])
        fleet.start("--k", 1)  # a changed flag does count
        fleet.agent("d1")
        fleet.settle(3)
        assert fleet.ensemble()["k"] == 1 and "damaged; fetching it again" in fleet.log("d1")


def test_what_a_lost_device_held_and_who_took_over_is_stored(tmp_path):
    def losses():
        with closing(Database(None, fleet.state)) as database:
            return list(database.transact(Losses.stored).latest)

    with Fleet(tmp_path, DEMO / "pool", "--k", 1) as fleet:
        fleet.add(2)
        voter, standby = (fleet.devices()[fleet.in_state(s)[0]] for s in ("voting", "standby"))
        fleet.kill(voter["name"])
        until(lambda: losses() and losses()[0].held[0].successor)
    (loss,) = losses()
    assert loss.device == voter["name"] and loss.what.startswith("was lost")
    assert loss.held == [Holding("pool", voter["member"], True, standby["name"], standby["member"])]


def test_a_rollback_to_a_pool_of_another_kind_is_not_offered(tmp_path, interval_fleet):
    with Fleet(tmp_path, DEMO / "pool") as fleet:
        fleet.kill("coordinator")
        fleet.pool = interval_fleet.pool
        fleet.start()
        assert fleet.admin("GET", "dashboard")["rollback"] is None
        assert "another kind" in call(fleet, "POST", "rollback").json()["error"]
