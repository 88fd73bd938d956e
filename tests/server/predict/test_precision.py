"""`--precision`, through real devices, on pictures that the demo's pool has not seen."""

import json

import numpy as np
import pytest

from harness.fleet import ADMIN, DEMO, Fleet, covey, until
from harness.history import get
from harness.traffic import held_out

_, FILES, LABELS = held_out(600)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    options = ("--k", 2, "--standbys", 0, "--history", "--precision", 0.98)
    with Fleet(tmp_path_factory.mktemp("precision"), DEMO / "pool", *options) as fleet:
        fleet.add(2)
        yield fleet


def check(fleet, **query):
    """Answers are sure just as the ensemble says, and those are right about as often as asked."""
    promised, answers = fleet.ensemble()["precision"], []
    for start in range(0, len(FILES), 200):
        files = [("file", file) for file in FILES[start : start + 200]]
        answers += fleet.http.post("/v1/predict/batch", files=files, params=query).json()["results"]
    sure = np.array([answer["sure"] for answer in answers])
    expected = [a["confidence"] >= promised["threshold"] and not a["unfamiliar"] for a in answers]
    assert sure.tolist() == expected and 0.4 < sure.mean() < 0.9
    right = np.array([answer["index"] for answer in answers]) == LABELS
    assert right[sure].mean() >= 0.97 and right.mean() < 0.94
    return promised["threshold"]


def test_sure_answers_are_right_that_often_and_the_others_lead_the_queue(fleet):
    assert check(fleet) == check(fleet, mode="early", keep=False)
    queue = [item for item in get(fleet, "review", limit=30)["items"] if not item["random"]]
    assert {item["answer"]["sure"] for item in queue} == {False}
    assert "sure, and at least 98% of those" in " ".join(fleet.covey("status").stdout.split())
    data = ("evaluate", DEMO / "held_out.npz", "--limit", 100, "--json")
    measured = json.loads(fleet.covey(*data).stdout)
    assert measured["sure_accuracy"] > measured["accuracy"] and 0.4 < measured["sure"] < 0.9


def test_the_threshold_follows_a_cascade_a_restart_and_a_lost_voter(fleet):
    plain = fleet.ensemble()["precision"]["threshold"]
    fleet.covey("reselect", "--method", "cascade")
    assert fleet.ensemble()["mode"] == "cascade"
    cascade = check(fleet, keep=False)
    fleet.kill("coordinator")
    fleet.start()
    fleet.settle()
    assert fleet.ensemble()["precision"]["threshold"] == cascade
    fleet.kill("d1")
    until(lambda: len(fleet.members()) == 1)
    fleet.settle(1)
    assert plain not in (cascade, check(fleet, keep=False))


def test_too_much_is_not_promised_and_none_holds_nothing_back(fleet):
    said = fleet.covey("reselect", "--precision", 0.9999).stdout
    assert "No answer is sure" in said
    assert {fleet.predict(file)["sure"] for file in FILES[:20]} == {False}
    assert fleet.admin("POST", "reselect", precision=0)["precision"] is None
    assert fleet.predict(FILES[0])["sure"] is None


def test_another_task_says_why_not(interval_fleet):
    refusal = interval_fleet.http.post("/v1/admin/reselect", json={"precision": 0.9}, headers=ADMIN)
    assert refusal.status_code == 400 and "one class an input" in refusal.json()["error"]


def test_a_percentage_is_told_its_share():
    assert "such as 0.99 for 99%" in covey("reselect", "--precision", "99%", check=False).stderr
