"""What 5681d3f stored, today's code opens: heads, a labelled history, and all that was deployed."""

import json
import shutil
from contextlib import ExitStack

import pytest

from covey_core.pool import Pool
from harness.fleet import DEMO, Fleet, covey
from harness.history import call, items, label, send
from harness.traffic import held_out
from tests.export.backbones import convolution
from tests.released.old import SECOND, answers, assert_holds, database_options, upgrade_coordinator
from tests.server.feedback.using import KNOWN, picture

COLOURS = [{"content": picture(colour, 999)} for colour in (*KNOWN, "yellow")]
CLOTHES = [{"content": png} for png in held_out()[1][:10]]
STORED = ("id", "time", "label", "other", "answer", "random")


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    SECOND.require()
    folder = tmp_path_factory.mktemp("heads")
    for colour in KNOWN:
        (folder / "photos" / colour).mkdir(parents=True)
        for seed in range(20):
            (folder / "photos" / colour / f"{seed}.png").write_bytes(picture(colour, 10**6 + seed))
    backbones = [f"--backbone={convolution(folder / f'b{seed}.onnx', seed)}" for seed in range(2)]
    arguments = ["train", folder / "photos", "--out", folder / "pool", *backbones]
    SECOND.covey(*arguments, COVEY_DATA_DIR=str(folder / "cache"))
    return folder / "pool"


def history(fleet, path="history"):
    """Each entry as it is stored, with its input."""
    return [
        {field: entry[field] for field in STORED}
        | {"input": call(fleet, "GET", f"{path}/{entry['id']}/input").content}
        for entry in items(fleet, path)
    ]


def votes(fleet, requests, **query):
    """The answers, but for their generation, which each lost device raises."""
    found = answers(fleet, requests, keep=False, **query)
    return [answer | {"generation": None} for answer in found]


def served(fleet):
    return {
        "pools": fleet.http.get("/v1/pools").json(),
        "colours": votes(fleet, COLOURS),
        "clothes": votes(fleet, CLOTHES, pool="clothes"),
        "history": history(fleet),
        "history of clothes": history(fleet, "pools/clothes/history"),
        "devices": {name: device["id"] for name, device in fleet.devices().items()},
    }


def test_a_pool_of_heads_is_shown_and_chosen_from_as_before(heads):
    before = {path: path.read_bytes() for path in heads.rglob("*") if path.is_file()}
    Pool.open(heads).verify()
    for command in (["pool", "show"], ["select", "--k", 2, "--method", "brier"]):
        arguments = [*command, heads, "--json"]
        old = json.loads(SECOND.covey(*arguments).stdout)
        assert_holds(json.loads(covey(*arguments).stdout), old, command[0])
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_fleet_that_has_learnt_is_upgraded_in_place(heads, tmp_path, database):
    pool = shutil.copytree(heads, tmp_path / "pool")
    with ExitStack() as stack:
        options = ["--k", 2, "--history", *stack.enter_context(database_options(database))]
        fleet = stack.enter_context(Fleet(tmp_path, pool, *options, prefix=SECOND.prefix))
        fleet.add(2, prefix=SECOND.prefix)
        untaught = votes(fleet, COLOURS)
        # Small inputs are stored in the database, and large ones in files.
        yellow = [picture("yellow", seed, side) for seed in range(6) for side in (16, 64)]
        label(fleet, dict.fromkeys(send(fleet, yellow), "yellow"), new=True)
        stranger, _unlabelled = send(fleet, [picture((0, 0, 0), 0), picture("red", 0)])
        SECOND.covey("label", stranger, "--other", "--url", fleet.url)
        SECOND.covey("retrain", "--url", fleet.url)
        SECOND.covey("deploy", DEMO / "pool", "--pool", "clothes", "--url", fleet.url)
        fleet.settle()
        answers(fleet, CLOTHES[:2], pool="clothes")
        label(fleet, dict.fromkeys(send(fleet, [picture("blue", 0)]), "blue"))
        before = served(fleet)
        assert before["colours"][-1]["label"] == "yellow"
        assert (len(before["history"]), len(before["history of clothes"])) == (15, 2)

        upgrade_coordinator(fleet)
        assert_holds(served(fleet), before)
        assert fleet.metric("covey_download_bytes_total") == 0
        fleet.kill("d0")
        fleet.agent("d0", join=False)
        fleet.settle()
        assert_holds(served(fleet), before)

        fleet.admin("POST", "rollback")
        assert_holds(votes(fleet, COLOURS), untaught)
        fleet.covey("retrain")
        assert [answer["label"] for answer in answers(fleet, COLOURS)] == [*KNOWN, "yellow"]
