"""A table from `covey train` to answers, through real processes."""

import csv
import io
import json
import math

import numpy as np
import pytest
from PIL import Image

from covey_core.pool import Pool
from covey_core.runner import Runner
from harness.fleet import Fleet, covey

TOWNS = ["east", "north", "west"]


def houses(count, seed):
    generator = np.random.default_rng(seed)
    area, town = generator.uniform(30, 200, count).round(1), generator.integers(3, size=count)
    price = 1500 * area + 40_000 * (town == 1) + generator.normal(0, 9000, count)
    return area, town, price.round(2)


def write(path, count, seed, banded=False):
    rows = [
        f"h{i},{area},{TOWNS[town]},{('=low', 'high')[int(price > 180_000)] if banded else price}"
        for i, (area, town, price) in enumerate(zip(*houses(count, seed), strict=True))
    ]
    path.write_text("\n".join(["id,Floor Area,town,price", *rows]))
    return path


def trained(folder, banded):
    data, pool = write(folder / "train.csv", 800, 0, banded), folder / "pool"
    options = ["--target", "price", "--out", pool, "--members", 4, "--epochs", 25, "--json"]
    report = json.loads(covey("train", data, *options).stdout)
    assert (report["task"], len(report["members"])) == ("classes" if banded else "interval", 4)
    return pool


@pytest.fixture(scope="module")
def intervals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intervals")
    with Fleet(folder, trained(folder, False), "--k", 3) as fleet:
        fleet.add(3, faulty=True)
        yield fleet


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    with Fleet(folder, trained(folder, True), "--k", 2) as fleet:
        fleet.add(2)
        yield fleet


def expected_intervals(fleet, voters, count, seed, coverage=0.95):
    """The voters' files, their median and the conformal correction, without the coordinator."""
    pool, (area, town, _) = Pool.open(fleet.pool), houses(count, seed)
    chosen = [pool.names.index(name) for name in voters]
    rows = np.stack([area, town], axis=1).astype(np.float32)
    vote = np.median([Runner(pool.model_path(pool.members[i])).run(rows) for i in chosen], axis=0)
    lower, upper = np.median(pool.calibration.outputs[chosen], axis=0).T
    scores = np.sort(np.maximum(lower - pool.calibration.labels, pool.calibration.labels - upper))
    return vote + scores[math.ceil((len(scores) + 1) * coverage) - 1] * np.array([-1, 1])


def bounds_of(answers):
    return np.array([[float(a["lower"]), float(a["upper"])] for a in answers])


def test_one_row_gets_the_corrected_median_in_the_targets_units(intervals):
    area, town, _ = houses(1, 1)
    row = {"floor_area": area[0], "TOWN": TOWNS[town[0]]}
    answer = intervals.http.post("/v1/predict", json=row, params={"coverage": 0.8}).json()
    expected = expected_intervals(intervals, answer["voters"], 1, 1, 0.8)
    assert bounds_of([answer]) == pytest.approx(expected, abs=1)
    assert (answer["estimate"], answer["coverage"]) == (pytest.approx(expected.mean(), abs=1), 0.8)
    assert intervals.ensemble()["method"] == "pareto"


def test_a_csv_longer_than_a_batch_is_answered_in_order_however_it_was_saved(intervals, tmp_path):
    clean = write(tmp_path / "rows.csv", 300, 1)
    lines = [";".join(line.split(",")[::-1]) for line in clean.read_text().splitlines()]
    text = "\r\n".join(["For sale", "", lines[0].replace("town", "TOWN"), *lines[1:], ";;;"])
    (tmp_path / "saved.CSV").write_text(text.replace(".", ","), "utf-8-sig")
    expected = expected_intervals(intervals, intervals.members(), 300, 1)
    for path in (clean, tmp_path / "saved.CSV"):
        answers = list(csv.DictReader(io.StringIO(intervals.covey("predict", path).stdout)))
        assert list(answers[0]) == ["id", "lower", "upper", "estimate", "coverage", "degraded"]
        assert [answer["id"] for answer in answers] == [f"h{i}" for i in range(300)]
        assert bounds_of(answers) == pytest.approx(expected, abs=1)


