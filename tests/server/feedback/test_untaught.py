"""From a pool with no labels to one that answers, with the default backbones and real devices."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_core.inputs.picture.decoding import to_png
from covey_selector.typical import typical_order
from covey_server.feedback.collecting import Looks
from harness.fleet import Fleet, until
from harness.history import call, get, ids, label


def yard(gate, seed):
    """A striped yard, in which a dark gate stands open or closed."""
    picture = np.tile(np.array([90, 160], np.int16).repeat(8), (96, 8))[..., None] + (0, 30, 0)
    if gate == "closed":
        picture[20:90, 30:100] = 20
    noise = np.random.default_rng(seed).integers(-6, 7, picture.shape)
    return to_png((picture + noise).astype(np.uint8))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("untaught"), None) as fleet:
        fleet.covey("create", "gate", "--classes", "open, closed")
        yield fleet


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"name": "gate", "classes": ["a", "b"]}, 409, "already"),
        ({"name": "x", "classes": ["a"]}, 400, "2 to 100 classes"),
        ({"name": "x", "classes": ["open", "Open"]}, 400, "named twice"),
        ({"name": "x", "classes": ["a", " "]}, 400, "no class name"),
        ({"name": "../x", "classes": ["a", "b"]}, 400, "cannot name a pool"),
    ],
)
def test_a_mistake_in_making_one_is_named(fleet, body, status, words):
    refusal = call(fleet, "POST", "pools", body)
    assert refusal.status_code == status and words in refusal.json()["error"]


def test_it_says_what_it_needs_wherever_it_is_asked(fleet, tmp_path):
    (pool,) = fleet.http.get("/v1/pools").json()
    assert pool["untaught"] and pool["task"]["names"] == ["open", "closed"]
    assert "no labels yet" in fleet.covey("status").stdout
    assert "no labels yet" in fleet.covey("reselect", "--k", 1, check=False).stderr
    assert "open, closed" in fleet.covey("retrain", check=False).stderr
    assert fleet.http.post("/v1/predict", content=b"no picture").status_code == 415
    assert fleet.predict(yard("open", 0), keep=False)["id"] is None
    assert fleet.http.get("/metrics").is_success and ids(fleet) == []


def test_it_keeps_varied_inputs_and_teaches_itself(fleet, tmp_path):
    shown = {fleet.predict(yard("open", seed))["id"]: "open" for seed in range(150)}
    for seed in range(6):
        (tmp_path / f"{seed}.png").write_bytes(yard("closed", seed))
    answers = json.loads(fleet.covey("predict", tmp_path, "--json").stdout)
    assert {answer["label"] for answer in answers} == {None}
    shown |= {answer["id"]: "closed" for answer in answers}
    assert sorted(ids(fleet)) == sorted(shown) and 8 <= len(shown) <= 18

    fleet.kill("coordinator")
    fleet.start()
    review = get(fleet, "review", limit=4)
    if review["teaching"]["advice"].count("most typical"):
        pytest.skip(f"the hub's weights cannot be had: {review['teaching']['advice']}")
    first = {item["id"]: shown[item["id"]] for item in review["items"]}
    assert set(list(first.values())[:2]) == {"open", "closed"}
    label(fleet, {number: name for number, name in shown.items() if name == "open"})
    teaching = get(fleet, "review")["teaching"]
    assert teaching["untaught"] and teaching["lacking"] == ["closed"]
    assert "more examples of closed" in teaching["advice"]

    fleet.agent("d0")
    label(fleet, {number: name for number, name in shown.items() if name == "closed"})
    until(lambda: get(fleet, "review")["teaching"]["state"] in ("taught", "failed"), 240, 0.5)
    assert get(fleet, "review")["teaching"]["state"] == "taught"
    fleet.settle()
    for gate in ("open", "closed"):
        answer = fleet.predict(yard(gate, 999))
        assert answer["label"] == gate and answer["id"]
    assert call(fleet, "POST", "rollback").json()["code"] == "no_rollback"

    fleet.kill("coordinator")
    fleet.start()
    fleet.settle()
    assert fleet.predict(yard("open", 1000))["id"]  # its history stays on, with no --history


def test_an_hour_of_one_look_leaves_twelve_copies_spread_out():
    looks, kept = Looks(), []
    for step in range(7200):
        digest, now = str(step).encode(), step / 2
        if looks.repeated(digest, np.zeros((4, 4, 3), np.uint8), now) is None:
            looks.note_kept(digest, str(step), now)
            kept.append(now)
    assert len(kept) == 12 and 40 < kept[-1] < 60
    assert looks.repeated(b"0", None, 4000) == "0"
    assert looks.repeated(b"new", np.full((4, 4, 3), 200, np.uint8), 4000) is None


@settings(max_examples=30)
@given(st.lists(st.integers(4, 20), min_size=2, max_size=6), st.integers(0, 99))
def test_each_look_is_offered_before_any_is_offered_again(sizes, seed):
    generator, looks = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    features = np.eye(16)[looks] + generator.normal(0, 0.01, (len(looks), 16))
    order = typical_order(features, [], 2 * len(sizes))
    for start in (0, len(sizes)):
        assert sorted(looks[order[start:][: len(sizes)]]) == list(range(len(sizes)))
    assert typical_order(features, order[:2], len(order) - 2) == order[2:]
