"""Several pools of several kinds on the same devices, and sending them from elsewhere."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from covey import Client, NotFound
from covey.commands.deploy import _reordering, _unlikeness
from covey_core.pool import Pool
from harness.fleet import ADMIN, DEMO, Fleet, until
from harness.traffic import Traffic, demo_part, direct_outputs, held_out, write_pool
from tests.parts import MARKUP, wide_pool

PICTURE = held_out()[1][0]


def names(fleet):
    return [pool["name"] for pool in fleet.http.get("/v1/pools").json()]


def ready(fleet):
    return until(lambda: all(pool["ready"] for pool in fleet.http.get("/v1/pools").json()))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, interval_fleet):
    folder = tmp_path_factory.mktemp("several")
    door = demo_part(folder / "door", [0, 1, 2], scored=True)
    prices = shutil.copytree(interval_fleet.pool, folder / "prices")
    with Fleet(folder, door, prices, wide_pool(folder / "wide", 7, 2), "--k", 2) as fleet:
        fleet.add(2)
        ready(fleet)
        yield fleet


def test_each_pool_answers_under_its_name_and_the_first_on_the_plain_routes(fleet):
    assert names(fleet) == ["door", "prices", "wide"]
    assert len(fleet.predict(PICTURE)["probabilities"]) == 10
    with Client(fleet.url, pool="wide") as wide, Client(fleet.url, pool="prices") as prices:
        assert len(wide.predict(PICTURE).probabilities) == 7
        answer = prices.predict({"area": 100, MARKUP: "north"})
        assert answer.lower < 200 < answer.upper
    with Client(fleet.url, pool="Door") as client, pytest.raises(NotFound, match="door, prices"):
        client.predict(PICTURE)
    assert fleet.http.get("/v2/models/wide/ready").is_success
    assert fleet.metric('covey_pool_answers_total{pool="wide"}') == 1
    assert all(name in fleet.covey("status").stdout for name in names(fleet))


def test_a_pool_named_in_the_query_is_the_one_meant(fleet):
    assert len(fleet.predict(PICTURE, pool="wide")["probabilities"]) == 7
    assert fleet.admin("POST", "preview?pool=wide")["members"][0]["name"] == "m0"
    assert fleet.http.get("/readyz?pool=wide").is_success
    assert fleet.http.get("/readyz?pool=nobody").json()["code"] == "unknown_pool"
    assert fleet.http.get("/v1/pools/door/ensemble?pool=wide").json()["code"] == "bad_query"
    assert fleet.http.get("/?pool=nobody").is_success


def test_a_file_sent_to_a_table_pool_is_told_what_it_takes(fleet):
    refused = fleet.http.post("/v1/pools/prices/predict", content=PICTURE).json()
    assert refused["code"] == "bad_json" and "takes rows, not files" in refused["error"]


def test_status_says_which_members_do_not_vote(fleet):
    fleet.admin("POST", "pools/wide/reselect", k=1)
    until(lambda: sorted(len(d["voting_for"]) for d in fleet.devices().values()) == [2, 3])
    rows = fleet.covey("status").stdout.splitlines()
    assert sorted(row.count("(not voting)") for row in rows if "wide: " in row) == [0, 1]
    assert max(map(len, rows)) <= 100
    assert all(list(device["members"]) == names(fleet) for device in fleet.devices().values())
    fleet.admin("POST", "pools/wide/rollback")


def test_a_pools_admin_routes_need_the_token_and_change_it_alone(fleet):
    for path in ("pools/wide/reselect", "pools/wide/rollback"):
        assert fleet.http.post(f"/v1/admin/{path}").status_code == 401
    assert fleet.http.post("/v1/pools/wide/reselect").status_code == 404
    assert fleet.http.delete("/v1/admin/pools/wide").status_code == 401
    before = fleet.ensemble()
    assert json.loads(fleet.covey("reselect", "--pool=wide", "--k=1", "--json").stdout)["k"] == 1
    assert fleet.admin("POST", "pools/wide/rollback")["k"] == 2
    assert fleet.ensemble()["generation"] == before["generation"]


def test_a_pool_comes_is_replaced_and_goes_while_another_answers(fleet, tmp_path):
    first, second = demo_part(tmp_path / "one", [0, 1]), demo_part(tmp_path / "two", [1, 5])
    with Traffic(fleet.url, direct_outputs(fleet.pool), connections=1) as traffic:
        added = json.loads(fleet.covey("deploy", first, "--pool=feeder", "--json").stdout)
        assert added["state"] == "done" and added["uploaded_bytes"] < 20_000  # the door's members
        done = fleet.covey("deploy", second, "--pool=feeder")
        assert "cannot tell" in done.stdout
        with Client(fleet.url, pool="feeder") as client:
            assert sorted(client.predict(PICTURE).voters) == Pool.open(second).names
            fleet.covey("rollback", "--pool=feeder")
            assert sorted(client.predict(PICTURE).voters) == Pool.open(first).names
        fleet.covey("undeploy", "feeder")
        traffic.first(time.monotonic() + 0.5)
    assert not traffic.failed and not traffic.wrong
    assert not any(answer["degraded"] for _, _, answer in traffic.log)
    assert fleet.http.post("/v1/pools/feeder/predict", content=PICTURE).status_code == 404


def test_what_cannot_be_deployed_is_refused_with_its_cause(fleet, tmp_path):
    for arguments, cause in (
        (["deploy", fleet.folder / "prices", "--pool=door"], "under another name"),
        (["deploy", fleet.pool, "--pool=../up"], "cannot name a pool"),
        (["deploy", wide_pool(tmp_path / "birds", 3)], "--pool birds"),
        (["undeploy", "door"], "default pool"),
        (["undeploy", "nobody"], "no pool 'nobody'"),
    ):
        assert cause in fleet.covey(*arguments, check=False).stderr
    pool = Pool.open(wide_pool(tmp_path / "new", 3))
    name = fleet.admin("PUT", "pools/new", manifest=pool.manifest_json.decode())["missing"][0]
    for file, status in ((name, 400), (f"members/{'0' * 64}.onnx", 404)):
        sent = fleet.http.put(f"/v1/admin/files/{file}", content=b"other", headers=ADMIN)
        assert sent.status_code == status
    assert names(fleet) == ["door", "prices", "wide"]


def test_a_replacement_with_other_columns_or_another_target_says_so(fleet):
    with Client(fleet.url) as client:
        pool, old = Pool.open(fleet.folder / "prices"), client.pools()[1]
    assert _unlikeness(pool, old) is _reordering(pool, old) is None
    old.input["columns"].reverse()
    assert "must now send area, " in _reordering(pool, old)
    old.input["columns"].reverse()
    old.task["target"] = "rent"
    assert "it predicts 'price', not 'rent'" in _unlikeness(pool, old)
    del old.input["columns"][0]
    assert "the columns area" in _unlikeness(pool, old)


def test_a_clearly_worse_pool_is_refused_unless_forced(tmp_path):
    good = demo_part(tmp_path / "good", [0], scored=True)
    bad = wide_pool(tmp_path / "bad", 10)
    with Fleet(tmp_path, good) as fleet:
        assert "clearly worse" in fleet.covey("deploy", bad, "--pool=good", check=False).stderr
        assert fleet.http.get("/v1/pools").json()[0]["version"] == Pool.open(good).version
        fleet.covey("deploy", bad, "--force")
        fleet.covey("deploy", DEMO / "pool", "--pool=sent")
        shutil.rmtree(bad)
        fleet.kill("coordinator")
        fleet.start()
        fleet.add(1)
        ready(fleet)
        assert names(fleet) == ["good", "sent"] and fleet.members() == ["m0"]


def test_what_does_not_fit_in_memory_is_said_and_the_rest_serves(tmp_path):
    small, large = demo_part(tmp_path / "small", [0]), wide_pool(tmp_path / "large", 10)
    write_pool(large, 60_000_000)
    with Fleet(tmp_path, small, large) as fleet:
        fleet.agent("d0", "--memory-mb", 50)
        problem = until(lambda: fleet.http.get("/v1/pools").json()[1]["problem"])
        assert "memory" in problem and " MB" in problem
        until(lambda: fleet.http.get("/readyz").is_success)
        assert not fleet.predict(PICTURE)["degraded"]
        refused = fleet.http.post("/v1/pools/large/predict", content=PICTURE)
        assert refused.status_code == 503 and "memory" in refused.text
        assert fleet.metric("covey_download_bytes_total") < 1e6
        sent = fleet.covey("deploy", large, "--pool=new one", check=False).stderr
        assert "`covey undeploy 'new one'`" in sent and "old members" not in sent
        fleet.admin("DELETE", "pools/new one")
        sent = fleet.covey("deploy", large, "--pool=small", "--force", check=False).stderr
        assert "old members go on" in sent and "`covey rollback`" in sent
        fleet.agent("d1")
        ready(fleet)
        until(lambda: "large" in fleet.devices()["d1"]["voting_for"])

        stops = "The pool large stops answering: no other device has the memory for m"
        assert stops in str(fleet.admin("POST", "devices/d1/drain", dry_run=True)["warnings"])
        assert fleet.devices()["d1"]["state"] == "voting"
        assert stops in fleet.covey("device", "drain", "d1").stderr
        problem = until(lambda: fleet.http.get("/v1/pools").json()[1]["problem"])
        assert int(problem.partition("has free is ")[2].partition(" MB")[0]) <= 50


def test_a_deploy_that_waits_for_a_device_ends_when_its_pool_is_removed(tmp_path):
    first, manifest = demo_part(tmp_path / "door", [0]), (DEMO / "pool" / "pool.json").read_text()
    with Fleet(tmp_path, first, DEMO / "pool") as fleet, ThreadPoolExecutor() as threads:
        fleet.fault("d0", item_ms=60_000)
        fleet.agent("d0", faulty=True)
        until(lambda: fleet.in_state("loading"))
        request = {"url": "/v1/admin/pools/new", "json": {"manifest": manifest}, "headers": ADMIN}
        waiting = threads.submit(fleet.http.put, **request)
        until(lambda: "new" in names(fleet))
        fleet.admin("DELETE", "pools/new")
        assert "removed meanwhile" in waiting.result().text


def test_policies_and_history_follow_their_pool_when_the_folders_change_places(tmp_path):
    door, feeder = demo_part(tmp_path / "door", [0, 1]), demo_part(tmp_path / "feeder", [2, 3])

    def restart(first, *others):
        fleet.kill("coordinator")
        fleet.pool, fleet.options = first, (*others, "--history")
        fleet.start()
        ready(fleet)

    def state(pool):
        k = fleet.http.get(f"/v1/pools/{pool}/ensemble").json()["k"]
        return k, len(fleet.admin("GET", f"pools/{pool}/history")["items"])

    with Fleet(tmp_path, door, feeder, "--history") as fleet:
        fleet.add(1)
        fleet.admin("POST", "reselect", k=1)
        fleet.predict(PICTURE)
        until(lambda: state("door") == (1, 1))
        restart(feeder, door)
        assert fleet.members()[0].startswith("feeder")
        assert (state("door"), state("feeder")) == ((1, 1), (2, 0))
        assert "default pool" in fleet.http.delete("/v1/admin/pools/feeder", headers=ADMIN).text
