"""Serve the same members through the last release and this tree, in alternating runs, at k = 3.

    scripts/install_released.sh && python -m benchmarks.speed.release [small] [wifi]

`small` is the demo's members on loopback. `wifi` is 224 px members and JPEGs of 20 kB, with all
agents behind one link of 20 Mbit/s, and the caller beside the coordinator.
"""

import argparse
import io
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.drill.network import LISTEN, far_host
from benchmarks.isolation import isolate, markdown, sh
from benchmarks.speed.rounds import in_turn, median, rates, ratio
from benchmarks.speed.servers import Server
from benchmarks.speed.workloads import bodies_for, pool_of
from covey_core.pool import Pool
from harness.fleet import DEMO, ROOT, Fleet
from tests.released.old import OLD, PYTHON

_OLD_POOL = """
import sys
from pathlib import Path
from covey_core.manifest import Classes, PictureSpec
from covey_core.pool_editor import new_pool
with new_pool(Path(sys.argv[1]), Classes(tuple("0123456789"))) as editor:
    for number, path in enumerate(sys.argv[2:]):
        editor.add_member(f"m{number}", Path(path).read_bytes(), PictureSpec(224, 224))
"""
_SHAPE = "root tbf rate 20mbit burst 16k latency 200ms"


def small(stack: ExitStack, folder: Path, commit: str, rounds: int) -> None:
    archive = ["git", "archive", f"{commit}:{(DEMO / 'pool').relative_to(ROOT)}"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(archive, cwd=ROOT))) as files:
        files.extractall(folder / "pool", filter="data")
    bodies, servers = bodies_for(Pool.open(folder / "pool").input), {}
    for name, pool, prefix in (
        (commit[:7], folder / "pool", OLD),
        ("this tree", folder / "pool", ()),
        ("this tree, members with features", DEMO / "pool", ()),
    ):
        fleet = Fleet(folder / str(len(servers)), pool, "--k", 3, prefix=prefix)
        stack.enter_context(fleet).add(3, prefix=prefix)
        pids = [process.pid for process in fleet.processes.values()]
        servers[name] = Server(f"{fleet.url}/v1/predict", pids, bodies)
    _report(servers, (32, 1), rounds, 2, 0, "CPU ms")


def wifi(stack: ExitStack, folder: Path, commit: str, rounds: int) -> None:
    source = pool_of("224 px")
    files = [source.model_path(member) for member in source.members[:3]]
    subprocess.run([PYTHON, "-I", "-c", _OLD_POOL, folder / "pool", *files], check=True)
    bodies, servers = bodies_for(source.input, kilobytes=20), {}
    sh("ip link add near type veth peer name far")
    there = stack.enter_context(far_host("near", "far"))
    for name, prefix in ((commit[:7], OLD), ("this tree", ())):
        fleet = Fleet(folder / str(len(servers)), folder / "pool", "--k", 3, *LISTEN, prefix=prefix)
        stack.enter_context(fleet).add(3, prefix=[*there, *prefix])
        servers[name] = Server(
            f"{fleet.url}/v1/predict", [fleet.processes["coordinator"].pid], bodies
        )
    sh(f"tc qdisc add dev near {_SHAPE}")
    sh(f"{' '.join(there)} tc qdisc add dev far {_SHAPE}")
    print(f"The JPEGs have {sum(map(len, bodies)) / len(bodies):,.0f} bytes on average.")
    _report(servers, (8,), rounds, 4, 2, "The coordinator's CPU ms")


def _report(
    servers: dict[str, Server],
    loads: Sequence[int],
    rounds: int,
    seconds: int,
    settle: int,
    cpu: str,
) -> None:
    old, rows = next(iter(servers)), []
    expected = servers[old].answers()  # before any load, which may leave a slow link clogged
    for server in servers.values():
        if abs(server.answers() - expected).max() > 1e-5:
            raise SystemExit("The answers differ from the last release's.")
    for server in servers.values():
        server.measure(8, 1)
    runs = {
        (connections, name): partial(server.measure, connections, seconds, settle)
        for connections in loads
        for name, server in servers.items()
    }
    results = in_turn(runs, rounds)
    for (connections, name), found in results.items():
        base, middle = results[connections, old], median(found)
        costs = [[run.cpu_ms for run in each] for each in (found, base)]
        gains = ["", ""] if name == old else [ratio(rates(found), rates(base)), ratio(*costs)]
        figures = [f"{middle.rate:,.1f}", gains[0], f"{middle.cpu_ms:.2f}", gains[1]]
        rows.append([connections, name, *figures, middle.failed])
    against = f"Against {old}"
    print(markdown(["Connections", "covey", "Answers/s", against, cpu, against, "Failed"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["small", "wifi"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    isolate("benchmarks.speed.release")
    commit = (PYTHON.parents[1] / "commit").read_text().strip()
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            {"small": small, "wifi": wifi}[case](stack, Path(folder), commit, arguments.rounds)


if __name__ == "__main__":
    main()
