"""Taking a pool away: as a folder, as one file, and answering with no coordinator."""

import json

import numpy as np
import onnxruntime
import pytest

import covey
from covey_core.inputs.specs import Column, TableSpec
from covey_core.pool import Pool
from covey_core.pool.samples import Samples
from covey_core.pool.scoring import score
from covey_core.pool.transactions import new_pool
from covey_core.retraining import RetrainingOrder
from covey_export.training import retraining
from covey_tasks import Interval
from harness.fleet import DEMO, Fleet
from harness.history import call, label, send
from harness.traffic import held_out
from tests.export import toys
from tests.export.backbones import transformer
from tests.parts import bounds_model
from tests.server.feedback.using import COLOURS, picture, pixels, retrain
from tests.sounds import NOTES, class_folders, patch_model, tone, wav


def in_one_file(path, batch):
    session = onnxruntime.InferenceSession(path)
    assert len(session.get_inputs()) == 1
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    return classes, session.run(None, {"input": batch})[0]


def test_a_retrained_pool_leaves_whole_and_answers_as_it_was_served(heads, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    frames = np.stack([pixels(colour, 99, 37)[:30] for colour in (*COLOURS, (130, 130, 70))])
    options = ("--k", 2, "--method", "brier", "--precision", 0.8, "--history")
    with Fleet(tmp_path, heads, *options) as fleet, covey.Client(fleet.url) as client:
        fleet.add(2)
        yellow = send(fleet, [picture("yellow", seed) for seed in range(8)])
        label(fleet, dict.fromkeys(yellow, "yellow"), new=True)
        assert retrain(fleet)["state"] == "done"
        served = client.predict_batch(frames, mode="all", keep=False)
        for name in ("out", "out.onnx"):
            fleet.covey("export", tmp_path / name)
            assert fleet.covey("export", tmp_path / name, check=False).returncode == 1
        assert fleet.http.get("/v1/admin/export").status_code == 401
        assert call(fleet, "GET", "export/%2E%2E/covey.db").status_code == 404

    expected = np.array([answer.probabilities for answer in served])
    local = covey.load(tmp_path / "out").predict_batch(frames)
    assert np.array([answer.probabilities for answer in local]) == pytest.approx(expected, abs=1e-5)
    assert [(a.sure, a.unfamiliar) for a in local] == [(a.sure, a.unfamiliar) for a in served]
    assert {answer.sure for answer in local} == {True, False}
    classes, found = in_one_file(tmp_path / "out.onnx", frames)
    assert classes[3] == "yellow" and found == pytest.approx(expected, abs=1e-5)

    pool = Pool.open(tmp_path / "out")
    elsewhere = retraining.retrain(RetrainingOrder(str(pool.folder), pool.manifest_json, []))
    assert elsewhere.manifest == pool.manifest_json and len(pool.training().labels) == 68

    toys.covey_json("pool", "add", tmp_path / "again", tmp_path / "out.onnx")
    again = Pool.open(tmp_path / "again")
    said = score(again.runner(again.members[0]), again.input, frames[:4]).argmax(axis=1)
    assert [again.task["names"][index] for index in said] == list(COLOURS)


def test_an_int8_voter_in_one_file_ignores_the_rest_of_its_batch(heads, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    pool, backbone = tmp_path / "pool", transformer(tmp_path / "vit.onnx")
    toys.covey_json("train", heads.parent / "photos", "--out", pool, "--backbone", backbone)
    toys.covey_json("pool", "quantize", pool)
    toys.covey_json("pool", "remove", pool, "vit")
    toys.covey_json("export", tmp_path / "one.onnx", "--local", pool)
    frames = np.stack([pixels(colour, 0, 40) for colour in COLOURS])
    expected = np.array([a.probabilities for a in covey.load(pool).predict_batch(frames)])
    assert in_one_file(tmp_path / "one.onnx", frames)[1] == pytest.approx(expected, abs=1e-5)


def test_imported_voters_each_keep_their_own_crop_and_size(tmp_path):
    for side, preset in ((8, "torchvision"), (12, "keras-tf")):
        model = toys.linear_model(tmp_path / f"m{side}.onnx", shape=("n", 3, side, side))
        toys.covey_json("pool", "add", tmp_path / "pool", model, "--preset", preset)
    toys.covey_json("export", tmp_path / "one.onnx", "--local", tmp_path / "pool")
    frames = np.random.default_rng(0).integers(0, 256, (3, 20, 33, 3), np.uint8)
    expected = np.array(
        [a.probabilities for a in covey.load(tmp_path / "pool").predict_batch(frames)]
    )
    assert in_one_file(tmp_path / "one.onnx", frames)[1] == pytest.approx(expected, abs=1e-5)


def test_evaluating_locally_on_the_training_photos_is_warned_of(heads):
    found = toys.covey_json("evaluate", heads.parent / "photos", "--local", heads, "--limit", 9)
    assert "used to train" in found["warnings"][0]


def test_the_commands_answer_locally_as_the_fleet_does(demo_fleet, tmp_path):
    (tmp_path / "a.png").write_bytes(held_out()[1][0])
    arguments = ("predict", tmp_path / "a.png", "--top", 2, "--coverage", 0.9)
    local = toys.covey(*arguments, "--local", DEMO / "pool").stdout
    assert local == demo_fleet.covey(*arguments).stdout and "one of" in local
    arguments = ("evaluate", DEMO / "held_out.npz", "--limit", 60)
    local = toys.covey_json(*arguments, "--local", DEMO / "pool")
    assert (
        local["accuracy"] == json.loads(demo_fleet.covey(*arguments, "--json").stdout)["accuracy"]
    )
    with pytest.raises(covey.Unsupported):
        covey.load(DEMO / "pool").predict(b"no picture")
    toys.covey_json("export", tmp_path / "grey.onnx", "--local", DEMO / "pool")


def test_a_sound_is_answered_window_by_window(tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    (tmp_path / "net.onnx").write_bytes(patch_model())
    pool, sounds = tmp_path / "pool", class_folders(tmp_path / "sounds")
    toys.covey_json("train", sounds, "--out", pool, "--backbone", tmp_path / "net.onnx")
    answer = covey.load(pool).predict(wav(tone(NOTES["hum"], 3)))
    assert {window["label"] for window in answer.windows[1:]} == {answer.label} == {"hum"}
    toys.covey_json("export", tmp_path / "one.onnx", "--local", pool)
    window = tone(NOTES["hum"])[None].astype(np.float32)
    classes, found = in_one_file(tmp_path / "one.onnx", window)
    assert classes[found.argmax()] == "hum"


def test_intervals_answer_locally_and_say_why_they_make_no_one_file(tmp_path):
    rows = np.stack([np.linspace(50, 150, 60), np.zeros(60)], axis=1).astype(np.float32)
    with new_pool(tmp_path / "pool", Interval("price", 60.0, 0.9)) as pool:
        pool.add_member("w", bounds_model(3), TableSpec((Column("area"), Column("side"))))
        pool.set_samples(Samples(rows, 2 * rows[:, 0] + 1, np.arange(60) < 40, kind="table"))
    good, bad = covey.load(tmp_path / "pool").predict_batch([{"area": 60, "side": 0}, {"area": 1}])
    assert good.estimate == pytest.approx(120) and isinstance(bad, covey.BadInput)
    assert "as a folder" in toys.refusal(
        "export", tmp_path / "a.onnx", "--local", tmp_path / "pool"
    )
    assert ".onnx" in toys.refusal("export", tmp_path / "a.tflite", "--local", tmp_path / "pool")
    assert [path.name for path in tmp_path.iterdir()] == ["pool"]
