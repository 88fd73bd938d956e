"""A PostgreSQL server of a test's own, in a temporary folder and on a free port."""

import os
import shutil
import socket
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

from harness.fleet import DEMO, Fleet, until


def programs():
    """The folder of PostgreSQL's programs, or None if it or its driver is absent."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb and find_spec("psycopg") else None


class Postgres:
    def __enter__(self):
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="covey-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._databases = 0
        self._run("initdb", "--auth=trust", "--username=covey", "--no-sync", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--log", self._folder / "log", "-o", options)

    def stop(self):
        """As in a crash."""
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--mode", "immediate")

    def new_database(self):
        self._databases += 1
        name = f"fleet{self._databases}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self._port), "-U", "covey", name)
        return f"postgresql://covey@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        done = subprocess.run(
            [programs() / program, *arguments],
            user=self._user,
            cwd=self._folder,
            env={"PGDATA": str(self._folder / "data"), "LC_ALL": "C"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr


def coordinator(folder, url, k):
    return Fleet(folder, DEMO / "pool", "--k", k, "--database", url)


def join(active, count):
    """Start agents with a token that names every coordinator started so far."""
    active.token = active.admin("POST", "tokens")["token"]
    active.add(count)


def take_over(standby, count):
    """Wait until the standby is the active one, and has all the devices."""
    until(lambda: standby.http.get("/readyz?active").is_success)
    standby.settle(count)
