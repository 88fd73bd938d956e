"""The agent's install size, its time from start to serving, and a standby's time to take over.

python -m benchmarks.deployment [size] [start] [failover] [--repeats N]
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from covey_server.devices import agent_wheel
from harness.fleet import DEMO, Fleet, until
from harness.postgres import Postgres, coordinator, join
from harness.traffic import Traffic, held_out


def size(folder: Path, repeats: int) -> dict[str, object]:
    """Two environments, both as pip leaves them, with compiled files, in millions of bytes."""
    (folder / "agent.whl").write_bytes(agent_wheel.content())
    installer = folder / "agent.whl" / "covey_agent" / "install"
    pip = [folder / "bare/bin/pip", "install", "--only-binary=:all:"]
    for command in (
        [sys.executable, "-I", installer, "--prefix", folder / "agent"],
        [sys.executable, "-m", "venv", folder / "bare"],
        [*pip, "onnxruntime", "numpy", "grpcio"],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    agent, bare = _megabytes(folder / "agent"), _megabytes(folder / "bare")
    return {"agent_mb": agent, "bare_mb": bare, "more_mb": round(agent - bare, 1)}


def start(folder: Path, repeats: int) -> dict[str, object]:
    """From spawning the fleet's only agent, its member cached, to the first answer over REST."""
    picture, seconds = held_out()[1][0], []
    with Fleet(folder, DEMO / "pool", "--k", 1) as fleet:
        fleet.add(1)
        shipped = fleet.metric("covey_download_bytes_total")
        for _ in range(repeats):
            fleet.kill("d0")
            until(lambda: fleet.in_state("lost"))
            began = time.monotonic()
            fleet.agent("d0", join=False)
            until(lambda: fleet.http.post("/v1/predict", content=picture).is_success)
            seconds.append(time.monotonic() - began)
        assert fleet.metric("covey_download_bytes_total") == shipped
    return _summary(seconds)


def failover(folder: Path, repeats: int) -> dict[str, object]:
    """From the signal, under load, to the standby's first answer from the same three members."""
    results: dict[str, object] = {}
    with Postgres() as postgres:
        for name, number in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
            runs = [folder / f"{name}{run}" for run in range(repeats)]
            results[name] = _summary([_fail(run, postgres.new_database(), number) for run in runs])
    return results


def _fail(folder: Path, url: str, number: int) -> float:
    with coordinator(folder / "a", url, 3) as active, coordinator(folder / "b", url, 3) as standby:
        join(active, 3)
        members = sorted(active.members())
        with Traffic(active.url) as old, Traffic(standby.url) as new:
            old.first(time.monotonic() + 1)
            began = time.monotonic()
            active.kill("coordinator", number)
            ended = new.first(began, lambda answer: sorted(answer["voters"]) == members)[1]
            active.kill("coordinator")
        assert not old.wrong and not new.wrong
        assert standby.metric("covey_download_bytes_total") == 0
    return ended - began


def _megabytes(folder: Path) -> float:
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return round(sum(file.lstat().st_size for file in files) / 1e6, 1)


def _summary(seconds: list[float]) -> dict[str, object]:
    middle, most = statistics.median(seconds), max(seconds)
    return {"runs": len(seconds), "median_s": round(middle, 2), "slowest_s": round(most, 2)}


def main() -> None:
    parts = {part.__name__: part for part in (size, start, failover)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    if given.repeats < 1 or set(given.parts) - set(parts):
        parser.error(f"choose from {', '.join(parts)}, with at least one repeat")
    for name in given.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps({name: parts[name](Path(folder), given.repeats)}), flush=True)


if __name__ == "__main__":
    main()
