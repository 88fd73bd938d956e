"""Changing the ensemble under live traffic."""

import json
import shutil

import numpy as np
import onnx
import pytest
from PIL import Image

from covey_core.inputs.picture.fitting import preprocess
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.transactions import new_pool
from covey_core.runner import Runner
from covey_selector import METHODS, select
from covey_tasks import task_of
from harness.fleet import ADMIN, DEMO, Fleet, until
from harness.traffic import Traffic, direct_outputs, held_out

PICTURE = held_out()[1][0]


def chosen(pool, k, method):
    scored = pool.selection
    return [pool.names[i] for i in select(scored.outputs, scored.labels, k, method).members]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Exactly k devices, on a copy of the demo's pool."""
    folder = tmp_path_factory.mktemp("reselect")
    with Fleet(folder, shutil.copytree(DEMO / "pool", folder / "pool"), "--k", 3) as fleet:
        fleet.add(3, faulty=True)
        yield fleet


def test_every_method_takes_over_and_rolls_back_with_no_failed_request(fleet):
    pool = Pool.open(fleet.pool)
    first = fleet.admin("POST", "reselect", k=3, method="soft-margin")
    with Traffic(fleet.url) as traffic:
        for method in METHODS[1:]:
            new = fleet.admin("POST", "reselect", method=method)
            assert [m["name"] for m in new["members"]] == chosen(pool, 3, method)
            assert fleet.predict(PICTURE)["voters"] == chosen(pool, 3, method)
            back = fleet.admin("POST", "rollback")
            assert (back["method"], fleet.members()) == (
                "soft-margin",
                chosen(pool, 3, "soft-margin"),
            )
            assert first["generation"] < new["generation"] < back["generation"]
        traffic.first(0)
    assert (traffic.failed, traffic.wrong) == ([], [])
    assert not any(answer["degraded"] for _, _, answer in traffic.log)
    voters = {(answer["generation"], tuple(answer["voters"])) for _, _, answer in traffic.log}
    assert len(voters) == len(dict(voters))


def test_with_fewer_devices_than_k_answers_are_degraded(fleet):
    assert "Degraded: only 3 of 5" in fleet.covey("reselect", "--k", 5).stdout
    answer = fleet.predict(PICTURE)
    assert answer["degraded"] and (len(answer["voters"]), len(answer["missing"])) == (3, 2)
    assert json.loads(fleet.covey("rollback", "--json").stdout)["k"] == 3


def test_spare_devices_become_replicas_and_share_the_load(fleet):
    fleet.admin("POST", "reselect", k=1, standbys=0)
    fleet.settle()
    with Traffic(fleet.url, connections=12, pause=0, query="explain=1") as traffic:
        for name in fleet.devices():
            traffic.first(0, lambda answer, name=name: answer["votes"][0]["device"] == name)
    assert (traffic.failed, traffic.wrong) == ([], [])
    fleet.admin("POST", "rollback")


def test_a_device_that_fails_its_self_check_keeps_its_old_member_and_the_admin_sees_why(fleet):
    fleet.settle()
    before = fleet.members()
    for name in fleet.devices():
        fleet.fault(name, load_as="wrong")
    refused = fleet.http.post("/v1/admin/reselect", json={"method": "random"}, headers=ADMIN)
    assert refused.status_code == 409 and "self-check" in refused.json()["error"]
    assert fleet.predict(PICTURE)["voters"] == before
    assert any("self-check" in (device["problem"] or "") for device in fleet.devices().values())
    for name in fleet.devices():
        fleet.fault(name)
    fleet.admin("POST", "rollback")
    assert fleet.members() == before


