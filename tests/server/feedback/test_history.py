"""Keeping answers: the limit, who sees them, filters, export, and failing storage."""

import json
import shlex
import time

import psutil
import pytest

from covey_core.datasets.pictures import load_dataset
from covey_core.inputs.picture.decoding import to_png
from harness import postgres
from harness.fleet import Fleet, until
from harness.history import call, get, ids, items, label, send
from tests.export.toys import covey_json
from tests.server.feedback.using import KNOWN, picture, pixels, refused

BETWEEN = (130, 130, 70)  # red and green


def large(colour, seeds):
    """About 28 kB each, so they are files, and 35 fill the history."""
    return [picture(colour, seed, 96) for seed in seeds]


def files(fleet):
    return {p.name: p.stat().st_size for p in (fleet.state / "history").rglob("*") if p.is_file()}


def test_it_is_off_unless_asked(demo_fleet):
    assert demo_fleet.predict(picture("red", 0)).get("id") is None
    for method, path in (("GET", "history"), ("GET", "review"), ("POST", "retrain")):
        assert refused(call(demo_fleet, method, path)) == (409, "history_off")
    assert not (demo_fleet.state / "history").exists()


def test_only_the_admin_sees_or_changes_it(fleet):
    number = fleet.predict(picture("red", 0))["id"]
    routes = {
        "GET": ["history", "review", "retrain"]
        + [f"history/{number}/{form}" for form in ("input", "thumbnail", "playable")],
        "DELETE": ["history", f"history/{number}"],
        "POST": ["labels", "retrain"],
    }
    for prefix in ("/v1/admin", "/v1/admin/pools/pool"):
        for method, paths in routes.items():
            for path in paths:
                assert fleet.http.request(method, f"{prefix}/{path}").status_code == 401
    assert call(fleet, "GET", f"history/{number}/input").content == picture("red", 0)
    assert call(fleet, "GET", f"history/{number}/thumbnail").headers["content-type"] == "image/png"
    assert refused(call(fleet, "GET", f"history/{number}/playable")) == (404, "not_found")


def test_filters_pages_and_deletion(fleet):
    red, blue = send(fleet, large("red", range(3))), send(fleet, large("blue", range(2)))
    between = time.time()
    (odd,) = send(fleet, [picture((0, 0, 0), 0)])
    assert ids(fleet, limit=2) == sorted([*red, *blue, odd], reverse=True)
    assert ids(fleet, since=between) == [odd] and odd not in ids(fleet, until=between)
    assert odd in ids(fleet, unfamiliar=True) and odd not in ids(fleet, unfamiliar=False)
    label(fleet, {red[0]: "blue", odd: "green"})
    listed = json.loads(fleet.covey("history", "--since", "5m", "--label", "BLUE", "--json").stdout)
    assert {item["id"] for item in listed["items"]} == {*blue, red[0]}
    mistyped = fleet.covey("history", "--delete", "--until", "1926-05-04", "--json")
    assert json.loads(mistyped.stdout) == {"deleted": 0}
    assert call(fleet, "DELETE", "history", label="blue").json() == {"deleted": 2}
    assert call(fleet, "DELETE", f"history/{odd}").json() == {"deleted": 1}
    assert set(ids(fleet)) == set(red) == set(files(fleet))
    assert refused(call(fleet, "GET", "history", label="mauve")) == (400, "unknown_class")
    assert refused(call(fleet, "GET", "review", cursor="zz")) == (400, "bad_query")
    assert refused(call(fleet, "DELETE", "history", lable="red"))[0] == 400


def test_a_flood_of_repeats_displaces_no_close_vote_and_no_label(fleet):
    (labelled,) = send(fleet, large("blue", [0]))
    label(fleet, {labelled: "blue"})
    send(fleet, large(BETWEEN, range(8)))
    ranked = [item for item in items(fleet) if not item["random"] and not item["label"]]
    close = max(ranked, key=lambda item: item["priority"])["id"]
    flood = [number for _ in range(3) for number in send(fleet, large("red", [0] * 40))]
    kept, status = ids(fleet), get(fleet, "history")["history"]
    assert {labelled, close, max(flood)} <= set(kept) and len(kept) < 40
    assert set(files(fleet)) == set(kept)
    assert 0.9 * 2**20 < status["bytes"] <= 2**20 and sum(files(fleet).values()) < status["bytes"]
    assert (status["count"], status["problem"]) == (len(kept), None)


