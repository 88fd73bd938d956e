"""What `covey train` says of flags that do nothing, and whether its advice leads anywhere."""

import json
import shutil
from pathlib import Path

import pytest

from covey_export.training import pipeline
from covey_export.training.base import TrainingOptions
from tests.export.backbones import convolution
from tests.export.toys import COLOURS, covey, covey_json, refusal, write_folder
from tests.sounds import class_folders


@pytest.fixture
def photos(tmp_path):
    return write_folder(tmp_path / "photos", dict.fromkeys(COLOURS, 3))


@pytest.fixture
def heads(tmp_path):
    return ["--out", tmp_path / "pool", "--backbone", convolution(tmp_path / "b.onnx")]


@pytest.mark.parametrize(
    ("data", "flags", "unused", "fits_heads"),
    [
        ("sounds", {"recipe": "paper"}, ["--recipe"], False),
        ("sounds", {"pretrained": True, "weights": Path("w")}, ["--pretrained", "--weights"], True),
        ("sounds", {"pretrained": False, "epochs": 2, "seed": 1}, [], False),
        ("photos", {"target": "y", "ignore": ("id",)}, ["--target", "--ignore"], True),
        ("photos", {"task": "labels", "epochs": 3}, ["--epochs"], True),
        ("photos", {"recipe": "paper", "members": 2, "task": "classes"}, [], False),
        (
            "t.csv",
            {"pretrained": False, "backbone": ("a",)},
            ["--backbone", "--no-pretrained"],
            False,
        ),
    ],
)
def test_each_flag_that_does_nothing_is_named(tmp_path, photos, data, flags, unused, fits_heads):
    if data == "sounds":
        class_folders(tmp_path / data)
    (tmp_path / "t.csv").write_text("x,y\n1,2\n")
    warnings, given = [], TrainingOptions(Path(), **flags)
    trainer, options = pipeline.choose(tmp_path / data, given, warnings.append)
    assert [warning.split()[1] for warning in warnings] == unused
    assert trainer.fits_heads(options) == fits_heads


def test_training_goes_on_after_such_a_flag(photos, heads):
    result = covey("train", photos, *heads, "--ignore", "id", "--json")
    assert "--ignore does nothing for pictures" in result.stderr
    assert json.loads(result.stdout)["samples"] == 9


def test_boxes_get_the_advice_to_classify_only_where_that_works(tmp_path, photos, heads):
    yolo = tmp_path / "yolo"
    shutil.copytree(photos / "red", yolo / "images")
    (yolo / "labels").mkdir()
    (yolo / "labels" / "0.txt").write_text("0 0.5 0.5 0.2 0.2")
    for more in ([], ["--task", "classes"]):
        said = refusal("train", yolo, *heads, *more)
        assert "does not train detectors" in said and "--task" not in said
    for split in ("train", "valid"):
        shutil.copytree(photos / "red", tmp_path / "coco" / split)
        (tmp_path / "coco" / split / "_annotations.coco.json").write_text("{}")
    assert "does not train detectors" in refusal("train", tmp_path / "coco", *heads)
    assert "boxes" not in covey("train", "--help").stdout

    (photos / "images").mkdir()
    (photos / "annotations.json").write_text("{}")
    assert "--task classes" in refusal("train", photos, *heads)
    assert covey_json("train", photos, *heads, "--task", "classes")["samples"] == 9


def test_a_lone_file_is_named_for_what_it_is(tmp_path, photos, heads):
    (tmp_path / "yard.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    archive = shutil.make_archive(tmp_path / "all", "zip", photos)
    rows = [f"{path.relative_to(photos)},{path.parent.name}" for path in photos.rglob("*.png")]
    (photos / "labels.csv").write_text("\n".join(["file,label", *rows]))
    for file, advice in {
        tmp_path / "yard.mp4": "Save its frames",
        archive: "Unpack it",
        photos / "red" / "0.png": "Give a folder of class folders",
        photos / "labels.csv": "give their folder",
    }.items():
        said = refusal("train", file, *heads)
        assert advice in said and "savez" not in said
    assert covey_json("train", photos, *heads)["samples"] == 9