def test_a_changed_pool_is_taken_up_and_rolled_back_though_its_files_are_gone(fleet):
    old, before = Pool.open(DEMO / "pool"), fleet.members()
    shutil.rmtree(fleet.pool)
    with new_pool(fleet.pool, task_of(old.task)) as editor:
        editor.set_samples(old.samples())
        for member in old.members[:3]:
            model = old.model_path(member).read_bytes() + b"\x32\x01x"  # another doc string
            editor.add_member(f"new <b>{member.name}", model, member.input)
    with Traffic(fleet.url, direct_outputs() | direct_outputs(fleet.pool)) as traffic:
        fleet.covey("reselect")
        assert sorted(fleet.members()) == Pool.open(fleet.pool).names
        fleet.covey("rollback")
        assert fleet.members() == before
    assert traffic.log and (traffic.failed, traffic.wrong) == ([], [])
    shutil.rmtree(fleet.pool)
    shutil.copytree(DEMO / "pool", fleet.pool)


def test_the_ensemble_follows_uploaded_pictures(fleet, tmp_path):
    """Labelled as one outsider sees them, the pictures make that member the best."""
    images, direct, classes = held_out()[0], direct_outputs(), Pool.open(fleet.pool).task["names"]
    favourite = next(name for name in direct if name not in fleet.members())
    for row, label in enumerate(direct[favourite].argmax(axis=1)):
        (tmp_path / classes[label].upper()).mkdir(exist_ok=True)
        Image.fromarray(images[row]).save(tmp_path / classes[label].upper() / f"{row}.png")
    (tmp_path / "BAG" / "broken.jpg").write_text("no picture")
    done = fleet.covey("reselect", "--data", tmp_path, "--k", 1, "--json")
    ensemble = json.loads(done.stdout)
    assert (ensemble["members"][0]["name"], ensemble["validation_accuracy"]) == (favourite, 1)
    assert "broken.jpg" in done.stderr
    assert fleet.admin("POST", "reselect", k=2)["members"][0]["name"] == favourite
    files = {"no such class": ("a.png", PICTURE)}
    assert (
        fleet.http.post("/v1/admin/samples", files=files, headers=ADMIN).json()["code"]
        == "unknown_class"
    )
    fleet.admin("POST", "rollback")
    assert fleet.admin("POST", "rollback")["pool"] == Pool.open(fleet.pool).version


def test_a_latency_budget_leaves_out_a_slow_device(fleet):
    fleet.fault("slow", item_ms=300)
    fleet.agent("slow", faulty=True)
    fleet.admin("POST", "reselect", k=4)
    until(lambda: "slow" in fleet.in_state("voting"))
    fleet.admin("POST", "reselect", max_latency_ms=200)
    until(lambda: fleet.in_state("too_slow") == ["slow"])
    assert "slow" not in [v["device"] for v in fleet.predict(PICTURE, explain=1)["votes"]]
    fleet.admin("POST", "reselect", k=3, max_latency_ms=0)
    fleet.admin("DELETE", "devices/slow")


def test_an_unscored_pool_of_mixed_sizes_serves_in_the_order_added(tmp_path):
    demo, expected = Pool.open(DEMO / "pool"), []
    with new_pool(tmp_path / "pool", task_of(demo.task)) as editor:
        for member, side in zip(demo.members, (28, 40), strict=False):
            model, spec = onnx.load(demo.model_path(member)), PictureSpec(side, side, 1)
            for dimension in model.graph.input[0].type.tensor_type.shape.dim[1:3]:
                dimension.dim_value = side
            editor.add_member(member.name, model.SerializeToString(), spec)
            expected.append(
                Runner(model.SerializeToString()).run(preprocess(PICTURE, spec)[None])[0]
            )
    with Fleet(tmp_path, tmp_path / "pool") as fleet:
        fleet.add(2)
        answer = fleet.predict(PICTURE)
        assert answer["voters"] == ["m00", "m01"] and answer["unfamiliar"] is None
        assert np.allclose(answer["probabilities"], np.mean(expected, axis=0), atol=1e-5)
        assert "covey pool score" in fleet.ensemble()["warnings"][0]
