"""`covey audit` lists the labels that were changed first, and none of clean data."""

import shutil

import numpy as np
import pytest

from covey_core.pool import Scored
from covey_tasks import Boxes, Interval, SeveralLabels
from harness.fleet import DEMO
from tests.export.backbones import convolution
from tests.export.toys import covey, covey_json
from tests.server.feedback.using import KNOWN, picture


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    for colour in KNOWN:
        (tmp_path / "photos" / colour).mkdir(parents=True)
        for seed in range(20):
            (tmp_path / "photos" / colour / f"{colour}{seed}.png").write_bytes(
                picture(colour, seed)
            )
    return tmp_path / "photos"


def test_moved_and_copied_files_are_named_in_data_and_in_its_pool(tmp_path, photos):
    backbone = ("--backbone", convolution(tmp_path / "b.onnx"))
    assert "covey audit" not in covey("train", photos, "--out", tmp_path / "a", *backbone).stderr
    assert covey_json("audit", tmp_path / "a") == {"checked": 60, "suspects": []}

    slips = [("red", "blue"), ("blue", "green"), ("green", "blue")]
    wrong = {(str(shutil.move(photos / a / f"{a}0.png", photos / b)), b, a) for a, b in slips}
    copied = shutil.copy(photos / "green" / "green1.png", photos / "red")
    found = covey_json("audit", photos, *backbone)["suspects"]
    worst = {(each["file"], each["label"], each["likely"]) for each in found[:4]}
    assert worst == {*wrong, (str(copied), "red", "green")}
    original = str(photos / "green" / "green1.png")
    twins = {each["file"]: each["twin"] for each in found if each["twin"]}
    assert twins == {str(copied): original, original: str(copied)}
    assert [(e["likely"], e["doubt"]) for e in found if e["file"] == original] == [("green", 0)]

    assert "covey audit" in covey("train", photos, "--out", tmp_path / "b", *backbone).stderr
    assert covey_json("audit", tmp_path / "b")["suspects"] == found
    assert "are one input with two labels" in covey("audit", tmp_path / "b", "--limit", 1).stdout


def test_an_older_pool_names_its_samples_by_number():
    report = covey("audit", DEMO / "pool", "--limit", 2).stdout
    assert "no member was trained on" in report and report.count("\nsample ") == 2


def test_each_task_doubts_in_its_own_way():
    marks = np.array([[True, False], [True, False], [False, True]])
    several = Scored(np.array([[[0.9, 0.2], [0.8, 0.95], [0.1, 0.3]]]), marks)
    doubts = SeveralLabels(("dog", "rain")).reports.doubts(several)
    assert [doubt[:2] for doubt in doubts] == [(1, "dog, rain"), (2, "nothing")]
    intervals = Scored(np.array([[[0.0, 10.0]] * 3]), np.array([5.0, 12.0, 105.0]))
    assert Interval("y", 1.0).reports.doubts(intervals) == [(2, "5", 0.9)]
    assert Boxes(("cat",)).reports.doubts(intervals) is None
