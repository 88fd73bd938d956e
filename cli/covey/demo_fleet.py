"""The demo's processes: one coordinator and its agents, on loopback, in a temporary folder."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from covey.client import Client
from covey_core.coordinator_state import ADMIN_TOKEN_FILE, read_note
from covey_core.errors import CoveyError, Unavailable
from covey_core.files import write_atomically

Result = TypeVar("Result")

DATA = Path(__file__).with_name("demo_data")
_START_SECONDS = 180


class DemoFleet(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="covey-demo-")))
        self.state = self.folder / "coordinator"
        self.admin_token = os.environ.get("COVEY_ADMIN_TOKEN") or secrets.token_urlsafe(18)
        self.url = ""
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.callback(self._stop)

    def start(self, devices: int, k: int, port: int) -> Client:
        """Returns a client once every device holds its member."""
        options = ["--state", self.state, "--k", k, "--port", port, "--grpc-port", 0, "--history"]
        self._spawn(
            "coordinator", ["serve", DATA / "pool", *options], COVEY_ADMIN_TOKEN=self.admin_token
        )
        self.url = self._until(lambda: read_note(self.state)).url
        # For the commands that the demo suggests, which are given --state.
        write_atomically(self.state / ADMIN_TOKEN_FILE, self.admin_token.encode(), 0o600)
        client = self.enter_context(Client(self.url, api_key=self.admin_token))
        token = self._until(lambda: client.request("POST", "/v1/admin/tokens"))["token"]
        for number in range(1, devices + 1):
            name = f"device-{number}"
            options = ["--state", self.folder / name, "--name", name, "--threads", 1]
            self._spawn(name, ["agent", *options], COVEY_JOIN=token)

        def settled() -> bool:
            found = client.request("GET", "/v1/admin/devices")
            return (
                sum(d["state"] in ("voting", "standby") and not d["loading"] for d in found)
                == devices
            )

        self._until(settled)
        client.request("POST", "/v1/admin/reselect")
        return client

    def require_running(self, name: str) -> None:
        if self.processes[name].poll() is not None:
            lines = (self.folder / f"{name}.log").read_text(errors="replace").splitlines()
            cause = lines[-1].removeprefix("Error: ") if lines else "it gave no reason"
            raise CoveyError(f"The demo's {name} stopped: {cause}")

    def _spawn(self, name: str, arguments: list[object], **variables: str) -> None:
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith("COVEY_")
        }
        with (self.folder / f"{name}.log").open("wb") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "covey.child", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=inherited | variables,
                start_new_session=True,  # Ctrl-C is for the demo, which then ends them
            )

    def _until(self, check: Callable[[], Result | None]) -> Result:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            for name in self.processes:
                self.require_running(name)
            with suppress(Unavailable):
                if result := check():
                    return result
            time.sleep(0.1)
        raise CoveyError(f"The demo's fleet was not ready after {_START_SECONDS} s.")

    def _stop(self) -> None:
        for process in self.processes.values():
            process.kill()
        for process in self.processes.values():
            process.communicate()
