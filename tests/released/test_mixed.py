"""The last release and today's code in one fleet."""

import json
import subprocess

import numpy as np
import pytest

from tests.fleet import Fleet, covey, until
from tests.released.old import OLD, PYTHON, assert_holds, old_covey
from tests.traffic import direct_outputs, held_out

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
    with Fleet(tmp_path, made / "pictures", "--k", 2, prefix=OLD) as fleet:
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
            return old_covey(*arguments, "--url", fleet.url).stdout

        fleet.token = old("token").strip()
        fleet.add(3, prefix=OLD)
        old_covey("doctor", "--state", tmp_path / "d0")
        label = fleet.predict(PICTURE)["label"]
        assert label in old("predict", picture, "--explain", "--top", 2, "--coverage", 0.9)
        said = subprocess.check_output([PYTHON, "-I", "-c", CLIENT, fleet.url, picture], text=True)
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
