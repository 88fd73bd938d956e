"""Serve the same small members through the last release and this tree, in alternating runs.

scripts/install_released.sh && python -m benchmarks.speed.release
"""

import argparse
import io
import subprocess
import tarfile
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.isolation import isolate, markdown
from benchmarks.speed.servers import Server
from benchmarks.speed.workloads import bodies_for
from covey_core.pool import Pool
from tests.fleet import DEMO, ROOT, Fleet
from tests.released.old import OLD, PYTHON


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2, help="of each run")
    arguments = parser.parse_args()
    isolate("benchmarks.speed.release")
    commit = (PYTHON.parents[1] / "commit").read_text().strip()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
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
            servers[name].measure(8, 1)
        found = defaultdict(list)
        for connections in (32, 1) * arguments.rounds:
            for name, server in servers.items():
                run = server.measure(connections, arguments.seconds)
                found[connections, name].append((run.rate, run.p50_ms, run.cpu_ms, run.failed))
    rows = []
    for key, runs in found.items():
        rate, p50, cpu, _ = np.median(runs, axis=0)
        rows.append([*key, f"{rate:,.0f}", f"{p50:.2f}", f"{cpu:.2f}", sum(r[-1] for r in runs)])
    print(markdown(["Connections", "covey", "Answers/s", "p50 ms", "CPU ms", "Failed"], rows))


if __name__ == "__main__":
    main()
