"""The history of further pools: sounds, rows of classes, and tasks that take no labels."""

import json
import signal
import threading

import numpy as np
import pytest
from onnx import TensorProto, helper

from covey.client import Client
from covey.predicting.asking import Asker
from covey_core.datasets.sounds import load_sounds
from covey_core.inputs.picture.decoding import to_png
from covey_core.inputs.sound.decoding import decode
from covey_export.importing.adding import add_models
from covey_export.importing.intake import Request
from harness.detectors import detector, pool_of, scene
from harness.fleet import Fleet, until
from harness.history import call, get, ids, items
from tests.export.importing.test_several_labels import colours
from tests.export.toys import covey_json
from tests.parts import onnx_bytes
from tests.server.feedback.using import refused
from tests.sounds import RATE, class_folders, encoded, patch_model, tone, wav

SIDES = ("=left", "right, far")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    (folder / "net.onnx").write_bytes(patch_model())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_DATA_DIR", str(folder / "cache"))
        sounds = class_folders(folder / "data")
        covey_json("train", sounds, "--out", folder / "notes", "--backbone", folder / "net.onnx")
    pool_of(folder / "yard", finder=detector("yolov8", 96))
    several = Request(task="labels", classes=["red", "dark red", "blue"])
    add_models(folder / "tags", colours(folder / "tags.onnx", "Sigmoid"), several)
    for name, sign in (("crossed", -1), ("straight", 1)):
        nodes = [helper.make_node("MatMul", ["x", "w"], ["logits"])]
        source, weights = ("x", TensorProto.FLOAT, ["n", 2]), sign * np.eye(2)
        (folder / f"{name}.onnx").write_bytes(onnx_bytes(nodes, source, ["logits"], w=weights))
        rows = Request(classes=SIDES, columns="a,b", target="side")
        add_models(folder / "sides", [folder / f"{name}.onnx"], rows)
    pools = (folder / name for name in ("notes", "yard", "tags", "sides"))
    with Fleet(folder, *pools, "--k", 1, "--history") as fleet:
        fleet.add(1)
        until(lambda: all(pool["ready"] for pool in fleet.http.get("/v1/pools").json()))
        yield fleet


def ask(fleet, pool, **body):
    return fleet.http.post(f"/v1/pools/{pool}/predict", **body).json()


def test_sounds_are_played_exported_and_learnt_from(fleet, tmp_path):
    forms = [("ipod", "aac"), ("mp3", "mp3"), ("flac", "flac"), ("ogg", "libopus")]
    forms += [("webm", "libopus"), ("adts", "aac"), ("aiff", "pcm_s16be")]
    clips = [encoded(tone(1000, seed=i + 1), RATE, *form) for i, form in enumerate(forms)]
    clips.append(wav(tone(1000, 3, seed=20)))
    sent = [fleet.predict(clip)["id"] for clip in clips]
    played = call(fleet, "GET", f"history/{sent[2]}/playable")
    assert played.headers["content-type"] == "audio/wav" and played.content[:4] == b"RIFF"
    assert np.corrcoef(decode(played.content, RATE), decode(clips[2], RATE))[0, 1] > 0.99
    assert call(fleet, "GET", f"history/{sent[0]}/input").headers["content-type"] == "audio/mp4"
    assert call(fleet, "GET", f"history/{sent[0]}/thumbnail").content[1:4] == b"PNG"
    hums = [fleet.predict(wav(tone(300, seed=seed)))["id"] for seed in (1, 2)]
    body = [{"id": number, "label": "beep", "new": True} for number in sent]
    call(fleet, "POST", "labels", body + [{"id": number, "label": "hum"} for number in hums])
    fleet.covey("history", "--export", tmp_path)
    data = load_sounds(tmp_path, "measuring")
    assert set(clips) < set(data.inputs) and not data.skipped
    assert "New classes: beep" in fleet.covey("retrain").stderr
    said = [fleet.predict(wav(tone(hertz, seed=99)))["label"] for hertz in (300, 1000, 2500)]
    assert said == ["hum", "beep", "whistle"]


def test_rows_of_classes_are_exported_as_a_table_and_choose_the_member(fleet, tmp_path):
    body = []
    for a, b in np.random.default_rng(0).normal(size=(60, 2)).round(3).tolist():
        answer = ask(fleet, "sides", json={"b": b, "a": a})
        body.append({"id": answer["id"], "label": SIDES[a < b]})
    assert answer["voters"] == ["crossed"]
    assert call(fleet, "POST", "pools/sides/labels", body).is_success
    assert refused(call(fleet, "POST", "labels", body[:1])) == (404, "unknown_id")
    assert "no head to refit" in fleet.covey("retrain", "--pool", "sides").stderr
    assert ask(fleet, "sides", json={"a": 1, "b": 0})["label"] == SIDES[0]
    assert (
        "--task classes" in fleet.covey("history", "--pool", "sides", "--export", tmp_path).stdout
    )
    measured = fleet.covey("evaluate", tmp_path / "rows.csv", "--pool", "sides", "--json")
    assert (
        json.loads(measured.stdout)["accuracy"] == 1
        and ",=" not in (tmp_path / "rows.csv").read_text()
    )


