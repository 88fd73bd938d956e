"""Pool folders that are swapped, moved or rotten, disks that fail, and too few labels."""

import json
import shutil

import numpy as np
import pytest

from covey_core.inputs.specs import Column, TableSpec
from covey_core.pool import Pool
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_tasks import Interval
from harness.fleet import ADMIN, DEMO, Fleet, covey, until
from harness.traffic import direct_outputs, held_out
from tests.parts import bounds_model

PICTURE = held_out()[1][0]
ROW = {"area": 100, "rooms": 1}


@pytest.fixture
def fleet(tmp_path):
    shutil.copytree(DEMO / "pool", tmp_path / "pool")
    with Fleet(tmp_path, tmp_path / "pool", "--k", 1, "--standbys", 0) as fleet:
        fleet.add(1, faulty=True)
        yield fleet


def restart(fleet):
    fleet.kill("coordinator")
    fleet.start()
    until(lambda: fleet.http.get("/readyz").is_success)


def post(fleet, path, **body):
    return fleet.http.post(f"/v1/admin/{path}", json=body, headers=ADMIN)


def rot(path):
    path.write_bytes(path.read_bytes()[::-1])


def price_pool(folder, unit):
    rows = np.stack([np.linspace(50, 150, 90), np.ones(90)], axis=1).astype(np.float32)
    with new_pool(folder, Interval("price", 60.0 * unit, 0.9)) as pool:
        pool.set_samples(Samples.split(rows * unit, 2.0 * unit * rows[:, 0]))
        # As covey 0.1 stored it, in the target's units.
        spec, tolerance = TableSpec((Column("area"), Column("rooms"))), 0.063 * unit
        pool.add_member("w", bounds_model(4 * unit), spec, tolerance=tolerance)
    return folder


def test_a_pool_that_was_rolled_back_stays_out_until_it_is_asked_for(fleet):
    good, best = fleet.ensemble()["pool"], fleet.members()[0]
    covey("pool", "remove", fleet.pool, best)
    rejected = fleet.admin("POST", "reselect")["pool"]
    assert rejected != good and fleet.members() != [best]
    fleet.admin("POST", "rollback")
    after = fleet.admin("POST", "reselect", k=1, method="brier")
    assert after["pool"] == good and "--take-up" in after["warnings"][-1]
    restart(fleet)
    assert fleet.admin("POST", "reselect")["pool"] == good
    assert json.loads(fleet.covey("reselect", "--take-up", "--json").stdout)["pool"] == rejected
    assert fleet.ensemble()["warnings"] == []


def test_a_repeated_change_is_harmless_if_it_says_what_it_expects(fleet):
    for method in ("brier", "mdm"):
        seen = fleet.admin("POST", "reselect", method=method)["generation"]
    assert post(fleet, "rollback", generation=seen).json()["method"] == "brier"
    for path in ("rollback", "reselect", "devices/d0/drain"):
        assert post(fleet, path, generation=seen).json()["code"] == "stale"
    bare = fleet.http.post("/v1/admin/rollback", content=b"x=1", headers=ADMIN)
    assert bare.json()["method"] == "soft-margin"


def test_too_few_labels_join_the_stored_samples(fleet, tmp_path):
    (best,), (_, pictures, labels) = fleet.members(), held_out()
    names = Pool.open(fleet.pool).task["names"]
    for row in np.flatnonzero(direct_outputs()[best].argmax(axis=1) != labels)[:10]:
        (tmp_path / "wrong" / names[labels[row]]).mkdir(parents=True, exist_ok=True)
        (tmp_path / "wrong" / names[labels[row]] / f"{row}.png").write_bytes(pictures[row])
    before = fleet.ensemble()["validation_accuracy"]
    done = fleet.covey("reselect", "--data", tmp_path / "wrong", "--json")
    after = json.loads(done.stdout)
    assert "10 pictures are too few to choose by, so they join" in done.stderr
    assert after["validation_accuracy"] == before
    answer = fleet.predict(PICTURE, coverage=0.99)
    assert answer["label_set"] and answer["novelty"] is not None
    again = fleet.covey("reselect", "--data", tmp_path / "wrong", "--json")
    assert "10 were among them already" in again.stderr
    assert json.loads(again.stdout)["pool"] == after["pool"]


