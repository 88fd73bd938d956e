"""A pool that suggests a cascade is served as one, by real devices."""

import json
import shutil

import numpy as np
import pytest
from msgspec.json import encode
from msgspec.structs import replace

from covey_core.pool import Pool
from covey_core.pool.manifest import Suggestion
from covey_server.deployments.stages import ReachCounter, differ
from harness.fleet import DEMO, Fleet, covey, until
from harness.traffic import direct_outputs, held_out

FILES = held_out()[1]

SMALL, LARGE = "m00", "m01"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two of the demo's members. The second is said to be larger, and to cost ten times as much."""
    folder = tmp_path_factory.mktemp("cascade")
    shutil.copytree(DEMO / "pool", folder / "pool")
    demo = Pool.open(DEMO / "pool")
    small, large = (demo.members[demo.names.index(name)] for name in (SMALL, LARGE))
    large = replace(
        large, cost_ms=10 * small.cost_ms, input=replace(large.input, crop_rounding="down")
    )
    manifest = replace(
        demo.manifest, members=(small, large), suggested=Suggestion("cascade", "auto")
    )
    (folder / "pool" / "pool.json").write_bytes(encode(manifest))
    with Fleet(folder, folder / "pool", "--k", 2, "--tolerance", 0.001) as fleet:
        fleet.add(2)
        yield fleet


def test_easy_inputs_stop_at_the_small_member(fleet):
    ensemble, outputs = fleet.ensemble(), direct_outputs()
    assert (ensemble["method"], ensemble["mode"], fleet.members()) == (
        "cascade",
        "cascade",
        [SMALL, LARGE],
    )
    threshold, asked = ensemble["stages"][0]["threshold"], []
    for index, file in enumerate(FILES[:150]):
        answer = fleet.predict(file)
        second, first = np.sort(outputs[SMALL][index])[-2:]
        assert answer["voters"] == ([SMALL] if first - second > threshold else [SMALL, LARGE])
        expected = np.mean([outputs[name][index] for name in answer["voters"]], axis=0)
        assert answer["probabilities"] == pytest.approx(expected, abs=1e-4)
        assert not answer["degraded"] and answer["unfamiliar"] is not None
        asked.append(len(answer["voters"]))
    assert 1 < np.mean(asked) < 1.5


def test_coverage_and_mode_all_get_the_full_vote(fleet):
    for query in ({"coverage": 0.9}, {"mode": "all"}):
        assert {len(fleet.predict(file, **query)["voters"]) for file in FILES[:10]} == {2}


def test_evaluate_measures_what_is_served(fleet):
    found = json.loads(
        fleet.covey("evaluate", DEMO / "held_out.npz", "--limit", 200, "--json").stdout
    )
    assert 1 < found["member_runs"] < 1.5


def test_select_shows_what_is_served_with_the_devices_times(fleet, tmp_path):
    asked = ("select", fleet.pool, "--k", 2, "--tolerance", 0.001, "--json")
    chosen, ensemble = json.loads(fleet.covey(*asked).stdout), fleet.ensemble()
    assert chosen["stages"] == ensemble["stages"]
    timed = chosen["against_time"]
    assert timed["on_devices"] and timed["ensemble"]["accuracy"] <= ensemble["validation_accuracy"]
    assert sorted(fleet.http.get("/v1/ensemble?times=true").json()["times"]["measured"]) == [
        SMALL,
        LARGE,
    ]
    alone = json.loads(covey(*asked, "--state", tmp_path).stdout)["against_time"]
    assert not alone["on_devices"]
    assert [each["ms"] for each in alone["members"]] == Pool.open(fleet.pool).costs_ms
    assert f"Inputs settled by each stage: {SMALL} " in fleet.covey("status").stdout


def test_one_device_serves_the_most_accurate_member_and_says_so(fleet):
    scored = Pool.open(fleet.pool).selection
    accuracy = (scored.outputs.argmax(axis=2) == scored.labels).mean(axis=1)
    best, other = [SMALL, LARGE][:: 1 if accuracy[0] >= accuracy[1] else -1]
    (holder,) = [name for name, device in fleet.devices().items() if device["member"] == best]
    fleet.kill(holder)
    assert fleet.predict(FILES[0], mode="all")["degraded"]
    until(lambda: fleet.members() == [best])
    answer, ensemble = fleet.predict(FILES[0]), fleet.ensemble()
    assert answer["voters"] == [best] and [m["member"] for m in answer["missing"]] == [other]
    assert ensemble["degraded"] and ensemble["validation_accuracy"] == accuracy.max()
    assert f"The cascade lacks {other}" in ensemble["warnings"][0]


def test_the_counted_load_replaces_the_pools_only_when_it_differs_clearly():
    planned = {"small": 1.0, "large": 0.2}
    for every, clearly in ((4, False), (2, True)):
        counter = ReachCounter(list(planned), planned)
        ended = [counter.note([0] if n % every else [0, 1]) for n in range(500)]
        assert ended == [False] * 499 + [True]
        assert counter.reach == {"small": 1, "large": 1 / every}
        assert differ(planned, counter.reach) is clearly
