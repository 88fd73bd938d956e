"""139adfe and today's code in one fleet."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from covey_core.pool import Pool
from covey_core.pool.manifest import POOL_FORMAT
from covey_core.pool.transactions import edit_pool
from covey_tasks import task_of
from harness.fleet import Fleet, covey, until
from harness.traffic import Traffic, direct_outputs, held_out
from tests.released.old import FIRST, assert_holds

PICTURE = held_out()[1][0]
CLIENT = """
import sys, covey
with covey.Client(sys.argv[1]) as client:
    good, bad = client.predict_batch([sys.argv[2], b"text"], top=2, explain=True, coverage=0.9)
    assert isinstance(bad, covey.Unsupported) and len(good.votes) == client.ensemble().k
    print(client.predict(sys.argv[2]).label, good.label_set[0], good.top[0].label, sep="|")
"""


def test_todays_agent_and_command_work_under_the_old_coordinator(made, tmp_path):
    (tmp_path / "a.png").write_bytes(PICTURE)
    with Fleet(tmp_path, made / "pictures", "--k", 2, prefix=FIRST.prefix) as fleet:
        fleet.add(2)
        outputs = direct_outputs(made / "pictures")
        fleet.covey("reselect", "--method", "random", "--seed", 3)
        answer = fleet.predict(PICTURE)
        vote = np.mean([outputs[name][0] for name in answer["voters"]], axis=0)
        assert not answer["degraded"] and answer["probabilities"] == pytest.approx(vote, abs=1e-5)
        assert answer["label"] in fleet.covey("predict", tmp_path / "a.png").stdout
        assert "voting" in fleet.covey("status").stdout
        covey("doctor", "--state", tmp_path / "d0")


def test_the_old_command_and_client_work_against_todays_coordinator(made, tmp_path):
    picture = tmp_path / "a.png"
    picture.write_bytes(PICTURE)
    with Fleet(tmp_path, made / "pictures", "--k", 2) as fleet:

        def old(*arguments):
            return FIRST.covey(*arguments, "--url", fleet.url).stdout

        fleet.token = old("token").strip()
        fleet.add(3, prefix=FIRST.prefix)
        FIRST.covey("doctor", "--state", tmp_path / "d0")
        label = fleet.predict(PICTURE)["label"]
        assert label in old("predict", picture, "--explain", "--top", 2, "--coverage", 0.9)
        said = subprocess.check_output(
            [FIRST.python, "-I", "-c", CLIENT, fleet.url, picture], text=True
        )
        assert said.strip().split("|") == 3 * [label]
        evaluation = ["evaluate", made / "upload.npz", "--limit", 40, "--coverage", 0.9, "--json"]
        measured = json.loads(old(*evaluation))
        del measured["latency_ms"]
        assert measured["failed"] == 0 and measured["accuracy"] > 0.7
        assert_holds(json.loads(fleet.covey(*evaluation).stdout), measured)

        old("reselect", "--k", 3, "--dry-run")
        old("reselect", "--k", 3, "--data", made / "upload.npz")
        assert fleet.ensemble()["k"] == 3
        old("rollback")
        old("device", "drain", "d0")
        until(lambda: fleet.in_state("drained") == ["d0"])
        assert "drained" in old("status") and "valid" in old("token", "--list")
        old("device", "resume", "d0")
        old("device", "remove", "d1")
        assert fleet.ensemble()["k"] == 2 and list(fleet.devices()) == ["d0", "d2"]


def add_newer_member(folder, needs):
    """The pool's first member again: as the backbone of a head, or with a second output."""
    pool = Pool.open(folder)
    first, helper = pool.members[0], onnx.helper
    backbone = pool.model_path(first).read_bytes()
    ends = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["n", 10]) for n in "xy"]
    if needs == "a backbone":
        graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "h", ends[:1], ends[1:])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    else:
        model, backbone = onnx.load_from_string(backbone), None
        model.graph.node.append(helper.make_node("Relu", [model.graph.output[0].name], ["y"]))
        model.graph.output.append(ends[1])
    with edit_pool(folder, task_of) as editor:
        editor.add_member("newer", model.SerializeToString(), first.input, backbone=backbone)
        editor.remove_members(pool.names)
    return first.name


@pytest.mark.parametrize("needs", ["a backbone", "two outputs"])
def test_an_old_agent_keeps_its_member_and_is_sent_none_that_it_cannot_run(made, tmp_path, needs):
    pool = shutil.copytree(made / "pictures", tmp_path / "pool")
    outputs = direct_outputs(pool)
    with Fleet(tmp_path, pool, "--k", 1) as fleet:
        fleet.add(1, prefix=FIRST.prefix)
        before, fetched = fleet.members(), fleet.metric("covey_download_bytes_total")
        outputs["newer"] = outputs[add_newer_member(pool, needs)]
        with Traffic(fleet.url, outputs, connections=1) as traffic:
            refused = fleet.covey("reselect", check=False)
            assert refused.returncode and "upgrade" in refused.stderr.lower()
            assert "upgrade" in fleet.devices()["d0"]["problem"].lower()
            assert fleet.predict(PICTURE)["voters"] == before
            assert fleet.metric("covey_download_bytes_total") == fetched
            fleet.agent("d1")
            until(lambda: fleet.members() == ["newer"])
            assert fleet.predict(PICTURE)["voters"] == ["newer"]
        assert traffic.log and not traffic.failed and not traffic.wrong
        assert "upgrade" in fleet.devices()["d0"]["problem"].lower()
        assert "newer" not in fleet.log("d0")


def test_the_old_covey_refuses_what_today_stores_by_name(made, tmp_path):
    pool = shutil.copytree(made / "pictures", tmp_path / "pool")
    add_newer_member(pool, "a backbone")
    with Fleet(tmp_path, made / "pictures") as fleet:
        serve = ["serve", "--state", fleet.state, "--port", 0, "--grpc-port", 0]
    for command in (["pool", "show", pool], ["select", pool], [*serve, made / "pictures"]):
        refused = FIRST.covey(*command, check=False)
        assert refused.returncode == 1 and "upgrade covey" in refused.stderr.lower(), refused.stderr
        assert f"format version {POOL_FORMAT}" in refused.stderr or command[0] == "serve"
