"""Running the releases, as `scripts/install_released.sh` installs them, beside today's code."""

import signal
import subprocess
from contextlib import contextmanager

import pytest

from harness.fleet import ADMIN_TOKEN, ROOT, environment
from harness.postgres import Postgres, programs


class Release:
    def __init__(self, commit):
        self.commit = commit
        self.python = ROOT / ".venv-released" / commit / "bin" / "python"
        # As a fleet's `prefix`, it puts that release's Python in place of ours.
        self.prefix = ("sh", "-c", 'shift; exec "$0" -I "$@"', str(self.python))

    def require(self):
        if not self.python.exists():
            pytest.skip(f"{self.commit} is not installed: run scripts/install_released.sh")

    def covey(self, *arguments, check=True, **variables):
        done = subprocess.run(
            [self.python, "-I", "-m", "covey", *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=120,
            env=environment(COVEY_ADMIN_TOKEN=ADMIN_TOKEN, **variables),
        )
        assert "Traceback" not in done.stderr and not (check and done.returncode), done.stderr
        return done


FIRST = Release("139adfe")
SECOND = Release("5681d3f")


@contextmanager
def database_options(database):
    if database == "sqlite":
        yield []
        return
    if not programs():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as postgres:
        yield ["--database", postgres.new_database()]


def answers(fleet, requests, **query):
    found = []
    query |= {"explain": True, "coverage": 0.9, "top": 3}
    for request in requests:
        response = fleet.http.post("/v1/predict", params=query, **request)
        assert response.is_success, response.text
        answer = response.json()
        answer["voters"].sort()
        answer["votes"].sort(key=lambda vote: vote["member"])
        for vote in answer["votes"]:
            del vote["device"]
        found.append(answer)
    return found


def upgrade_coordinator(fleet):
    fleet.kill("coordinator", signal.SIGTERM)
    fleet.processes["coordinator"].communicate()
    fleet.prefix = ()
    fleet.start()
    fleet.settle()


def assert_holds(new, old, where="it"):
    """All that the old value says, the new one says too. It may say more."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key in old:
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert new == (pytest.approx(old, abs=1e-5) if isinstance(old, float) else old), where
