"""A backup under load, restored as on a new machine at the same address."""

import shutil
import sqlite3
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest

from covey_core.errors import BadInput
from covey_core.inputs.picture.decoding import to_png
from covey_server.coordinator.restore import restore
from harness.fleet import ROOT, Fleet, covey, until
from harness.history import call, items, label, send
from harness.postgres import Postgres, programs
from harness.traffic import demo_part, held_out

PICTURES = held_out()[1][:5]
LARGE = to_png(np.random.default_rng(0).integers(0, 256, (100, 100), np.uint8))  # kept as a file


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database(request):
    """Gives the flags for another empty one."""
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield tuple
        elif programs():
            server = stack.enter_context(Postgres())
            yield lambda: ("--database", server.new_database())
        else:
            pytest.skip("PostgreSQL or psycopg is not installed")


def answers(fleet):
    return [fleet.predict(picture, keep=False)["probabilities"] for picture in PICTURES]


def test_every_acknowledged_label_and_the_same_answers_come_back(tmp_path, new_database):
    door, file = demo_part(tmp_path / "door", [0, 1]), tmp_path / "covey.backup"
    (frames := tmp_path / "frames").mkdir()
    (frames / "0.png").write_bytes(PICTURES[0])
    labelled, done, old = [], threading.Event(), new_database()

    def keep_labelling():
        while not done.is_set():
            numbers = send(fleet, [LARGE, *PICTURES])
            label(fleet, dict.fromkeys(numbers[:2], "bag"))
            labelled.append(numbers[:2])

    with Fleet(tmp_path, door, "--history", *old) as fleet, ThreadPoolExecutor() as threads:
        fleet.add(1)
        fleet.admin("POST", "reselect", k=1)
        fleet.admin("PUT", "cameras/yard", source=str(frames))
        fleet.admin("PUT", "sensors/gate", camera="yard", hold=0)
        events = until(lambda: fleet.http.get("/v1/events").json()["items"])
        before, load = answers(fleet), threads.submit(keep_labelling)
        acknowledged = until(lambda: labelled[3:] and labelled.copy())
        try:
            assert "secrets" in fleet.covey("backup", file).stdout
        finally:
            done.set()
        load.result()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        busy = ("--state", tmp_path / "other" if old else fleet.state, *old, "--force")
        assert "is running" in covey("restore", file, *busy, check=False).stderr

        fleet.kill("coordinator")
        assert "--force" in covey("restore", file, *busy[:-1], check=False).stderr
        for folder in (door, fleet.state):
            shutil.rmtree(folder)
        fleet.pool, fleet.options = None, ("--history", *(new := new_database()))
        covey("restore", file, "--state", fleet.state, *new)
        fleet.start()
        fleet.settle()
        assert answers(fleet) == before and fleet.metric("covey_download_bytes") == 0
        found = {item["id"] for item in items(fleet, labelled=True)}
        assert found >= {number for pair in acknowledged for number in pair}
        assert call(fleet, "GET", f"history/{acknowledged[-1][0]}/input").content == LARGE
        until(lambda: fleet.http.get("/v1/sensors/gate").json()["state"])
        assert fleet.http.get("/v1/events").json()["items"] == events

        fleet.kill("coordinator")
        fleet.covey("backup", file)  # of the state folder itself
        covey("restore", file, "--state", fleet.state, *new, "--force")
        fleet.start()
        fleet.settle()
        assert fleet.admin("POST", "rollback")["k"] == 2


def test_the_first_releases_state_is_backed_up_as_it_is_and_restored_upgraded(tmp_path):
    v1, old = ROOT / "tests" / "released" / "v1", tmp_path / "old"
    old.mkdir()
    shutil.copy(v1 / "coordinator.json", old)
    with closing(sqlite3.connect(old / "covey.db")) as database:
        database.executescript((v1 / "covey.sql").read_text())
    covey("backup", tmp_path / "file", "--state", old)
    assert restore(tmp_path / "file", tmp_path / "coordinator", None, force=False).database == 1
    with Fleet(tmp_path, v1 / "pictures", "--k", 2) as fleet:
        assert list(fleet.devices()) == ["d0", "d1"] and fleet.ensemble()["method"] == "brier"


def test_a_cut_damaged_or_foreign_file_changes_nothing(tmp_path, demo_fleet):
    whole, file = call(demo_fleet, "GET", "backup").content, tmp_path / "file"
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    with zipfile.ZipFile(file, "w") as foreign:
        foreign.writestr("holiday.jpg", "")
    for data in (file.read_bytes(), b"", whole[:middle], whole[:-1], whole[middle:], flipped):
        file.write_bytes(data)
        with pytest.raises(BadInput, match="no whole backup"):
            restore(file, tmp_path / "state", None, force=True)
        assert list(tmp_path.iterdir()) == [file]
    file.write_text("a letter")
    assert "no earlier backup" in demo_fleet.covey("backup", file, check=False).stderr
    assert demo_fleet.http.get("/v1/admin/backup").status_code == 401