def test_a_bad_row_is_named_and_fails_alone(intervals, tmp_path):
    (tmp_path / "rows.csv").write_text("floor area,town\n50,east\n,east\n60,west\n")
    done = intervals.covey("predict", tmp_path / "rows.csv", "--json", check=False)
    assert done.returncode == 1
    assert "row 3: The column 'Floor Area' has no value" in done.stderr
    assert [a.get("code") for a in json.loads(done.stdout)] == [None, "missing_value", None]


def test_coverage_that_cannot_be_promised_is_refused_with_the_reason(intervals, tmp_path):
    for command in ("predict", "evaluate"):
        path = write(tmp_path / "rows.csv", 20, 1)
        done = intervals.covey(command, path, "--coverage", 0.999, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert "needs 999 calibration samples, and the pool has 99" in done.stderr


def test_evaluate_measures_coverage_and_width(intervals, tmp_path):
    path, plot = write(tmp_path / "test.csv", 300, 2), tmp_path / "plot.png"
    record = json.loads(intervals.covey("evaluate", path, "--json", "--plot", plot).stdout)
    lower, upper = expected_intervals(intervals, intervals.members(), 300, 2).T
    prices = houses(300, 2)[2]
    assert record["coverage"] == ((lower <= prices) & (prices <= upper)).mean() > 0.88
    assert record["width"] == pytest.approx((upper - lower).mean(), abs=1)
    assert (record["count"], record["failed"], record["accuracy"]) == (300, 0, None)
    assert Image.open(plot).format == "PNG"


def test_a_degraded_answer_is_corrected_for_those_who_answered(intervals):
    area, town, _ = houses(1, 3)
    row = {"Floor Area": area[0], "town": TOWNS[town[0]]}
    intervals.fault("d0", delay_ms=4000)
    try:
        answer = intervals.http.post("/v1/predict?timeout_ms=800", json=row).json()
    finally:
        intervals.fault("d0")
        intervals.settle()
    assert (answer["degraded"], len(answer["voters"])) == (True, 2)
    expected = expected_intervals(intervals, answer["voters"], 1, 3)
    assert bounds_of([answer]) == pytest.approx(expected, abs=1)


def test_a_reselected_ensemble_brings_its_own_correction(intervals, tmp_path):
    intervals.covey("reselect", "--k", 2, "--method", "random")
    try:
        path = write(tmp_path / "rows.csv", 5, 4)
        answers = json.loads(intervals.covey("predict", path, "--json").stdout)
    finally:
        intervals.covey("reselect", "--k", 3, "--method", "pareto")
        intervals.settle()
    assert len(answers[0]["voters"]) == 2
    expected = expected_intervals(intervals, answers[0]["voters"], 5, 4)
    assert bounds_of(answers) == pytest.approx(expected, abs=1)


def test_labels_come_as_text_that_a_spreadsheet_will_not_run(classes, tmp_path):
    (tmp_path / "rows.csv").write_text("label,floor area,town\n@a,35,east\n-1,195,north\n")
    printed = classes.covey("predict", tmp_path / "rows.csv", "--coverage", 0.9).stdout
    found = [
        (row["input label"], row["label"], row["label_set"], row["unfamiliar"])
        for row in csv.DictReader(io.StringIO(printed))
    ]
    assert found == [("'@a", "'=low", "'=low", "false"), ("-1", "high", "high", "false")]


def test_options_that_a_csv_cannot_show_point_to_json(classes, tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_text("floor area,town\n35,east\n")
    plain, asked = classes.covey("predict", rows), classes.covey("predict", rows, "--top", 2)
    assert asked.stdout == plain.stdout
    assert "Add --json" in asked.stderr and "--json" not in plain.stderr
    (answer,) = json.loads(classes.covey("predict", rows, "--top", 2, "--json").stdout)
    assert len(answer["top"]) == 2


def test_evaluate_measures_label_sets_on_a_table(classes, tmp_path):
    path = write(tmp_path / "test.csv", 200, 5, banded=True)
    record = json.loads(classes.covey("evaluate", path, "--coverage", 0.99, "--json").stdout)
    assert 0.9 < record["accuracy"] < record["coverage"]
    assert 1 < record["set_size"] < 1.6
    assert [c["count"] for c in record["classes"]] == np.bincount(
        houses(200, 5)[2] > 180e3
    ).tolist()
