"""Devices that die, freeze or lie. Times are in benchmarks/drill; here only outcomes count."""

import shutil
import signal
import socket
import time

import pytest

from covey_core.pool import Pool
from harness.fleet import DEMO, Fleet, until
from harness.traffic import Traffic, held_out

PICTURE = held_out()[1][0]


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("faults"), DEMO / "pool", "--k", 3) as fleet:
        fleet.add(4, faulty=True)
        yield fleet


@pytest.fixture
def fleet(shared_fleet):
    """Three voters and a standby, under traffic that must see no failure and no wrong answer."""
    shared_fleet.settle()
    with Traffic(shared_fleet.url, query="timeout_ms=30000") as traffic:
        shared_fleet.traffic = traffic
        traffic.first(0)
        yield shared_fleet
    assert (traffic.failed, traffic.wrong) == ([], [])


def voter(fleet):
    """Each in turn, so that no device earns a long back-off."""
    fleet.used = getattr(fleet, "used", [])
    fleet.used.append(min(fleet.in_state("voting"), key=fleet.used.count))
    return fleet.used[-1]


def healed_without(fleet, name):
    until(
        lambda: all(m["devices"] and name not in m["devices"] for m in fleet.ensemble()["members"])
    )
    fleet.traffic.first(time.monotonic(), lambda answer: len(answer["voters"]) == 3)


def test_a_killed_voter_is_replaced_and_its_member_shipped_to_the_spare(fleet):
    wanted, name = fleet.members(), voter(fleet)
    fleet.kill(name)
    healed_without(fleet, name)
    until(lambda: fleet.members() == wanted)
    assert fleet.devices()[name]["state"] == "lost"
    fleet.agent(name, faulty=True, join=False)


def test_a_frozen_voter_is_named_set_aside_and_then_lost(fleet):
    name = voter(fleet)
    fleet.kill(name, signal.SIGSTOP)
    answer = fleet.traffic.first(0, lambda answer: answer["degraded"])[2]
    assert [(m["device"], m["reason"]) for m in answer["missing"]] == [(name, "not answering")]
    healed_without(fleet, name)
    # With gRPC's `ping_timeout_ms` gone, this would take over a minute.
    until(lambda: fleet.devices()[name]["state"] == "lost", 45)
    fleet.kill(name, signal.SIGCONT)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({"output": "nan"}, "invalid output"),
        ({"output": "shape"}, "bad reply: shape"),
        ({"delay_ms": 700}, "slow"),
    ],
)
def test_a_misbehaving_voter_is_set_aside_without_a_storm_and_taken_back(fleet, fault, problem):
    name, generation, sent = (
        voter(fleet),
        fleet.ensemble()["generation"],
        fleet.metric("covey_download"),
    )
    fleet.fault(name, **fault)
    until(lambda: (fleet.devices()[name]["problem"] or "").startswith(problem))
    healed_without(fleet, name)
    fleet.traffic.first(time.monotonic() + 2)  # long enough for a retry
    assert fleet.devices()[name]["state"] == "set_aside"
    assert fleet.ensemble()["generation"] <= generation + 2
    assert fleet.metric("covey_download") - sent <= Pool.open(fleet.pool).members[0].size
    fleet.fault(name)
    fleet.settle()


def test_a_member_that_suddenly_takes_seconds_is_called_slow(fleet):
    name, before = voter(fleet), len(fleet.log("coordinator"))
    fleet.fault(name, delay_ms=3000)
    problem = until(lambda: fleet.devices()[name]["problem"])
    fleet.fault(name)
    fleet.settle()
    assert problem == "slow" and "not answering" not in fleet.log("coordinator")[before:]


def test_a_deadline_is_answered_from_those_who_replied(fleet):
    name = voter(fleet)
    fleet.fault(name, delay_ms=450)
    answer = fleet.predict(PICTURE, timeout_ms=400)
    fleet.fault(name)
    assert answer["degraded"] and len(answer["voters"]) == 2
    assert [(m["device"], m["reason"]) for m in answer["missing"]] == [
        (name, "no reply by the deadline")
    ]


