"""Data sets, `covey pool score` and its warnings, `covey pool show` and `covey pool quantize`."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import covey as covey_package
from covey_core.datasets.pictures import load_dataset
from covey_core.errors import BadInput
from covey_core.pool import Pool
from tests.export.toys import (
    COLOURS,
    answers,
    covey,
    covey_json,
    covey_without,
    files_in,
    linear_model,
    refusal,
    tinted,
    write_folder,
)

DEMO_POOL = Path(covey_package.__file__).parent / "demo_data" / "pool"


@pytest.fixture
def pool(tmp_path):
    covey_json("pool", "add", tmp_path / "pool", linear_model(tmp_path / "good.onnx"))
    return tmp_path / "pool"


def test_folders_are_matched_by_name_when_one_is_absent_or_empty(tmp_path, pool):
    data = write_folder(tmp_path / "d", {"Blue": 4, "red": 2, "unused": 0})
    report = covey_json("pool", "score", pool, data)
    assert report["members"][0]["accuracy"] == 1
    assert [(c["samples"], c["recall"]) for c in report["per_class"]] == [(2, 1), (0, None), (4, 1)]
    few, absent, _ = report["warnings"]
    assert "6 validation samples are too few" in few and "green" in absent


def test_stray_files_are_passed_over_and_unreadable_pictures_named(tmp_path, pool):
    data = write_folder(tmp_path / "d", {"red": 2, "green": 2})
    for stray in (".DS_Store", "red/._0.png", "red/Thumbs.db", "__MACOSX/red/0.png", "notes.txt"):
        (data / stray).parent.mkdir(parents=True, exist_ok=True)
        (data / stray).write_text("stray")
    picture = (data / "red" / "0.png").read_bytes()
    (data / "red" / "cut.png").write_bytes(picture[:80])
    (data / "loose.png").write_bytes(picture)
    (data / "red" / "day 2").mkdir()
    (data / "red" / "day 2" / "IMG.JPG").write_bytes(picture)
    result = covey("pool", "score", pool, data)
    assert "cut.png" in result.stderr and "Thumbs" not in result.stderr
    report = covey_json("pool", "score", pool, data)
    assert [Path(entry["path"]).name for entry in report["skipped"]] == ["loose.png", "cut.png"]
    assert report["samples"] == 5


def test_an_unknown_class_is_refused_and_the_scores_stay(tmp_path, pool):
    data = write_folder(tmp_path / "d", {"red": 2, "green": 2})
    covey_json("pool", "score", pool, data)
    before = files_in(pool)
    (data / "green").rename(data / "teal")
    assert "'teal'" in refusal("pool", "score", pool, data)
    assert files_in(pool) == before


def test_a_root_with_splits_is_scored_on_valid_and_says_so(tmp_path):
    for split, count in (("train", 1), ("valid", 2), ("Test", 3)):
        write_folder(tmp_path / "d" / split, {"red": count, "blue": count})
    covey_json("pool", "add", tmp_path / "p", linear_model(tmp_path / "m.onnx"))
    assert "using valid (4 files)" in covey("pool", "score", tmp_path / "p", tmp_path / "d").stderr
    assert Pool.open(tmp_path / "p").manifest.samples.count == 4


@pytest.mark.parametrize(
    "arrays",
    [
        {"labels": [2, 0, 1]},
        {"labels": [[2.0], [0.0], [1.0]]},
        {"labels": [0, 2, 1], "classes": ["BLUE", "green", "red"]},
        {"labels": [b"blue", b"red", b"green"]},
        {"labels": ["blue", "red", "green"], "classes": COLOURS},
    ],
    ids=str,
)
def test_every_form_of_labels_gives_the_same_classes(tmp_path, arrays):
    np.savez(tmp_path / "d.npz", images=tinted([2, 0, 1]), **arrays)
    assert load_dataset(str(tmp_path / "d.npz")).aligned_to(COLOURS).labels.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": tinted([0, 1]) / 255}, "'images'.*must be uint8"),
        ({"images": tinted([0, 1]).transpose(0, 3, 1, 2)}, "'images'.*N×H×W×3"),
        ({"labels": [0]}, "'labels'.*each of the 2"),
        ({"labels": [0, -1]}, "'labels'.*whole numbers"),
        ({"labels": [0, np.nan]}, "'labels'.*whole numbers"),
        ({"classes": ["a"]}, "'labels'.*from 0 to 0"),
        ({"classes": ["a", "a"]}, "'classes'.*twice"),
        ({"labels": np.array([0, None])}, "'labels'.*never unpickles"),
    ],
)
def test_a_bad_array_is_named_with_its_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "d.npz", **{"images": tinted([0, 1]), "labels": [0, 1], **arrays})
    with pytest.raises(BadInput, match=cause):
        load_dataset(str(tmp_path / "d.npz"))


def test_a_wrong_class_order_or_feed_is_pointed_out_without_torch_or_onnx(tmp_path, pool):
    # Only pixels in 0..255 outweigh this bias.
    raw = linear_model(tmp_path / "raw.onnx", np.eye(3), bias=[0, -10, -10])
    shuffled = linear_model(tmp_path / "shuffled.onnx", np.eye(3)[:, [1, 2, 0]])
    guessing = linear_model(tmp_path / "guessing.onnx", np.zeros((3, 3)))
    covey_json("pool", "add", pool, raw, shuffled, guessing)
    data = write_folder(tmp_path / "d", dict.fromkeys(COLOURS, 15))
    warnings = covey_without(["torch", "onnx"], "pool", "score", pool, data)["warnings"]
    named = {w.split()[0]: w for w in warnings if w.split()[1] == "scores"}
    assert set(named) == {"raw", "shuffled"}
    assert "but 100% with --preset keras." in named["raw"]
    assert "100% in another class order" in named["shuffled"]
    assert "'red' for 'green'" in named["shuffled"]
    mended = covey_json("pool", "add", pool, raw, "--preset", "keras", "--name", "mended")
    assert mended["members"][-1]["accuracy"] == 1


def test_show_reports_a_damaged_member(pool):
    assert covey_json("pool", "show", pool)["members"][0]["accuracy"] is None
    next(pool.glob("members/*")).write_bytes(b"damaged")
    assert "member good" in refusal("pool", "show", pool)


def test_an_int8_copy_is_smaller_as_accurate_and_scored_as_shipped(tmp_path):
    folder = shutil.copytree(DEMO_POOL, tmp_path / "pool")
    (result,) = covey_without(["torch"], "pool", "quantize", folder, "m01")["members"]
    pool = Pool.open(folder)
    copy, scored = pool.members[-1], pool.both_splits()
    assert (result["name"], result["size"]["after"]) == ("m01-int8", copy.size)
    assert copy.size < 0.6 * result["size"]["before"]
    assert result["accuracy"]["after"] == (scored.outputs[-1].argmax(1) == scored.labels).mean()
    assert result["accuracy"]["after"] == pytest.approx(result["accuracy"]["before"], abs=0.01)
    shipped = answers(folder, pool.samples().inputs[:50])
    assert shipped == pytest.approx(scored.outputs[-1, :50], abs=1e-6)
    model = onnx.load(pool.model_path(copy))
    assert (model.ir_version, [o.version for o in model.opset_import]) == (8, [17])
    assert "m01 and m01-int8 are near" in covey_json("pool", "show", folder)["warnings"][0]
    assert "nothing to quantise" in refusal("pool", "quantize", folder, "m01", "m01-int8")
    assert "no member 'm99'" in refusal("pool", "quantize", folder, "m99")


@pytest.mark.parametrize("last", ["Identity", "Softmax"])
def test_an_imported_member_is_quantised_once_the_pool_is_scored(tmp_path, last):
    pool = tmp_path / "pool"
    covey_json("pool", "add", pool, linear_model(tmp_path / "m.onnx", last=last))
    assert "covey pool score" in refusal("pool", "quantize", pool)
    covey_json("pool", "score", pool, write_folder(tmp_path / "d", dict.fromkeys(COLOURS, 4)))
    covey_json("pool", "quantize", pool)
    original, copy = Pool.open(pool).both_splits().outputs
    assert copy == pytest.approx(original, abs=0.02)
    assert copy.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_mis_fed_member_that_looks_shuffled_is_told_its_preset(tmp_path):
    pool, model = tmp_path / "pool", linear_model(tmp_path / "m.onnx")
    covey_json("pool", "add", pool, model, "--channel-order", "bgr")
    data = write_folder(tmp_path / "d", dict.fromkeys(COLOURS, 10))
    warning = covey_json("pool", "score", pool, data)["warnings"][0]
    assert warning.startswith("m scores 33%, but 100% with --preset plain.")
