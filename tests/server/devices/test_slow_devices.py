"""Devices that take seconds a picture, with default settings unless a test shortens the waits."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.fleet import DEMO, Fleet, until
from harness.traffic import Traffic, held_out

PICTURE = held_out()[1][0]


def slow_fleet(folder, *options):
    return Fleet(folder, DEMO / "pool", *options)


def start(fleet, *paces):
    for number, item_ms in enumerate(paces):
        fleet.fault(f"d{number}", item_ms=item_ms)
    return fleet.add(len(paces), faulty=True)


@pytest.mark.parametrize(("k", "devices"), [(3, 3), (1, 2)])
def test_devices_that_all_grow_hot_keep_serving(tmp_path, k, devices):
    with slow_fleet(tmp_path, "--k", k) as fleet:
        names = start(fleet, *[100] * devices)
        with Traffic(fleet.url, connections=1) as traffic:
            traffic.first(0)
            for name in names:
                fleet.fault(name, item_ms=1600)
            last = traffic.first(time.monotonic() + 7)[2]
        assert (traffic.failed, traffic.wrong, len(last["voters"])) == ([], [], k)


def test_a_budget_never_leaves_out_the_last_devices_and_too_slow_clears(tmp_path):
    with slow_fleet(tmp_path, "--k", 2, "--max-latency-ms", 250) as fleet:
        start(fleet, 30, 30)
        with Traffic(fleet.url, connections=1) as traffic:
            fleet.fault("d0", item_ms=350)
            until(lambda: fleet.in_state("too_slow") == ["d0"])
            fleet.fault("d1", item_ms=350)
            until(lambda: len(fleet.in_state("voting")) == 2)
            assert "over the budget" in fleet.devices()["d1"]["problem"]
            fleet.fault("d1")
            until(lambda: fleet.in_state("too_slow") == ["d0"])
            fleet.fault("d0")
            until(lambda: len(fleet.in_state("voting")) == 2)
            until(lambda: not any(d["problem"] for d in fleet.devices().values()))
        assert (traffic.failed, traffic.wrong) == ([], [])


@pytest.fixture(scope="module")
def pi(tmp_path_factory):
    """As at 3 s a picture and the default deadline, but five times as quick."""
    with slow_fleet(tmp_path_factory.mktemp("pi"), "--k", 2, "--timeout-ms", 1000) as fleet:
        start(fleet, 600, 600)
        yield fleet


def test_a_lone_caller_is_answered_from_the_start_and_beside_self_checks(pi):
    for _ in range(3):
        assert not pi.predict(PICTURE)["degraded"]
    pi.fault("d0", item_ms=600, output="nan")  # makes the coordinator probe it
    pi.predict(PICTURE)
    pi.fault("d0", item_ms=600)
    for _ in range(7):
        pi.predict(PICTURE)
    pi.settle()


def test_every_item_of_a_batch_is_answered(pi):
    files = [("file", ("a.png", picture)) for picture in held_out()[1][:8]]
    results = pi.http.post("/v1/predict/batch", files=files).json()["results"]
    assert [len(result.get("voters", "")) for result in results] == [2] * 8, results


def test_admission_goes_by_the_callers_own_deadline(pi):
    def status(query):
        return pi.http.post(f"/v1/predict?{query}", content=PICTURE).status_code

    with ThreadPoolExecutor(5) as threads:
        assert set(threads.map(status, ["timeout_ms=60000"] * 5)) == {200}
        assert 429 in set(threads.map(status, [""] * 5))


def test_evaluate_and_predict_wait_for_every_picture(pi, tmp_path):
    images, _, labels = held_out()
    np.savez(tmp_path / "test.npz", images=images[:8], labels=labels[:8])
    (tmp_path / "a.png").write_bytes(PICTURE)
    with ThreadPoolExecutor() as threads:
        beside = threads.submit(pi.covey, "predict", *[tmp_path / "a.png"] * 2, "--json")
        record = json.loads(pi.covey("evaluate", tmp_path / "test.npz", "--json").stdout)
    assert (record["count"], record["failed"], record["degraded"]) == (8, 0, 0)
    assert [("label" in result) for result in json.loads(beside.result().stdout)] == [True] * 2


def test_a_voter_that_cannot_meet_the_deadline_is_named_and_not_waited_for(tmp_path):
    with slow_fleet(tmp_path, "--k", 2, "--timeout-ms", 1000) as fleet:
        fleet.fault("d0", item_ms=1300)
        fleet.agent("d0", faulty=True)
        until(lambda: fleet.in_state("voting") and fleet.devices()["d0"]["problem"])
        assert "deadline is 1 s" in fleet.devices()["d0"]["problem"]
        assert fleet.predict(PICTURE, timeout_ms=20_000)["voters"]  # it is the last, so it serves
        fleet.agent("d1", faulty=True)
        until(lambda: fleet.in_state("too_slow") == ["d0"] and fleet.in_state("voting") == ["d1"])
        answer = fleet.predict(PICTURE, explain=True)
        assert [vote["device"] for vote in answer["votes"]] == ["d1"] and answer["degraded"]
        assert answer["missing"][0]["reason"] != "no reply by the deadline"
        fleet.fault("d0")
        until(lambda: len(fleet.in_state("voting")) == 2 and not fleet.devices()["d0"]["problem"])


def test_a_voter_that_slows_past_the_deadline_does_not_flap_and_comes_back(tmp_path):
    with slow_fleet(tmp_path, "--timeout-ms", 500, "--patience-ms", 200) as fleet:
        start(fleet, 0, 0)
        with Traffic(fleet.url, connections=1, pause=0.1) as traffic:
            fleet.fault("d1", item_ms=700)
            until(lambda: fleet.in_state("too_slow") == ["d1"])
            traffic.first(time.monotonic() + 2)
            assert fleet.log("coordinator").count("d1 is set aside") <= 3
            fleet.fault("d1")
            until(lambda: len(fleet.in_state("voting")) == 2)
        assert (traffic.failed, traffic.wrong) == ([], [])


def test_one_slow_voter_of_two_turns_no_caller_away(tmp_path):
    with slow_fleet(tmp_path, "--k", 2, "--timeout-ms", 2000) as fleet:
        start(fleet, 0, 600)
        with Traffic(fleet.url, connections=8) as traffic:
            traffic.first(time.monotonic() + 3)
        assert (traffic.failed, traffic.wrong) == ([], [])
        assert {len(answer["voters"]) for _, _, answer in traffic.log} == {1, 2}
