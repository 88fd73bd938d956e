"""What a released covey stored still opens. Never change a version's folder; add the next one.

The keys and secrets in these folders were made for this test and guard nothing.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from covey_core.inputs.picture.decoding import to_png
from covey_core.link.join_token import JoinToken
from covey_core.pool import Pool
from harness.fleet import Fleet

V1 = Path(__file__).with_name("v1")


def test_version_1_pools_open_whole():
    pictures, table = Pool.open(V1 / "pictures"), Pool.open(V1 / "table")
    pictures.verify()
    table.verify()
    assert (pictures.names, len(pictures.samples().inputs)) == (["soft", "sharp"], 12)
    assert (pictures.selection.outputs.argmax(axis=2) == pictures.selection.labels).all()
    assert table.members[0].input.columns[1].categories == ("old", "new")
    assert table.calibration.outputs.tolist() == [[[3, 5], [5, 7]]]


def test_a_version_1_fleet_carries_on(tmp_path):
    fleet = Fleet(tmp_path, V1 / "pictures", "--k", 2)
    for folder, name in ((fleet.state, "coordinator.json"), (tmp_path / "d0", "agent.json")):
        folder.mkdir()
        shutil.copy(V1 / name, folder)
    with closing(sqlite3.connect(fleet.state / "covey.db")) as database:
        database.executescript((V1 / "covey.sql").read_text())
    with fleet:
        fleet.add(1, "--address", f"127.0.0.1:{fleet.ports[1]}", join=False)
        answer = fleet.predict(to_png(np.full((4, 4, 3), (0, 200, 0), np.uint8)))
        assert (answer["label"], answer["voters"], answer["generation"]) == ("green", ["soft"], 4)
        assert list(fleet.devices()) == ["d0", "d1"] and fleet.ensemble()["method"] == "brier"
        token = JoinToken.decode((V1 / "token.txt").read_text())
        assert token.id in [stored["id"] for stored in fleet.admin("GET", "tokens")]
        assert fleet.admin("POST", "rollback")["k"] == 2
