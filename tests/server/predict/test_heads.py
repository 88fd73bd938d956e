"""Members that are heads on a shared backbone, and `unfamiliar` from their features."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

from covey_core.inputs.picture.decoding import to_png
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_tasks import Classes
from harness.fleet import Fleet, covey
from tests.parts import CLASSIFY, FLATTEN, onnx_bytes

COLOURS = np.array([(200, 30, 30), (30, 200, 30)])
BACKBONE = onnx_bytes(
    FLATTEN, ("pixels", TensorProto.UINT8, ["n", 1, 1, 3]), ["flat"], ballast=np.ones(250_000)
)


def head(gain):
    nodes = [*CLASSIFY, helper.make_node("Identity", ["flat"], ["features"])]
    w = gain * np.array([[1, -1], [-1, 1], [0, 0]])
    return onnx_bytes(
        nodes, ("flat", TensorProto.FLOAT, ["n", 3]), ["probabilities", "features"], w=w
    )


def draw(count, seed, colours=COLOURS):
    generator = np.random.default_rng(seed)
    labels = generator.integers(len(colours), size=count)
    pixels = np.clip(colours[labels] + generator.normal(0, 12, (count, 3)), 0, 255)
    return pixels.astype(np.uint8).reshape(count, 1, 1, 3), labels


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    with new_pool(folder / "pool", Classes(("red", "green"))) as editor:
        editor.set_samples(Samples.split(*draw(900, 0)))
        for gain in (0.02, 0.01, 0.005):
            editor.add_member(f"h{gain}", head(gain), PictureSpec(1, 1), backbone=BACKBONE)
    with Fleet(folder, folder / "pool", "--k", 2, "--standbys", 0) as fleet:
        fleet.add(2)
        yield fleet


@pytest.mark.parametrize("mode", ["all", "early", "cascade"])
def test_a_confident_answer_is_still_unfamiliar_at_the_stated_rate(fleet, tmp_path, mode):
    images, labels = draw(600, 1)
    np.savez(tmp_path / "test.npz", images=images, labels=labels)
    np.savez(tmp_path / "purple.npz", images=draw(30, 2, np.array([(220, 0, 220)]))[0])
    options = ["--foreign", tmp_path / "purple.npz", "--mode", mode, "--json"]
    measured = fleet.covey("evaluate", tmp_path / "test.npz", *options)
    assert "flatter" not in measured.stdout + measured.stderr
    record = json.loads(measured.stdout)
    assert (record["accuracy"], record["foreign_caught"]) == (1, 1)
    assert record["unfamiliar"] == pytest.approx(0.05, abs=0.03)
    assert fleet.predict(to_png(np.uint8([[(220, 0, 220)]])), mode=mode)["confidence"] > 0.95


def test_the_sheet_shows_the_wrong_pictures_worst_first(fleet, tmp_path):
    (tmp_path / "red").mkdir()
    for name, colour in {"right": (200, 0, 0), "bad": (0, 60, 0), "worst": (0, 255, 0)}.items():
        Image.new("RGB", (8, 8), colour).save(tmp_path / "red" / f"{name}.png")
    done = fleet.covey("evaluate", tmp_path, "--sheet", tmp_path / "sheet.png")
    assert done.stdout.index("worst.png") < done.stdout.index("bad.png")
    sheet = Image.open(tmp_path / "sheet.png")
    assert [sheet.getpixel((x, 100)) for x in (100, 300)] == [(0, 255, 0), (0, 60, 0)]


def test_a_new_head_ships_without_its_backbone_and_removal_spares_it(fleet):
    sent = fleet.metric("covey_download_bytes_total")
    assert 2 * len(BACKBONE) < sent < 2.1 * len(BACKBONE)
    covey("pool", "remove", fleet.pool, "h0.02")
    assert len(list(fleet.pool.glob("members/*"))) == 3
    Pool.open(fleet.pool).verify()
    assert [m["name"] for m in fleet.admin("POST", "reselect")["members"]] == ["h0.01", "h0.005"]
    assert 0 < fleet.metric("covey_download_bytes_total") - sent < 2000
    for names, cause in (
        (["h0.01", "h0.005"], "needs a member"),
        (["h0.01", "x"], "no member 'x'"),
    ):
        assert cause in covey("pool", "remove", fleet.pool, *names, check=False).stderr
    assert Pool.open(fleet.pool).names == ["h0.01", "h0.005"]