@pytest.mark.parametrize("mode", ["early", "cascade"])
def test_the_other_modes_survive_a_lost_member(fleet, mode):
    name = voter(fleet)
    with Traffic(fleet.url, pause=0, query=f"mode={mode}&timeout_ms=30000") as traffic:
        traffic.first(0)
        fleet.kill(name)
        healed_without(fleet, name)
    assert (traffic.failed, traffic.wrong) == ([], [])
    fleet.agent(name, faulty=True)


def test_drain_and_sigterm_cost_no_vote(fleet):
    name = voter(fleet)
    assert "drained" in fleet.covey("device", "drain", name).stdout
    fleet.covey("device", "resume", name)
    fleet.settle()
    name = voter(fleet)
    fleet.kill(name, signal.SIGTERM)
    assert fleet.processes[name].wait(60) == 0
    healed_without(fleet, name)
    assert not any(answer["degraded"] for _, _, answer in fleet.traffic.log)
    fleet.agent(name, faulty=True)


def test_a_clone_is_told_so_and_the_original_undisturbed(fleet):
    name, generation = voter(fleet), fleet.ensemble()["generation"]
    shutil.copytree(fleet.folder / name, fleet.folder / "clone")
    assert fleet.agent("clone").wait(60) == 1
    assert "cloned SD card" in fleet.log("clone")
    assert (fleet.ensemble()["generation"], fleet.devices()[name]["state"]) == (
        generation,
        "voting",
    )


def test_work_in_flight_moves_to_a_replica_and_a_lone_voter_to_a_standby(tmp_path):
    with Fleet(tmp_path, DEMO / "pool", "--k", 1, "--standbys", 1) as fleet:
        fleet.add(3, faulty=True)
        with Traffic(fleet.url, connections=8, query="timeout_ms=30000") as traffic:
            for _ in range(2):
                name = fleet.in_state("voting")[0]
                fleet.fault(name, delay_ms=100)
                traffic.first(time.monotonic() + 0.2)
                fleet.kill(name)
                traffic.first(time.monotonic())
        assert (traffic.failed, traffic.wrong) == ([], [])
        assert not any(answer["degraded"] for _, _, answer in traffic.log)
        (last,) = until(lambda: fleet.in_state("voting"))
        fleet.settle()
        fleet.fault(last, delay_ms=400)
        assert fleet.http.post("/v1/predict?timeout_ms=50", content=PICTURE).status_code == 504
        fleet.kill(last)
        until(lambda: fleet.http.get("/readyz").status_code == 503)
        assert fleet.http.post("/v1/predict", content=PICTURE).json()["code"] == "no_devices"


def test_a_flapping_device_is_set_aside_and_a_quorum_is_kept(tmp_path):
    with Fleet(tmp_path, DEMO / "pool", "--k", 3, "--quorum", 2) as fleet:
        fleet.agent("d0")
        until(lambda: fleet.in_state("voting"))
        assert fleet.http.post("/v1/predict", content=PICTURE).json()["code"] == "no_quorum"
        fleet.add(2)
        for _ in range(3):
            until(lambda: "d0" not in fleet.in_state("lost"))
            fleet.kill("d0")
            until(lambda: "d0" in fleet.in_state("lost"))
            fleet.agent("d0")
        assert fleet.devices()["d0"]["problem"] == "flapping"
        fleet.settle()


def test_work_for_callers_who_hung_up_is_skipped(tmp_path):
    with Fleet(tmp_path, DEMO / "pool", "--k", 1, "--patience-ms", 60_000) as fleet:
        (name,) = fleet.add(1)
        head = b"POST /v1/predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(PICTURE)
        ran = fleet.metric("covey_batch_size_sum")
        fleet.kill(name, signal.SIGSTOP)
        for number in range(1, 21):
            with socket.create_connection(("127.0.0.1", fleet.ports[0])) as connection:
                connection.sendall(head + PICTURE)
                until(
                    lambda n=number: fleet.metric('covey_stage_seconds_count{stage="decode"}') == n
                )
        until(lambda: fleet.metric('covey_requests_total{route="/v1/predict",status="499"}') == 20)
        fleet.kill(name, signal.SIGCONT)
        fleet.predict(PICTURE)
        assert fleet.metric("covey_batch_size_sum") - ran < 10
