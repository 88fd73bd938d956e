"""`covey train` with backbones from ONNX files, and `covey pool quantize` on its heads."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from covey_core.arrays import FEATURES, MAIN
from covey_core.datasets.pictures import load_dataset
from covey_core.pool import Pool
from covey_core.pool.scoring import score_all
from covey_core.runner import Runner
from covey_export.training.heads import features
from covey_export.training.heads.backbones import Source
from covey_export.training.heads.head_file import head_file
from covey_export.training.pictures import mobilenets
from covey_export.training.pictures.fitting import fit_member
from covey_export.training.pictures.recipes import Recipe
from covey_export.training.pictures.trainer import PictureTrainer, obtain
from tests.export.backbones import convolution, saved, transformer
from tests.export.toys import (
    COLOURS,
    covey,
    covey_json,
    covey_without,
    linear_model,
    refusal,
    write_folder,
)
from tests.selector.heads.fitting import fit_heads


@pytest.fixture
def photos(tmp_path):
    return write_folder(tmp_path / "photos", dict.fromkeys(COLOURS, 12), side=20)


@pytest.fixture
def train(tmp_path, photos):
    def arguments(*files, out="pool"):
        named = [part for file in files for part in ("--backbone", file)]
        return ["train", photos, "--out", tmp_path / out, *named]

    return arguments


@pytest.fixture
def runs(monkeypatch):
    """A list with an entry for each picture that a backbone was run on for its features."""
    seen = []

    class Counted(features.Runner):
        def run(self, *given):
            seen.append(1)
            return super().run(*given)

    monkeypatch.setattr(features, "Runner", Counted)
    return seen


def test_onnx_backbones_train_on_every_label_without_torch(tmp_path, photos, train):
    files = convolution(tmp_path / "conv.onnx"), transformer(tmp_path / "My vit.onnx")
    report = covey_without(["torch", "timm", "transformers", "huggingface_hub"], *train(*files))
    assert [m["name"] for m in report["members"]] == ["conv", "My-vit"]
    assert report["samples"] == 36 and all(m["accuracy"] > 0.9 for m in report["members"])
    pool, data = Pool.open(tmp_path / "pool"), load_dataset(photos)
    assert pool.is_out_of_fold and len(pool.training().labels) == 36
    assert pool.manifest.suggested.k == "auto"
    for member in pool.members:
        found = score_all(pool.runner(member), member.input, data.inputs)
        assert (found[MAIN].argmax(1) == data.labels).all()
        assert found[FEATURES] == pytest.approx(pool.training_features(member), rel=2e-3, abs=1e-3)
        assert member.backbone.sha256.encode() in pool.model_path(member).read_bytes()


def test_an_interrupted_run_says_how_to_resume_and_repeats_no_picture(
    tmp_path, photos, train, runs, monkeypatch
):
    file = convolution(tmp_path / "conv.onnx")

    class Interrupted(features.Runner):
        def run(self, *given):
            if len(runs) >= 20:
                raise KeyboardInterrupt
            return super().run(*given)

    with monkeypatch.context() as patch:
        patch.setattr(features, "cores", lambda: 1)
        patch.setattr(features, "Runner", Interrupted)
        assert "same command again" in refusal(*train(file))
    assert not (tmp_path / "pool").exists()
    runs.clear()
    first = covey_json(*train(file))
    assert len(runs) == 36 - 16
    second = covey_json(*train(file, out="again"))
    assert len(runs) == 20 and first["members"][0]["sha256"] == second["members"][0]["sha256"]
    shutil.copy(photos / "red" / "0.png", photos / "red" / "1.png")
    write_folder(photos.parent / "more", {"red": 1}, side=30)
    shutil.copy(photos.parent / "more" / "red" / "0.png", photos / "red" / "new.png")
    assert "have near duplicates" in covey(*train(file, out="grown")).stderr and len(runs) == 21
    covey_json(*train(convolution(file, seed=1), out="changed"))
    assert len(runs) == 21 + 37


def test_a_damaged_cache_is_rebuilt_or_named(tmp_path, train, covey_cache):
    file = convolution(tmp_path / "conv.onnx")
    covey_json(*train(file))
    next(covey_cache.glob("backbones-1/*.onnx")).write_bytes(b"damaged")
    covey_json(*train(file, out="b"))
    (covey_cache / "features-1.sqlite").write_bytes(b"damaged" * 99)
    assert "features-1.sqlite, cannot be used" in refusal(*train(file, out="c"))


def test_members_alone_only_sets_the_size_of_the_pool(tmp_path, train, monkeypatch):
    sources = [Source(n, str(convolution(tmp_path / f"{n}.onnx", ord(n)))) for n in "ab"]
    monkeypatch.setattr(
        PictureTrainer, "default_backbones", [Source("gone", "./gone.onnx"), *sources]
    )
    for size, names in ((1, ["a"]), (5, ["a", "b", "a.2", "b.2", "a.3"])):
        report = covey_json(*train(out=f"pool{size}"), "--members", size)
        assert [member["name"] for member in report["members"]] == names
        assert report["recipe"] == "heads" and "./gone.onnx" in report["warnings"][0]
    assert len(list((tmp_path / "pool5" / "members").iterdir())) == 5 + 2


def test_scratch_is_the_last_resort_and_is_said_plainly(train, monkeypatch):
    fitted = Recipe.fitted
    monkeypatch.setattr(PictureTrainer, "default_backbones", [Source("gone", "./gone.onnx")])
    monkeypatch.setattr(Recipe, "fitted", lambda recipe, count, _: fitted(recipe, count, 1))
    monkeypatch.setattr(mobilenets, "run_jobs", lambda jobs, _: fit_member(jobs[0], "cpu", int))
    assert "None of the backbones" in refusal(*train("./gone.onnx"))
    result = covey(*train(), "--members", 1, "--json")
    assert "Skipped the backbone ./gone.onnx" in result.stderr
    report = json.loads(result.stdout)
    assert report["recipe"] == "small" and "trained from scratch" in report["warnings"][0]


def test_what_is_no_backbone_is_named_with_its_cause(tmp_path, photos, train):
    identity = [helper.make_node("Identity", ["input"], ["out"])]
    nan = [helper.make_node("Log", ["input"], ["out"])]
    for file, cause in {
        photos / "red" / "0.png": "not an ONNX model",
        photos: "no config.json",
        saved(tmp_path / "rows.onnx", identity, {}, ("n", 7)): "It takes ?×7",
        convolution(tmp_path / "eight.onnx", batch=8): "N free or 1",
        saved(tmp_path / "nan.onnx", nan, {}, ("n", 3, 8, 8)): "NaN",
    }.items():
        assert cause in refusal(*train(file))
    assert "only one kind" in refusal(*train("a"), "--epochs", 3)
    assert "--members is 1" in refusal(*train("a", "b"), "--members", 1)


@pytest.mark.parametrize(
    ("shape", "element"),
    [
        (("n", 3, 8, 8), TensorProto.FLOAT),
        ((1, 3, 8, 8), TensorProto.FLOAT16),
        (("n", 3, "h", "w"), TensorProto.FLOAT),
        (("n", 8, 8, 3), TensorProto.UINT8),
    ],
)
def test_a_file_is_fed_as_it_expects(tmp_path, shape, element):
    nodes = [helper.make_node("Cast", ["input"], ["out"], to=TensorProto.FLOAT)]
    file = saved(tmp_path / "m.onnx", nodes, {}, shape, element)
    backbone = obtain(Source("m", str(file)), print)
    colour = np.array([200, 100, 50])
    found = Runner(backbone.path).run(np.full((2, *backbone.spec.shape), colour, np.uint8))
    if element != TensorProto.UINT8:
        colour = (colour / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert found == pytest.approx(np.stack([colour] * 2), abs=2e-3)
    assert onnx.load(backbone.path).graph.node[0].op_type == "Cast"


def test_a_file_is_fed_as_the_configuration_beside_it_says(tmp_path):
    nodes = [helper.make_node("Identity", ["input"], ["out"])]
    file, said = saved(tmp_path / "m.onnx", nodes, {}, ("n", 3, 8, 8)), []
    settings = {"size": 8, "do_normalize": True, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    backbone = obtain(Source("m", str(file)), said.append)
    assert Runner(backbone.path).run(np.zeros((1, 8, 8, 3), np.uint8)) == pytest.approx(-1)
    assert "preprocessor_config.json" in said[0]


def test_a_classifier_gives_what_its_last_layer_reads(tmp_path):
    file = linear_model(tmp_path / "m.onnx", np.ones((3, 5)), last="Softmax", metadata={})
    backbone = obtain(Source("m", str(file)), print)
    found = Runner(backbone.path).outputs(np.zeros((2, 8, 8, 3), np.uint8))
    assert list(found) == [MAIN]
    assert found[MAIN][1] == pytest.approx([-2.118, -2.036, -1.804], abs=1e-3)


@pytest.mark.parametrize(("count", "width"), [(40, 30), (301, 9000)])
def test_a_heads_file_answers_as_the_head_does_and_stays_small(count, width):
    generator, labels = np.random.default_rng(0), np.arange(count) % 3
    values = (generator.normal(size=(count, width)) + 0.1 * labels[:, None]).astype("f4")
    head = fit_heads({"a": values}, labels, 3)["a"].head
    file, new = head_file(head, {}), values + generator.normal(size=values.shape).astype("f4")
    assert len(file) < 1_500_000 and len(head.landmarks) == count
    assert Runner(file).run(new) == pytest.approx(head.probabilities(new), abs=1e-4)


@pytest.mark.parametrize("rescored", [False, True])
def test_an_int8_head_is_fitted_on_its_own_backbones_features(tmp_path, photos, train, rescored):
    covey_json(*train(convolution(tmp_path / "conv.onnx"), transformer(tmp_path / "vit.onnx")))
    if rescored:
        other = write_folder(tmp_path / "other", dict.fromkeys(COLOURS, 5), side=30)
        covey_json("pool", "score", tmp_path / "pool", other)
    report = covey_json("pool", "quantize", tmp_path / "pool")
    assert all(member["accuracy"]["after"] > 0.9 for member in report["members"])
    pool = Pool.open(tmp_path / "pool")
    assert [m.one_at_a_time for m in pool.members] == [False, False, False, True]
    for original, copy in zip(pool.members[:2], pool.members[2:], strict=True):
        own = score_all(pool.runner(copy), copy.input, load_dataset(photos).inputs)[FEATURES]
        errors = [np.abs(own - pool.training_features(m)).mean() for m in (copy, original)]
        assert errors[0] < errors[1] / 5
    assert "nothing to quantise" in refusal("pool", "quantize", tmp_path / "pool")


def test_scoring_leaves_out_what_the_heads_were_fitted_on(tmp_path, photos, train):
    noise = np.random.default_rng(0).integers(0, 255, (600, 600, 3), np.uint8)
    Image.fromarray(noise).save(photos / "red" / "large.png")  # the pool keeps it smaller
    version = covey_json(*train(convolution(tmp_path / "conv.onnx")))["version"]
    again = covey_json("pool", "score", tmp_path / "pool", photos)
    assert again["version"] == version and "keeps the scores it had" in str(again["warnings"])
    for name in COLOURS:
        for shade in range(4):
            Image.new("RGB", (9, 9 + shade), name).save(photos / name / f"new{shade}.png")
    mixed = covey_json("pool", "score", tmp_path / "pool", photos)
    assert mixed["samples"] == 12 and "fitted on 37 of these 49" in str(mixed["warnings"])


def test_a_folder_with_no_usable_picture_is_no_class(tmp_path, photos, train):
    (photos / "New folder").mkdir()
    (photos / "docs").mkdir()
    (photos / "docs" / "notes.txt").write_text("no picture")
    said = covey(*train(convolution(tmp_path / "conv.onnx"))).stderr
    assert "nothing usable: New folder, docs." in said and "notes.txt" in said
    pool = Pool.open(tmp_path / "pool")
    assert list(pool.task["names"]) == sorted(COLOURS)
    assert np.bincount(pool.training().labels).tolist() == [12, 12, 12]
