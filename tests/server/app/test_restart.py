"""What is acknowledged survives `kill -9`, and SIGTERM drains."""

import signal
from concurrent.futures import ThreadPoolExecutor

from harness.fleet import DEMO, Fleet, until
from harness.traffic import held_out

PICTURE = held_out()[1][0]


def test_a_restart_keeps_every_acknowledged_change_and_ships_nothing(tmp_path):
    with Fleet(tmp_path, DEMO / "pool", "--k", 3) as fleet:
        names = fleet.add(4, faulty=True)
        fleet.admin("POST", "devices/d3/drain")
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
