"""From labels to a pool that serves: with heads, without, and for intervals."""

import csv
import json
import os
import pty
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from covey_core.inputs.specs import Column, TableSpec
from covey_core.pool import Pool
from covey_core.pool.manifest import data_file
from covey_core.pool.samples import CHOSEN, DRAWN, Samples
from covey_core.pool.transactions import new_pool
from covey_core.retraining import HistoryLabel, RetrainingOrder
from covey_export.training import retraining
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.startup import first_policy
from covey_server.feedback.comparison import compare
from covey_tasks import Interval
from harness.fleet import ADMIN_TOKEN, DEMO, Fleet, environment
from harness.history import call, get, items, label, send
from harness.traffic import held_out
from tests.parts import bounds_model
from tests.server.feedback.using import KNOWN, picture, refused, retrain


def test_a_new_class_is_learnt_under_traffic_and_rolled_back(fleet, heads):
    assert refused(call(fleet, "POST", "retrain")) == (409, "no_labels")
    first, *rest = send(fleet, [picture("yellow", seed) for seed in range(12)])
    fleet.covey("label", first, "yellow", "--new")
    label(fleet, dict.fromkeys(rest, "yellow"))
    send(fleet, [picture("yellow", seed) for seed in range(100, 700, 60)])
    waiting = {i["id"]: i["priority"] for i in items(fleet, "review") if not i["random"]}
    before, sent = fleet.ensemble(), fleet.metric("covey_download_bytes_total")
    with ThreadPoolExecutor(1) as thread:
        job, said = thread.submit(fleet.covey, "retrain"), set()
        while not job.done():
            said.add(fleet.predict(picture("blue", 0))["label"])
    assert said == {"blue"} and "New classes: yellow" in job.result().stderr
    assert "are of the new classes to tell" in job.result().stdout
    assert fleet.predict(picture("yellow", 99))["label"] == "yellow"
    assert [fleet.predict(picture(colour, 99))["label"] for colour in KNOWN] == list(KNOWN)
    doubts = [item["priority"] for item in items(fleet) if item["id"] in waiting]
    assert max(doubts) < min(waiting.values())
    hashes = [member["sha256"] for member in fleet.ensemble()["members"]]
    new_heads = sum(next(fleet.state.rglob(f"{name}.onnx")).stat().st_size for name in hashes)
    assert fleet.metric("covey_download_bytes_total") - sent == new_heads
    assert len(Pool.open(heads).task["names"]) == 3
    fleet.covey("rollback")
    assert fleet.ensemble()["pool"] == before["pool"]
    assert fleet.predict(picture("yellow", 99))["label"] in KNOWN


def test_a_clearly_worse_model_is_refused_unless_forced(fleet):
    for colour, wrong in (("red", "green"), ("green", "red")):
        send(fleet, [picture(colour, seed) for seed in range(120)])
        hard = [i["id"] for i in items(fleet, labelled=False, label=colour) if not i["random"]]
        label(fleet, dict.fromkeys(hard, wrong))
    before = fleet.ensemble()["pool"]
    done = fleet.covey("retrain", "--json", check=False)
    job = json.loads(done.stdout)
    assert (done.returncode, job["state"], fleet.ensemble()["pool"]) == (1, "refused", before)
    assert "clearly worse" in done.stderr and "--force" in done.stderr
    found = job["comparison"]
    assert (found["count"], found["old"]) == (60, 1)  # the pool's own, and none of the hard ones
    assert found["low"] < found["new"] - found["old"] < found["high"] < 0
    assert found["changed"] == found["worse"] > 20 and found["examples"][0]["new"] != "blue"
    assert retrain(fleet, force=True)["state"] == "done"
    assert fleet.predict(picture("red", 999))["label"] == "green"
    assert fleet.admin("POST", "rollback")["pool"] == before


def test_a_dry_run_compares_on_the_random_share_too_and_changes_nothing(fleet):
    send(fleet, [picture("blue", seed) for seed in range(150)])
    queue, before = items(fleet, "review"), fleet.ensemble()["generation"]
    label(fleet, {item["id"]: "blue" for item in queue})
    job = retrain(fleet, dry_run=True)
    assert (job["state"], fleet.ensemble()["generation"]) == ("compared", before)
    assert job["comparison"]["count"] == 60 + sum(item["random"] for item in queue)


