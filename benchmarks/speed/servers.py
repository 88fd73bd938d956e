"""Starting each server under test. A peer is frozen whenever it is not being measured."""

import base64
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.speed.load import Result, load
from harness.fleet import ROOT, Fleet, until

PEERS = Path(__file__).with_name("peers")


@dataclass
class Server:
    url: str
    pids: Sequence[int]
    bodies: Sequence[bytes]
    content_type: str = "image/jpeg"
    group: int | None = None
    setup: str = ""

    def post(self, body: bytes) -> httpx.Response:
        return httpx.post(
            self.url,
            content=body,
            headers={"content-type": self.content_type},
            timeout=60,
            verify=False,
        )

    def answers(self, count: int = 8) -> np.ndarray:
        with self.awake():
            return np.array(
                [self.post(body).json()["probabilities"] for body in self.bodies[:count]]
            )

    def measure(self, connections: int, seconds: int, settle: int = 0) -> Result:
        with self.awake():
            result = load(
                self.url, self.bodies, connections, seconds, self.pids, self.content_type, settle
            )
            self.post(self.bodies[0])  # returns once the work that wrk left behind is done
        return result

    @contextmanager
    def awake(self) -> Iterator[None]:
        self.signal(signal.SIGCONT)
        time.sleep(0.1)
        yield
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        """To the whole tree: BentoML's workers have process groups of their own."""
        if self.group:
            root = psutil.Process(self.group)
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)


@contextmanager
def one_machine(folder: Path, pool: Path, *options: object) -> Iterator[Fleet]:
    """`covey serve --agent`, once all of its ensemble serves."""
    with Fleet(folder, pool, "--agent", *options) as fleet:
        until(lambda: fleet.ensemble().get("degraded") is False, 300)
        yield fleet


def covey_server(fleet: Fleet, bodies: Sequence[bytes]) -> Server:
    pids = [process.pid for process in fleet.processes.values()]
    return Server(f"{fleet.url}/v1/predict", pids, bodies)


@contextmanager
def peer(
    python: Path, kind: str, shared: dict[str, Any], setup: dict[str, Any], bodies: Sequence[bytes]
) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = {
        "BentoML": [
            "-m",
            "bentoml",
            "serve",
            "bentoml_peer:Vote",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
        ],
        "LitServe": ["litserve_peer.py"],
        "empty route": ["empty_route.py"],
    }[kind]
    content_type = "image/jpeg"
    if setup.get("body") == "json":
        content_type = "application/json"
        bodies = [
            json.dumps({"image": base64.b64encode(body).decode()}).encode() for body in bodies
        ]
    with tempfile.TemporaryDirectory() as home, Path(home, "log").open("w+") as log:
        variables = _variables(shared | setup | {"port": port}) | {
            "BENTOML_HOME": home,
            "TMPDIR": home,
        }
        process = subprocess.Popen(
            [python, *command],
            cwd=PEERS,
            env=variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        described = ", ".join(f"{name}={value}" for name, value in setup.items())
        server = Server(
            f"http://127.0.0.1:{port}/predict",
            [process.pid],
            bodies,
            content_type,
            process.pid,
            described,
        )
        try:
            until(lambda: process.poll() is not None or server.post(bodies[0]), every=0.5)
            first = None if process.poll() is not None else server.post(bodies[0])
            if first is None or not first.is_success:
                cause = f"{first and first.text}\n{Path(log.name).read_text()[-3000:]}"
                raise RuntimeError(f"{kind} ({described}) does not answer: {cause}")
            server.measure(8, 1)  # warms every worker
            yield server
        finally:
            if process.poll() is None:
                server.signal(signal.SIGKILL)
            process.wait()


def direct_rate(python: Path, shared: dict[str, Any], batch: int, seconds: int) -> float:
    """Pictures a second through all members, with one process a core."""
    variables = _variables(shared | {"batch": batch, "seconds": seconds})
    processes = [
        subprocess.Popen([python, "direct.py"], cwd=PEERS, env=variables, stdout=subprocess.PIPE)
        for _ in os.sched_getaffinity(0)
    ]
    return sum(float(process.communicate()[0]) for process in processes)


def _variables(settings: dict[str, Any]) -> dict[str, str]:
    quiet = {
        "BENTOML_DO_NOT_TRACK": "true",
        "ORT_DISABLE_TELEMETRY": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    return os.environ | quiet | {"PEER": json.dumps(settings), "PYTHONPATH": str(ROOT / "core")}
