"""A coordinator whose state folder is on a small file system of its own, which fills up."""

import shutil
import signal
import subprocess

import pytest

from harness.fleet import DEMO, Fleet, until
from harness.history import get, label, send
from harness.traffic import demo_part, held_out


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "coordinator"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs a privilege that shared runners do not give")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("ab", 0) as file:
        while True:
            file.write(bytes(1 << 16))


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGTERM"])
def test_it_starts_answers_and_lets_the_admin_free_space(disk, tmp_path, stop):
    pictures = held_out()[1][:250]
    with Fleet(tmp_path, DEMO / "pool", "--k", 1, "--history") as fleet:
        fleet.add(1)
        numbers = [number for _ in range(6) for number in send(fleet, pictures)]
        assert get(fleet, "history")["history"]["count"] == len(numbers)
        fleet.kill("coordinator", getattr(signal, stop))
        fleet.processes["coordinator"].wait(60)
        fill(disk)
        fleet.start()
        fleet.settle()
        fill(disk)

        def history_problem():
            assert len(send(fleet, pictures)) == len(pictures)
            return get(fleet, "history")["history"]["problem"]

        assert "full" in until(history_problem)
        label(fleet, {numbers[0]: "bag"})
        assert fleet.admin("POST", "reselect", method="random")["method"] == "random"
        other = demo_part(tmp_path / "other", range(8), scored=True)  # more than the log can free
        fill(disk)
        refused = fleet.covey("deploy", other, "--pool=other", check=False)
        assert "No space left" in refused.stderr

        fill(disk)
        fleet.covey("history", "--delete")
        assert get(fleet, "history")["history"]["count"] == 1
        assert sum(file.stat().st_size for file in disk.glob("covey.db*")) < 1 << 19
        assert shutil.disk_usage(disk).free > 1 << 18
        until(lambda: fleet.predict(pictures[0])["id"] and not history_problem())