def test_boxes_are_kept_with_their_regions_and_found_by_any_class(fleet):
    patches = {"red": (20, 30, 130, 140), "blue": (160, 10, 300, 120)}
    both, empty = (ask(fleet, "yard", content=scene((320, 160), p))["id"] for p in (patches, {}))
    assert ids(fleet, "pools/yard/history") == [empty, both]
    (item,) = items(fleet, "pools/yard/history", label="Blue")
    regions = sorted(item["answer"]["summary"]["regions"], key=lambda region: region["left"])
    assert [region["left"] for region in regions] == pytest.approx([20 / 320, 0.5], abs=0.02)
    assert item["priority"] > get(fleet, "pools/yard/history")["items"][0]["priority"]
    assert "1 red" in fleet.covey("history", "--pool", "yard").stdout
    for method, path in (("GET", "review"), ("POST", "retrain")):
        assert refused(call(fleet, method, f"pools/yard/{path}")) == (409, "cannot_label")


def test_several_labels_are_kept_and_found_by_any_one(fleet):
    pixels = np.array([(255, 0, 255), (0, 255, 0)], np.uint8).reshape(2, 1, 1, 3)
    mixed, dark = (ask(fleet, "tags", content=to_png(each))["id"] for each in pixels)
    for name, found in {"red": [mixed], "dark red": [dark], " Dark_Red": [dark]}.items():
        assert ids(fleet, "pools/tags/history", label=name) == found
    wildcard = call(fleet, "GET", "pools/tags/history", label="%")  # as a pattern, it finds both
    assert refused(wildcard) == (400, "unknown_class")
    assert items(fleet, "pools/tags/history")[1]["answer"]["summary"]["title"] == "red, blue"


@pytest.mark.parametrize("pool", ["tags", "yard"])
@pytest.mark.parametrize("typed", ["rde", "%"])
def test_a_mistyped_class_is_an_error_for_several_labels_and_boxes(fleet, pool, typed):
    for method in ("GET", "DELETE"):
        reply = call(fleet, method, f"pools/{pool}/history", label=typed)
        assert refused(reply) == (400, "unknown_class")
    assert ids(fleet, f"pools/{pool}/history", label="unfamiliar", until=1) == []


def test_a_class_that_goes_is_named_where_pools_cannot_be_compared(fleet, tmp_path):
    fewer = Request(task="labels", classes=["red", "dark red", "navy"])
    add_models(tmp_path / "tags", colours(tmp_path / "tags.onnx", "Sigmoid"), fewer)
    assert "no longer answer blue" in fleet.covey("deploy", tmp_path / "tags", "--dry-run").stdout


def test_labels_left_by_a_pool_of_another_kind_are_passed_over(fleet, tmp_path):
    fleet.covey("deploy", fleet.folder / "sides", "--pool", "reused")
    row = ask(fleet, "reused", json={"a": 1, "b": 0})["id"]
    assert call(fleet, "POST", "pools/reused/labels", [{"id": row, "label": SIDES[0]}]).is_success
    fleet.covey("undeploy", "reused")
    fleet.covey("deploy", fleet.folder / "notes", "--pool", "reused")
    clip = ask(fleet, "reused", content=wav(tone(300, seed=77)))["id"]
    assert call(fleet, "POST", "pools/reused/labels", [{"id": clip, "label": "hum"}]).is_success
    assert "an earlier pool's" in fleet.covey("retrain", "--pool", "reused", "--dry-run").stderr
    exported = fleet.covey("history", "--pool", "reused", "--export", tmp_path)
    assert f"Skipped {row}" in exported.stderr and "Wrote 1 " in exported.stdout
    fleet.covey("undeploy", "reused")


def test_a_clip_may_outlast_the_clients_own_timeout(fleet, tmp_path):
    (clip := tmp_path / "a.wav").write_bytes(wav(tone(300, 3, seed=5)))
    with Client(fleet.url) as client:
        asker = Asker(client, {})
        asker.pool()
        client._http.timeout = 0.2
        fleet.kill("coordinator", signal.SIGSTOP)
        threading.Timer(1.0, fleet.kill, ("coordinator", signal.SIGCONT)).start()
        assert asker.about_file(str(clip))["label"] == "hum"
