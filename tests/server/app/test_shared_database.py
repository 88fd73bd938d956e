"""What comes between coordinators and PostgreSQL: a pooler, a cut link, several hosts."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from sqlalchemy import text

from covey_core.errors import StorageFailed
from covey_server.storage.database import Database
from harness.fleet import ADMIN, until
from harness.postgres import Postgres, coordinator, join, programs, take_over
from harness.programs import free_port, program
from harness.traffic import held_out

pytestmark = pytest.mark.skipif(not programs(), reason="PostgreSQL or psycopg is not installed")


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def is_active(fleet):
    return fleet.http.get("/readyz?active").is_success


def on_port(url, port):
    return str(httpx.URL(url).copy_with(port=port))


@contextmanager
def pgbouncer(url):
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "users").write_text('"covey" ""\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={httpx.URL(url).port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
        )
        with subprocess.Popen([program("pgbouncer"), "-q", "ini"], cwd=folder, user=user) as pooler:
            try:
                until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
                yield on_port(url, port)
            finally:
                pooler.kill()


class Relay:
    """Forwards a port until it is cut."""

    def __init__(self, port):
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.dead = set()
        self.port = self._sockets[0].getsockname()[1]
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def cut(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def freeze(self):
        """The links so far stay open, and carry nothing ever again."""
        self.dead = set(self._sockets)

    def _accept(self, port):
        with suppress(OSError):
            while True:
                ends = self._sockets[0].accept()[0], socket.create_connection(("127.0.0.1", port))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self.dead:
                    target.sendall(data)
            if source not in self.dead:
                target.shutdown(socket.SHUT_WR)


@pytest.fixture
def relayed(postgres, tmp_path):
    """An active coordinator with a device, a standby, and the first's link to the database."""
    url = postgres.new_database()
    relay = Relay(httpx.URL(url).port)
    with (
        coordinator(tmp_path / "a", on_port(url, relay.port), 1) as first,
        coordinator(tmp_path / "b", url, 1) as second,
    ):
        join(first, 1)
        yield first, second, relay
    relay.cut()


def test_behind_pgbouncer_only_one_is_active(postgres, tmp_path):
    with (
        pgbouncer(postgres.new_database()) as url,
        coordinator(tmp_path / "a", url, 1) as first,
        coordinator(tmp_path / "b", url, 1) as second,
    ):
        join(first, 1)
        for method in ("brier", "mdm") * 5:  # often enough for the driver to prepare statements
            first.admin("POST", "reselect", method=method)
            assert not is_active(second)
        first.kill("coordinator")
        take_over(second, 1)
        assert second.ensemble()["method"] == "mdm"


def test_one_that_is_cut_off_hands_over_its_agents_and_its_uploaded_scores(relayed):
    first, second, relay = relayed
    before, (_, pictures, labels) = first.ensemble()["pool"], held_out()
    files = [(f"#{label}", ("a.png", p)) for p, label in zip(pictures, labels, strict=True)]
    assert first.http.post("/v1/admin/samples", files=files, headers=ADMIN).is_success
    uploaded = until(lambda: first.admin("GET", "samples").get("ensemble"))
    relay.cut()
    take_over(second, 1)
    assert not is_active(first)
    for field in ("pool", "validation_accuracy"):
        assert second.ensemble()[field] == uploaded[field]
    assert second.admin("POST", "rollback")["pool"] == before != uploaded["pool"]


def test_one_whose_link_hangs_stands_by_and_can_take_over_later(relayed):
    first, second, relay = relayed
    relay.freeze()
    refused = first.http.post("/v1/admin/reselect", json={"method": "mdm"}, headers=ADMIN)
    assert refused.json()["code"] == "database_unavailable"
    take_over(second, 1)
    assert not is_active(first)
    second.kill("coordinator")
    take_over(first, 1)


def test_a_failed_statement_is_no_outage_and_keeps_the_lock(postgres, tmp_path):
    url = postgres.new_database()
    with closing(Database(url, tmp_path)) as active, closing(Database(url, tmp_path)) as standby:
        active.set_up(lambda store: None)
        assert asyncio.run(active.claim())
        for statement in ("SELECT 1 / 0", "SELECT * FROM nothing", "NONSENSE"):
            with pytest.raises(StorageFailed, match="refused the change"):
                active.transact(lambda store, s=statement: store.connection.execute(text(s)), True)
            assert not asyncio.run(standby.claim())
        assert active.transact(lambda store: store.policies(""), active=True) == []


def test_a_url_may_name_several_hosts(postgres, tmp_path):
    url = postgres.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    with closing(Database(url, tmp_path)) as database:
        assert database.set_up(lambda store: store.policies("")) == []