@pytest.mark.parametrize(
    ("distinct", "classes", "said"), [(10, 10, "200 files are copies"), (210, 2, "They have no")]
)
def test_copies_or_a_few_classes_do_not_replace_the_samples(fleet, distinct, classes, said):
    _, pictures, labels = held_out(2000)
    rows = np.resize(np.flatnonzero(labels < classes)[:distinct], 210)
    files = [(f"#{labels[row]}", ("a.png", pictures[row])) for row in rows]
    assert fleet.http.post("/v1/admin/samples", files=files, headers=ADMIN).is_success
    until(lambda: fleet.admin("GET", "samples").get("ensemble"))
    warnings = " ".join(fleet.admin("GET", "samples")["warnings"])
    assert said in warnings and "so they join" in warnings
    assert sum(fleet.predict(picture)["unfamiliar"] for picture in pictures[-100:]) < 15


@pytest.mark.parametrize(
    "path", ["reselect?k=3", "rollback?generation=1", "tokens?ttl=60", "retrain?dry_run=true"]
)
def test_a_setting_in_the_query_is_refused_and_not_ignored(demo_fleet, path):
    refused = demo_fleet.http.post(f"/v1/admin/{path}", headers=ADMIN)
    assert (refused.status_code, refused.json()["code"]) == (400, "bad_query")
    assert demo_fleet.http.post("/v1/admin/preview?nocache=1", headers=ADMIN).is_success


def test_a_state_folder_goes_from_pictures_to_rows(fleet, tmp_path):
    fleet.admin("POST", "reselect", method="brier")
    fleet.pool = price_pool(tmp_path / "prices", 1)
    restart(fleet)
    assert fleet.http.post("/v1/predict", json=ROW).json()["estimate"] == pytest.approx(200)
    assert post(fleet, "rollback").json()["code"] == "no_rollback"
    assert fleet.http.post("/v1/predict", json=ROW).is_success


@pytest.mark.parametrize("unit", [1e5, 1e-6])
def test_a_self_check_refuses_zeros_whatever_the_targets_size(tmp_path, unit):
    with Fleet(tmp_path, price_pool(tmp_path / "pool", unit)) as fleet:
        fleet.fault("zeros", load_as="zero")
        fleet.agent("zeros", faulty=True)
        until(lambda: "self-check" in (fleet.devices().get("zeros", {}).get("problem") or ""))
        fleet.agent("sound")
        until(lambda: fleet.in_state("voting") == ["sound"])


def test_a_failed_write_is_explained_and_changes_nothing(fleet):
    before = fleet.ensemble()
    covey("pool", "remove", fleet.pool, fleet.members()[0])
    (fleet.state / "pools" / f"{Pool.open(fleet.pool).version}.json" / "in the way").mkdir(
        parents=True
    )
    done = fleet.covey("reselect", check=False)
    assert "cannot write to" in done.stderr and "nothing was changed" in done.stderr
    assert post(fleet, "reselect").json()["code"] == "storage_failed"
    assert fleet.ensemble() == before


def test_a_change_mends_the_copies_that_it_ships_or_names_them(fleet):
    pool, copies = Pool.open(fleet.pool), fleet.state / "pools" / "members"
    for member in pool.members:
        rot(copies / f"{member.sha256}.onnx")
    before = fleet.members()
    fleet.admin("POST", "reselect", method="random", seed=5)
    assert fleet.members() != before
    for member in pool.members:
        for path in (pool.model_path(member), copies / f"{member.sha256}.onnx"):
            path.write_bytes(b"rotten")
    refused = post(fleet, "reselect", method="random", k=8).json()
    assert str(copies) in refused["error"] and fleet.ensemble()["k"] == 1


def test_either_copy_of_a_file_is_enough(fleet, tmp_path):
    pool, copies = Pool.open(fleet.pool), fleet.state / "pools"
    unused = [member for member in pool.members if member.name not in fleet.members()]
    rot(pool.model_path(unused[0]))
    rot(copies / "members" / f"{unused[1].sha256}.onnx")
    restart(fleet)
    Pool(copies, pool.manifest_json).verify()

    # A copy that rots while the coordinator runs is mended when a device cannot load it.
    (serving,) = (member for member in pool.members if member.name in fleet.members())
    rot(copies / "members" / f"{serving.sha256}.onnx")
    fleet.kill("d0")
    fleet.add(1)

    fleet.pool.rename(tmp_path / "elsewhere")
    restart(fleet)
    assert fleet.predict(PICTURE)["voters"] == [serving.name]
    assert "is gone" in fleet.admin("POST", "reselect", method="mdm")["warnings"][-1]
