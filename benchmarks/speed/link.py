"""Answers a second with all agents behind one link of 20 Mbit/s, at k = 3.

The members take 224 px, the JPEGs have 20 kB, and the caller is beside the coordinator.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.drill.network import LISTEN, far_host
from benchmarks.isolation import isolate, sh
from benchmarks.speed.rounds import median
from benchmarks.speed.servers import Server
from benchmarks.speed.workloads import bodies_for, pool_of
from harness.fleet import Fleet

_SHAPE = "root tbf rate 20mbit burst 16k latency 200ms"


def measure(folder: Path, rounds: int) -> None:
    pool = pool_of("224 px")
    bodies = bodies_for(pool.input, kilobytes=20)
    sh("ip link add near type veth peer name far")
    with far_host("near", "far") as there, Fleet(folder, pool.folder, "--k", 3, *LISTEN) as fleet:
        fleet.add(3, prefix=there)
        sh(f"tc qdisc add dev near {_SHAPE}")
        sh(f"{' '.join(there)} tc qdisc add dev far {_SHAPE}")
        server = Server(f"{fleet.url}/v1/predict", [fleet.processes["coordinator"].pid], bodies)
        server.measure(8, 1)
        middle = median([server.measure(8, 4, 2) for _ in range(rounds)])
    print(f"The JPEGs have {sum(map(len, bodies)) / len(bodies):,.0f} bytes on average.")
    print(f"{middle.rate:.1f} answers a second, and {middle.failed} failed.")
    print(f"The coordinator's CPU takes {middle.cpu_ms:.2f} ms for each.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    rounds = parser.parse_args().rounds
    isolate("benchmarks.speed.link")
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), rounds)