def test_hard_labels_never_calibrate_and_one_taken_back_is_unlearnt(heads, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    old = Pool.open(shutil.copytree(heads, tmp_path / "pool"))
    lessons = [(picture("red", seed), "red", seed < 3) for seed in range(10)]
    new = relearnt(old, lessons)
    samples = new.samples()
    assert samples.origins[60:].tolist() == [DRAWN] * 3 + [CHOSEN] * 7
    assert samples.calibration[60:].tolist() == new.fair[60:].tolist() == [True] * 3 + [False] * 7
    assert [m.cost_ms for m in new.members] == [m.cost_ms for m in old.members]
    assert len(relearnt(new, lessons[:4]).training().labels) == 64


def test_a_new_class_may_cost_the_others_a_little_but_not_one_of_them(heads, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    old = Pool.open(shutil.copytree(heads, tmp_path / "pool"))
    found = {}
    for colour in ("yellow", "red"):
        lessons = [(picture(colour, seed), "new", False) for seed in range(150)]
        pools = old, relearnt(old, lessons)
        found[colour] = compare(*(Ranking(first_policy(p), p, "") for p in pools), [])["verdict"]
    assert found == {"yellow": "cannot_tell", "red": "worse"}


def test_without_heads_it_reselects_and_says_so(tmp_path):
    _, pictures, labels = held_out()
    with Fleet(tmp_path, DEMO / "pool", "--k", 1, "--history") as fleet:
        fleet.add(1)
        before = fleet.ensemble()
        odd, *sent = send(fleet, pictures[:31])
        label(fleet, {odd: "hat"}, new=True)
        assert "cannot learn a new class" in retrain(fleet)["error"]
        names = [before["task"]["names"][index] for index in labels[1:31]]
        label(fleet, dict(zip(sent, names, strict=True)))
        job = retrain(fleet)
        assert job["state"] == "done" and fleet.ensemble()["pool"] != before["pool"]
        assert "no head to refit, so the 30 labels" in job["notes"][0] and "hat" in job["notes"][1]


def test_intervals_are_labelled_exported_and_calibrated_anew(tmp_path):
    generator = np.random.default_rng(0)
    spec = TableSpec((Column("area"), Column("side", ("north", "=south"))))
    rows = np.stack([generator.uniform(50, 150, 60), generator.integers(2, size=60)], axis=1)
    prices = 2 * rows[:, 0] + generator.normal(0, 1, 60)
    with new_pool(tmp_path / "pool", Interval("price", 60.0, 0.9)) as pool:
        for width in (3, 20):
            pool.add_member(f"w{width}", bounds_model(width), spec)
        pool.set_samples(Samples(rows.astype(np.float32), prices, np.arange(60) < 40, kind="row"))
    with Fleet(tmp_path, tmp_path / "pool", "--k", 1, "--history") as fleet:
        fleet.add(1)
        asked = [{"area": 50 + i / 4, "side": ("north", "=south")[i % 2]} for i in range(400)]
        truth = {}
        for part in (asked[:200], asked[200:]):
            results = fleet.http.post("/v1/predict/batch", json=part).json()["results"]
            for row, answer in zip(part, results, strict=True):
                truth[answer["id"]] = 2 * row["area"] + (19 if len(truth) % 2 else -19)
        first = next(iter(truth))
        assert call(fleet, "GET", f"history/{first}/input").json() == asked[0]
        bad = [{"id": first, "label": "1,5"}]
        assert refused(call(fleet, "POST", "labels", bad)) == (400, "bad_value")
        assert f"{first}: -2.5." in fleet.covey("label", first, "-2.5").stdout
        assert len(items(fleet, "review")) == 399
        label(fleet, truth)
        assert get(fleet, "review")["accuracy"]["value"] == 0
        fleet.covey("history", "--export", tmp_path / "out")
        with (tmp_path / "out" / "rows.csv").open(newline="") as file:
            header, *table = csv.reader(file)
        assert header == ["area", "side", "price"] and len(table) == 400
        assert sorted(float(row[2]) for row in table) == pytest.approx(sorted(truth.values()))
        assert not any(cell.startswith("=") for row in table for cell in row)
        job = retrain(fleet)
        assert (job["state"], job["comparison"]["verdict"]) == ("done", "better"), job
        answer = fleet.http.post("/v1/predict", json=asked[0]).json()
        assert [answer["lower"], answer["upper"]] == pytest.approx([81, 119], abs=0.01)


@pytest.fixture
def copy(heads, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    return Pool.open(shutil.copytree(heads, tmp_path / "pool"))


def relearnt(pool, labels):
    order = RetrainingOrder(
        str(pool.folder), pool.manifest_json, [HistoryLabel(*x) for x in labels]
    )
    return Pool(pool.folder, retraining.retrain(order).manifest)


def test_the_same_labels_again_give_the_same_pool(copy):
    lessons = [(picture("yellow", seed), "yellow", seed < 2) for seed in range(6)]
    first = relearnt(copy, lessons)
    assert copy.version != first.version == relearnt(first, lessons).version


def test_a_mistyped_class_goes_with_its_last_label(copy):
    slips = [(picture("yellow", 0), "yelow", False), (picture("red", 10**6), "rde", False)]
    wrong = relearnt(copy, slips)
    mended = relearnt(wrong, [(picture("yellow", 0), "yellow", False)])
    assert list(wrong.task["names"][3:]) == ["rde", "yelow"]
    assert list(mended.task["names"]) == [*copy.task["names"], "yellow"]
    assert mended.training().labels.tolist() == [*copy.training().labels, 3]


def test_a_correction_of_the_pools_own_label_can_be_taken_back(copy):
    own, other = (picture("red", 10**6), "blue", False), (picture("red", 1), "red", False)
    corrected = relearnt(relearnt(copy, [own]), [own, other])
    assert np.bincount(corrected.training().labels).tolist() == [21, 20, 20]
    assert np.bincount(relearnt(corrected, [other]).training().labels).tolist() == [20, 20, 21]


def test_a_pool_that_swaps_a_class_gets_no_allowance_and_the_loss_is_named(copy):
    old = relearnt(copy, [(picture("yellow", seed), "yellow", True) for seed in range(12)])
    new = relearnt(copy, [(picture((0, 0, 0), seed), "black", False) for seed in range(12)])
    found = compare(*(Ranking(first_policy(p), p, "") for p in (old, new)), [])
    assert (found["verdict"], found["count"], found["worse"]) == ("worse", 72, 12)
    assert found["text"].endswith("It can no longer answer yellow.")


def test_uploaded_training_pictures_do_not_replace_the_out_of_fold_scores(fleet, heads):
    before = fleet.ensemble()["pool"]
    done = fleet.covey("reselect", "--data", heads.parent / "photos")
    assert "fitted on 60 of these 60 pictures" in done.stdout + done.stderr
    assert fleet.ensemble()["pool"] == before


def test_taking_back_the_only_label_of_a_class_unlearns_the_class_and_its_picture(fleet):
    for forget in ("undo", "delete"):
        (number,) = send(fleet, [picture("yellow", 5)])
        label(fleet, {number: "yellow"}, new=True)
        assert retrain(fleet, force=True)["state"] == "done"
        assert "yellow" in fleet.ensemble()["task"]["names"]
        if forget == "undo":
            label(fleet, {number: None})
        else:
            assert call(fleet, "DELETE", f"history/{number}").is_success
        assert retrain(fleet)["state"] == "done"
        folder = fleet.state / "pools"
        pool = Pool(folder, (folder / f"{fleet.ensemble()['pool']}.json").read_bytes())
        assert sorted(pool.task["names"]) == sorted(KNOWN)
        assert picture("yellow", 5) not in [*pool.samples().inputs, *pool.training().inputs]
        assert refused(call(fleet, "POST", "retrain")) == (409, "no_labels")


def test_without_heads_the_last_label_can_be_taken_back_too(tmp_path):
    _, pictures, _ = held_out()
    old = Pool.open(shutil.copytree(DEMO / "pool", tmp_path / "pool"))
    new = relearnt(old, [(pictures[0], old.task["names"][0], True)])
    assert new.manifest.samples.count == old.manifest.samples.count + 1
    assert relearnt(new, []).samples().labels.tolist() == old.samples().labels.tolist()


def test_a_retraining_stores_only_its_new_input_and_that_inputs_features(copy):
    labels = [(picture("red", seed), "red", False) for seed in range(3)]
    first = relearnt(copy, labels[1:])
    second = relearnt(first, labels)  # an older answer gets its label later
    for old, new, count in ((copy, first, 2), (first, second, 1)):
        *shared, added = new.manifest.training.inputs
        assert tuple(shared) == old.manifest.training.inputs
        assert new.manifest.samples.inputs == new.manifest.training.inputs
        assert len(new.rows(added, "inputs")) == count
        for before, after in zip(old.members, new.members, strict=True):
            assert after.training_features[:-1] == before.training_features
            assert np.load(new.folder / data_file(after.scores)).files == ["outputs"]


def test_a_deploy_says_that_it_drops_what_was_learnt_and_offers_to_keep_it(fleet, heads):
    first = fleet.ensemble()["pool"]
    label(fleet, dict.fromkeys(send(fleet, [picture("red", seed) for seed in range(5)]), "red"))
    assert retrain(fleet)["state"] == "done"
    taught = fleet.ensemble()["pool"]
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin:
        asked = subprocess.run(
            [sys.executable, "-m", "covey", "deploy", heads, "--state", fleet.state],
            stdin=stdin,
            capture_output=True,
            text=True,
            env=environment(COVEY_ADMIN_TOKEN=ADMIN_TOKEN),
        )
    assert "Teach it those labels first?" in asked.stderr and "5 of them" in asked.stdout
    assert fleet.http.get("/v1/pools").json()[0]["reviewed"]
    rollbacks = 2 + (fleet.ensemble()["pool"] != taught)

    warned = fleet.covey("deploy", heads)
    assert "would drop that" in warned.stderr and "`covey retrain`" in warned.stdout
    assert fleet.ensemble()["pool"] == Pool.open(heads).version
    assert "drop" not in fleet.covey("deploy", heads).stderr
    for _ in range(rollbacks):
        fleet.admin("POST", "rollback")
    assert fleet.ensemble()["pool"] == first
