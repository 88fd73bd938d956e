"""Two coordinators on a real PostgreSQL."""

import asyncio
import signal
import time
from contextlib import closing

import pytest

from covey_core.errors import Unavailable
from covey_core.link.join_token import JoinToken
from covey_core.pool import Pool
from covey_server.storage.database import Database
from harness.fleet import ADMIN, DEMO, Fleet, covey, until
from harness.postgres import Postgres, coordinator, join, programs, take_over
from harness.traffic import Traffic, demo_part, held_out

pytestmark = pytest.mark.skipif(not programs(), reason="PostgreSQL or psycopg is not installed")


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def coordinators(postgres, tmp_path_factory):
    url, folder = postgres.new_database(), tmp_path_factory.mktemp("standby")
    with coordinator(folder / "a", url, 2) as first, coordinator(folder / "b", url, 2) as second:
        join(first, 2)
        yield first, second


@pytest.fixture
def pair(coordinators):
    """The active one and the standby. A test may swap their roles, but leaves both running."""
    for fleet in coordinators:
        if fleet.processes["coordinator"].poll() is not None:
            fleet.start()
    active = until(lambda: next(filter(is_active, coordinators), None))
    active.settle(2)
    return active, next(fleet for fleet in coordinators if fleet is not active)


def is_active(fleet):
    return fleet.http.get("/readyz?active").is_success


def shipped(fleet):
    assert "covey_download_bytes_total" in fleet.http.get("/metrics").text
    return fleet.metric("covey_download_bytes_total")


def test_the_standby_serves_the_same_ensemble_with_no_download(pair):
    active, standby = pair
    assert standby.http.get("/readyz?active").json()["code"] == "standby"
    assert standby.http.post("/v1/predict", content=held_out()[1][0]).status_code == 503
    ports = {
        int(a.rpartition(":")[2])
        for a in JoinToken.decode(standby.admin("POST", "tokens")["token"]).addresses
    }
    assert ports == {active.ports[1], standby.ports[1]}
    wheels = [fleet.http.get("/install/agent.whl").content for fleet in pair]
    assert wheels[0] == wheels[1]

    active.covey("reselect", "--method", "accuracy")
    active.settle(2)
    before, sent = active.ensemble(), shipped(standby)
    with Traffic(active.url, connections=2) as old, Traffic(standby.url, connections=2) as new:
        old.first(0)
        active.kill("coordinator")
        answer = new.first(time.monotonic(), lambda answer: not answer["degraded"])[2]
    assert not old.wrong and not new.wrong
    assert sorted(answer["voters"]) == sorted(m["name"] for m in before["members"])
    take_over(standby, 2)
    after = standby.ensemble()
    assert (after["generation"], after["method"]) == (before["generation"], "accuracy")
    assert shipped(standby) == sent


def test_a_frozen_coordinator_is_replaced_and_stands_by_when_it_wakes(pair):
    active, standby = pair
    members = active.members()
    active.kill("coordinator", signal.SIGSTOP)
    take_over(standby, 2)
    active.kill("coordinator", signal.SIGCONT)
    refused = active.http.post("/v1/admin/reselect", headers=ADMIN, json={"k": 1})
    assert refused.status_code == 503
    until(lambda: active.http.get("/readyz?active").json().get("code") == "standby")
    assert standby.predict(held_out()[1][0])["voters"] == members


def test_a_coordinator_that_wakes_alone_takes_up_what_changed_meanwhile(pair):
    active, standby = pair
    active.kill("coordinator", signal.SIGSTOP)
    take_over(standby, 2)
    changed = standby.http.post("/v1/admin/reselect", headers=ADMIN, json={"method": "brier"})
    assert changed.json()["method"] == "brier"
    standby.kill("coordinator", signal.SIGTERM)
    assert standby.processes["coordinator"].wait() == 0
    active.kill("coordinator", signal.SIGCONT)
    until(lambda: active.ensemble().get("method") == "brier")


def test_without_the_database_the_fleet_serves_and_heals_but_refuses_changes(
    postgres, coordinators, pair
):
    active, standby = pair
    before = active.ensemble()
    with Traffic(active.url, connections=2) as traffic:
        postgres.stop()
        try:
            for method, path, body in [
                ("POST", "reselect", {"k": 1}),
                ("POST", "tokens", None),
                ("POST", "devices/d0/drain", None),
                ("DELETE", "devices/d0", None),
            ]:
                refused = active.http.request(method, f"/v1/admin/{path}", headers=ADMIN, json=body)
                assert (refused.status_code, refused.json()["code"]) == (
                    503,
                    "database_unavailable",
                )
            assert "nothing was changed" in active.covey("token", check=False).stderr
            traffic.first(time.monotonic())
            assert active.http.get("/readyz").is_success
            assert active.ensemble()["generation"] == before["generation"]
            coordinators[0].kill("d1")
            traffic.first(time.monotonic(), lambda answer: answer["degraded"])
            coordinators[0].agent("d1", join=False)
            traffic.first(time.monotonic(), lambda answer: not answer["degraded"])
        finally:
            postgres.start()
        until(
            lambda: active.http.post("/v1/admin/reselect", headers=ADMIN, json={"k": 1}).is_success
        )
        traffic.first(time.monotonic(), lambda answer: len(answer["voters"]) == 1)
    active.admin("POST", "rollback")
    assert not traffic.failed and not traffic.wrong
    assert standby.http.get("/readyz?active").status_code == 503


def test_a_coordinator_does_not_take_its_own_lost_session_for_a_rival(postgres, tmp_path):
    with closing(Database(postgres.new_database(), tmp_path)) as database:
        database.set_up(lambda store: None)
        assert asyncio.run(database.claim())
        # As after a cut link: the server still has the session, and its lock.
        lost, database.lock._holder = database.lock._holder, None
        lost.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        with pytest.raises(Unavailable, match="last session"):
            asyncio.run(database.claim())
        lost.rollback()
        assert asyncio.run(database.claim())
        lost.close()


@pytest.mark.parametrize(
    ("url", "message"),
    [("mysql://covey:hush@localhost/covey", "takes a URL"), (None, "does not exist")],
)
def test_a_wrong_database_is_named_without_its_password(postgres, tmp_path, url, message):
    url = url or postgres.new_database().replace("covey@", "covey:hush@") + "x"
    ports = ["--port", 0, "--grpc-port", 0]
    done = covey(
        "serve", DEMO / "pool", "--state", tmp_path, *ports, "--database", url, check=False
    )
    assert done.returncode == 1 and message in done.stderr and "hush" not in done.stderr


def test_a_standby_with_no_pool_takes_over_pools_cameras_and_sensors(postgres, tmp_path):
    options = None, "--database", postgres.new_database()
    with Fleet(tmp_path / "a", *options) as active, Fleet(tmp_path / "b", *options) as standby:
        active.covey("deploy", demo_part(tmp_path / "door", [0]))
        join(active, 1)
        (frames := tmp_path / "frames").mkdir()
        (frames / "0.png").write_bytes(held_out()[1][0])
        active.admin("PUT", "cameras/yard", source=str(frames))
        active.admin("PUT", "sensors/gate", camera="yard", hold=0)
        events = until(lambda: active.http.get("/v1/events").json()["items"])
        active.kill("coordinator")
        take_over(standby, 1)
        assert standby.members() == Pool.open(tmp_path / "door").names
        until(lambda: standby.http.get("/v1/sensors/gate").json()["state"] == events[0]["state"])
        assert standby.http.get("/v1/events").json()["items"] == events
