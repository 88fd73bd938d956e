import json

import numpy as np
import pytest
from PIL import Image

from covey.evaluation import drawing
from covey.evaluation.report import as_text, summarise
from covey.evaluation.sending import Outcome
from covey_core.errors import TimedOut
from covey_core.pool import Pool
from covey_tasks import Classes
from harness.traffic import direct_outputs, held_out


def test_evaluate_agrees_with_the_members_run_directly(demo_fleet, tmp_path):
    images, _, labels = held_out()
    np.savez(tmp_path / "test.npz", images=images, labels=labels)
    options = ["--coverage", 0.95, "--plot", tmp_path / "plot.png", "--json"]
    record = json.loads(demo_fleet.covey("evaluate", tmp_path / "test.npz", *options).stdout)
    outputs = direct_outputs()
    right = np.mean([outputs[name] for name in demo_fleet.members()], axis=0).argmax(1) == labels
    assert (record["count"], record["accuracy"]) == (200, right.mean())
    assert [c["recall"] for c in record["classes"]] == [
        right[labels == c].mean() for c in range(10)
    ]
    assert (record["failed"], record["degraded"], record["member_runs"]) == (0, 0, 3)
    assert record["accuracy"] < record["coverage"]
    assert 1 < record["set_size"] < 2
    assert 0 < record["latency_ms"]["p50"] <= record["latency_ms"]["p99"]
    assert Image.open(tmp_path / "plot.png").format == "PNG"


def test_a_limit_samples_across_class_folders_matched_by_name(demo_fleet, tmp_path):
    names = Pool.open(demo_fleet.pool).task["names"]
    for index, (picture, label) in enumerate(zip(*held_out()[1:], strict=True)):
        (tmp_path / names[label].upper()).mkdir(exist_ok=True)
        (tmp_path / names[label].upper() / f"{index}.png").write_bytes(picture)
    (tmp_path / names[0].upper() / "broken.png").write_text("no picture")
    done = demo_fleet.covey("evaluate", tmp_path, "--limit", 60, "--mode", "cascade", "--json")
    record = json.loads(done.stdout)
    assert (record["count"], record["skipped"]) == (60, 1)
    assert "broken.png" in done.stderr
    assert record["accuracy"] > 0.75
    assert sum(c["count"] > 0 for c in record["classes"]) >= 9
    assert 1 <= record["member_runs"] < 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rows.csv"], "takes pictures"),
        (["test.npz", "--mode", "early", "--coverage", 0.9], "Use mode=all"),
        (["test.npz", "--plot", "plot.doc"], ".png, .svg, .pdf"),
    ],
)
def test_what_cannot_be_measured_gets_one_message(demo_fleet, tmp_path, arguments, cause):
    np.savez(tmp_path / "test.npz", images=held_out()[0], labels=held_out()[2])
    done = demo_fleet.covey("evaluate", tmp_path / arguments[0], *arguments[1:], check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_failed_and_degraded_requests_are_counted_and_shown():
    lost = [{"member": "m1", "device": "d1"}, {"member": "m2", "device": None}]
    answer = {"label": "a", "index": 0, "confidence": 0.75, "unfamiliar": None}
    answer |= {"voters": ["m0"], "missing": lost, "degraded": True}
    outcomes = [Outcome(0, answer, 0.002), Outcome(1, answer, 0.004), Outcome(2, TimedOut(""), 5)]
    report = summarise(outcomes, Classes(("a", "b", "c")), np.array([0, 1, 0]), "xyz")
    record = report.value
    assert (record["accuracy"], record["calibration_error"]) == (0.5, 0.25)
    assert (record["member_runs"], record["latency_ms"]["p50"]) == (2, 3)
    assert [c["recall"] for c in record["classes"]] == [1, 0, None]
    assert record["confusion"] == [[1, 0, 0], [1, 0, 0], [0, 0, 0]]
    assert [(w["file"], w["label"], w["answer"]) for w in record["wrong"]] == [("y", "b", "a")]
    assert "3: 2 degraded, 1 failed (1 deadline_exceeded)" in as_text(report)


def test_a_sheet_draws_letters_beyond_ascii(tmp_path):
    if drawing._font(13).getname()[0] == "Aileron":
        pytest.skip("This system has no font.")
    for letter in "éя":
        drawing.draw_sheet([(held_out()[1][0], [letter])], tmp_path / f"{ord(letter)}.png")
    assert len({file.read_bytes() for file in tmp_path.iterdir()}) == 2