def test_an_input_larger_than_the_history_displaces_nothing(fleet):
    kept = send(fleet, large("red", range(3)))
    fleet.predict(to_png(pixels("red", 0, 2000)[:200]))  # too low to be stored smaller
    assert set(ids(fleet)) == set(kept)


def test_full_of_labels_it_says_so_and_goes_on_once_there_is_room(fleet):
    labelled = []
    for seed in range(60):
        if fresh := set(send(fleet, large("red", [seed]))) & set(ids(fleet, labelled=False)):
            labelled += [item["id"] for item in label(fleet, dict.fromkeys(fresh, "red"))]
    assert set(ids(fleet)) == set(labelled) and 25 < len(labelled) < 40
    answer = fleet.predict(picture("green", 0))
    assert (answer["label"], answer["id"]) == ("green", None)
    assert "--history-mb" in fleet.covey("history").stderr
    assert fleet.metric("covey_pool_history_stopped") == 1
    call(fleet, "DELETE", f"history/{labelled[0]}")
    assert fleet.predict(picture("green", 0))["id"] in ids(fleet)
    assert get(fleet, "history")["history"]["problem"] is None


def test_an_export_keeps_any_class_name_inside_it_and_trains(fleet, heads, tmp_path, monkeypatch):
    names = ["../../outside", "/<b>.", "red"]
    for name, colour in zip(names, KNOWN, strict=True):
        sent = send(fleet, [picture(colour, seed) for seed in range(6)])
        label(fleet, dict.fromkeys(sent, name), new=True)
    other, _ = send(fleet, [picture("yellow", seed) for seed in range(2)])
    label(fleet, {other: None}, other=True)
    out = tmp_path / "a" / "b" / "out"
    done = json.loads(fleet.covey("history", "--export", out, "--json").stdout)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) == 19 and all(path.parent.parent == out for path in written)
    data = load_dataset(out)
    assert done["exported"] == len(data.labels) == 18
    assert data.classes[data.labels[data.inputs.index(picture("blue", 0))]] == "red"
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    said = fleet.covey("history", "--export", tmp_path / "it's here").stdout
    _, *advised = shlex.split(said.partition("To train on them: ")[2])
    report = covey_json(*advised, "--backbone", heads.parent / "b0.onnx")
    assert report["samples"] == 18


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux")
@pytest.mark.parametrize("side", [16, 96], ids=["in the database", "in a file"])
def test_a_full_disk_stops_it_and_fails_no_answer(fleet, side):
    before = send(fleet, [picture("red", 0, side)])
    assert ids(fleet) == before
    process = psutil.Process(fleet.processes["coordinator"].pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (16_000, limits[1]))
    try:
        until(lambda: fleet.predict(picture("blue", 0, side))["id"] is None)
        assert fleet.predict(picture("green", 0, side))["label"] == "green"
        assert fleet.metric("covey_pool_history_stopped") == 1
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
    assert "The history has stopped" in fleet.log("coordinator")
    after = until(lambda: fleet.predict(picture("green", 0, side))["id"], every=0.2)
    assert {after, *before, *files(fleet)} <= set(ids(fleet))


@pytest.mark.skipif(not postgres.programs(), reason="PostgreSQL or psycopg is not installed")
def test_on_postgresql_a_lost_database_fails_no_answer(heads, tmp_path):
    with postgres.Postgres() as server:
        options = ("--k", 1, "--history", "--history-mb", 1, "--database", server.new_database())
        with Fleet(tmp_path, heads, *options) as fleet:
            fleet.add(1)
            send(fleet, large("red", range(50)))
            send(fleet, [picture(BETWEEN, seed) for seed in range(40)])
            queue = ids(fleet, "review", limit=7)
            assert queue == ids(fleet, "review")
            label(fleet, dict.fromkeys(queue[:20], "green"))
            server.stop()
            until(lambda: fleet.predict(picture("blue", 0))["id"] is None)
            assert fleet.predict(picture("green", 0))["label"] == "green"
            assert call(fleet, "GET", "history").status_code == 503
            server.start()
            after = until(lambda: fleet.predict(picture("green", 0))["id"], every=0.2)
            until(lambda: call(fleet, "GET", "history").is_success)
            assert after in ids(fleet) and set(ids(fleet, labelled=True)) == set(queue[:20])
            assert get(fleet, "history")["history"]["bytes"] <= 2**20
            assert "heads were fitted" in fleet.covey("retrain", "--force").stderr
