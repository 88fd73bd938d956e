"""Faults while members travel and rest: cut downloads, rotten files and full disks."""

import re
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress

from benchmarks.drill.outcome import Outcome, Setup, counts, flawless
from benchmarks.drill.processes import POOL
from benchmarks.isolation import sh
from covey_core.pool import Pool
from harness.fleet import ADMIN, Fleet, until
from harness.traffic import Traffic, write_pool


class CuttingRelay(socketserver.ThreadingTCPServer):
    """Passes connections on to a local port, and cuts each once it has brought so many bytes."""

    daemon_threads, block_on_close = True, False

    def __init__(self, port: int, cut_after: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port, self.cut_after = port, cut_after
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request: socket.socket, client_address: object) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as upstream:
            brought = 0
            while brought < self.cut_after:
                source = select.select([request, upstream], [], [])[0][0]
                if not (data := source.recv(1 << 18)):
                    return
                (request if source is upstream else upstream).sendall(data)
                brought += len(data) * (source is upstream)


def cut_download(setup: Setup) -> Outcome:
    """ship a 100 MB member, cut every 30 MB"""
    pool = setup.folder / "pool"
    write_pool(pool, 1)
    with Fleet(setup.folder, pool) as fleet, CuttingRelay(fleet.ports[1], 30_000_000) as relay:
        fleet.add(1, "--address", f"127.0.0.1:{relay.server_address[1]}")
        write_pool(pool, 100_000_000)
        with Traffic(fleet.url) as traffic:
            began = time.monotonic()
            served = fleet.admin("POST", "reselect")["members"][0]["sha256"]
            seconds = time.monotonic() - began
            traffic.first(time.monotonic())
        resumed = len(re.findall("Resuming", fleet.log("d0")))
        relay.shutdown()
    longest = 1000 * max(end - start for start, end, _ in traffic.log)
    found = f"resumed {resumed} times, serving after {seconds:.1f} s; {counts(traffic)}"
    found += f", the slowest in {longest:.0f} ms"
    return Outcome(
        found, flawless(traffic) and resumed >= 3 and served == Pool.open(pool).members[0].sha256
    )


def corrupt_cache(setup: Setup) -> Outcome:
    """corrupt a cached file"""
    with Fleet(setup.folder, POOL, "--k", 2) as fleet:
        fleet.add(2)
        sent = fleet.metric("covey_download_bytes")
        # The first member would move to the other device, and this one come back to another file.
        name = fleet.ensemble()["members"][-1]["devices"][-1]
        with Traffic(fleet.url) as traffic:
            fleet.kill(name)
            until(lambda: fleet.in_state("lost"))
            for path in (setup.folder / name / "members").iterdir():
                data = bytearray(path.read_bytes())
                data[len(data) // 2] ^= 1
                path.write_bytes(data)
            fleet.agent(name)
            fleet.settle()
        again = "damaged" in fleet.log(name) and fleet.metric("covey_download_bytes") > sent
    return Outcome(f"fetched again: {again}; {counts(traffic)}", again and flawless(traffic))


def full_disk(setup: Setup) -> Outcome:
    """fill the disk"""
    pool, disk = setup.folder / "pool", setup.folder / "d0"
    write_pool(pool, 1)
    disk.mkdir()
    sh(f"mount -t tmpfs -o size=1m tmpfs {disk}")
    try:
        with Fleet(setup.folder, pool) as fleet:
            fleet.add(1)
            before = fleet.ensemble()
            write_pool(pool, 2_000_000)
            with Traffic(fleet.url) as traffic:
                refusal = fleet.http.post("/v1/admin/reselect", headers=ADMIN).json()
                traffic.first(time.monotonic() + 1)
                kept = fleet.ensemble() == before
                sh(f"mount -o remount,size=8m {disk}")
                until(lambda: fleet.ensemble()["pool"] != before["pool"])
    finally:
        sh(f"umount {disk}")
    told = "No space left" in refusal.get("error", "")
    found = f"old member kept: {kept}; admin told why: {told}; shipped once there was room"
    found += f"; {counts(traffic)}"
    return Outcome(found, kept and told and flawless(traffic))
