"""The demo, and one real use of each extra's libraries, through the command.

scripts/other_pythons.sh runs this file. The suite, which covers it all in depth, does not.
"""

import json

import av
import numpy as np
import pytest
from PIL import Image

from harness.detectors import coco_folder, detector
from harness.fleet import DEMO, Fleet, covey
from harness.history import items, label, send
from harness.postgres import Postgres
from harness.streams import number_of, write_video
from tests.server.feedback.using import KNOWN, picture, pixels
from tests.sounds import RATE, class_folders, encoded, patch_model, tone


def run(*arguments):
    return json.loads(covey(*arguments, "--json").stdout)


@pytest.fixture
def photos(tmp_path):
    for colour in KNOWN:
        (tmp_path / "photos" / colour).mkdir(parents=True)
        for seed in range(10):
            (tmp_path / "photos" / colour / f"{seed}.png").write_bytes(picture(colour, seed))
    return tmp_path / "photos"


def train(data, *options):
    """With an empty cache, so that it is these libraries that convert each backbone."""
    pool, cache = data.with_name("pool"), str(data.with_name("cache"))
    covey("train", data, "--out", pool, *options, COVEY_DATA_DIR=cache)
    return pool


def test_the_demo():
    assert "selected ensemble" in covey("demo", "--exit", "--devices", 3).stdout


def test_heads_on_the_hubs_networks_learn_a_new_class_on_postgresql(photos, tmp_path):
    pool = train(photos, "--backbone=timm/resnet18.a1_in1k", "--backbone=facebook/dinov2-small")
    with Postgres() as postgres:
        options = ["--k", 1, "--history", "--database", postgres.new_database()]
        with Fleet(tmp_path, pool, *options) as fleet:
            fleet.add(1)
            Image.fromarray(pixels("red", 99)).save(tmp_path / "red.avif")
            assert "red" in fleet.covey("predict", tmp_path / "red.avif").stdout.split(": ")[1]
            yellow = send(fleet, [picture("yellow", seed) for seed in range(8)])
            label(fleet, dict.fromkeys(yellow, "yellow"), new=True)
            assert len(items(fleet, labelled=True)) == 8
            fleet.covey("retrain", "--force")
            assert fleet.predict(picture("yellow", 99))["label"] == "yellow"
            for page in ("/", "/docs", "/openapi.json", "/metrics", "/install/agent.whl"):
                assert fleet.http.get(page).is_success, page


def test_a_network_is_trained_whole_and_quantised(photos):
    pool = train(photos, "--recipe", "small", "--no-pretrained", "--epochs", 1, "--members", 1)
    covey("pool", "quantize", pool)
    assert len(run("pool", "show", pool)["members"]) == 2


def test_a_table_is_trained_on(tmp_path):
    areas = np.random.default_rng(0).uniform(50, 150, 120)
    rows = "".join(f"{area},{2 * area + area % 3}\n" for area in areas)
    (tmp_path / "rows.csv").write_text("area,price\n" + rows)
    pool = train(tmp_path / "rows.csv", "--target", "price", "--members", 2)
    assert len(run("pool", "show", pool)["members"]) == 2


def test_a_study_is_plotted(tmp_path):
    covey("study", DEMO / "pool", "--repeats", 2, "--out", tmp_path / "study")
    assert list((tmp_path / "study").glob("*.png"))


def test_sounds_are_trained_on_and_listened_to(tmp_path):
    (tmp_path / "net.onnx").write_bytes(patch_model())
    pool = train(class_folders(tmp_path / "data"), "--backbone", tmp_path / "net.onnx")
    (tmp_path / "a.flac").write_bytes(encoded(tone(2500, 2, seed=1), RATE, "flac", "flac"))
    with Fleet(tmp_path, pool, "--k", 1) as fleet:
        fleet.add(1)
        assert fleet.predict((tmp_path / "a.flac").read_bytes())["label"] == "whistle"
        heard = fleet.covey("predict", "--watch", tmp_path / "a.flac").stdout
        assert json.loads(heard.splitlines()[0])["label"] == "whistle"


def test_a_detector_is_added_scored_and_shown_a_video(tmp_path):
    (tmp_path / "one.onnx").write_bytes(detector("yolov8", 320))
    covey("pool", "add", tmp_path / "pool", tmp_path / "one.onnx")
    covey("pool", "score", tmp_path / "pool", coco_folder(tmp_path / "data", 12))
    with av.open(tmp_path / "a.mp4", "w") as container:
        write_video(container, [37] * 5)
    with Fleet(tmp_path, tmp_path / "pool") as fleet:
        fleet.add(1)
        seen = fleet.covey("predict", "--watch", tmp_path / "a.mp4").stdout
        assert number_of(json.loads(seen.splitlines()[0])) == 37
