"""A fleet of real processes on free ports."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

from covey_core.coordinator_state import NOTE_FILE, read_note

ROOT = Path(__file__).resolve().parents[1]
DEMO = ROOT / "cli" / "covey" / "demo_data"
SHARED = ROOT.parent / "shared" / "data"
ADMIN_TOKEN = "the-admin-token-of-this-test"
ADMIN = {"authorization": f"Bearer {ADMIN_TOKEN}"}


def environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("COVEY_")}
    return inherited | {"PYTHONPATH": str(ROOT)} | variables


def covey(*arguments, check=True, timeout=240, **variables):
    """Run the command to its end. It must never print a traceback."""
    command = [sys.executable, "-m", "covey", *map(str, arguments)]
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        env=environment(**variables),
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def until(check, seconds=90, every=0.02):
    """The first true value of `check()`. A coordinator that is not up yet counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except httpx.TransportError:
            pass
        assert time.monotonic() < deadline, f"still false after {seconds} s: {check.__qualname__}"
        time.sleep(every)


class Fleet:
    """`with Fleet(folder, pool, "--k", 3) as fleet: fleet.add(5)`.

    `prefix` runs a process through another command, such as `ip netns exec NAME`.
    """

    agent_options = ()  # that every agent gets

    def __init__(self, folder, pool=DEMO / "pool", *options, prefix=()):
        self.folder, self.pool, self.options = Path(folder), pool, options
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state = self.folder / "coordinator"
        self.prefix = prefix
        self.processes = {}
        self.ports = (0, 0)
        self.http = self.url = self.token = None

    def __enter__(self):
        try:
            self.start()
            self.token = self.admin("POST", "tokens")["token"]
        except BaseException:
            self.__exit__(True)
            raise
        return self

    def __exit__(self, failed=None, *_):
        for name in self.processes:
            self.kill(name)
        if self.http:
            self.http.close()
        logs = {name: self.log(name) for name in self.processes}
        if failed:
            for name, text in list(logs.items())[:8]:
                print(f"--- {name}\n{text[-3000:]}")
        else:
            assert not any("Traceback" in text for text in logs.values()), logs

    def start(self, *options):
        """Start the coordinator; after the first time, on the same ports."""
        ports = ["--port", self.ports[0], "--grpc-port", self.ports[1]]
        pools = [self.pool] if self.pool else []
        arguments = ["serve", *pools, "--state", self.state, *ports, *self.options, *options]
        written = self._note_written()
        process = self.spawn("coordinator", arguments, self.prefix, COVEY_ADMIN_TOKEN=ADMIN_TOKEN)

        def alive():
            assert process.poll() is None, self.log("coordinator")
            if self._note_written() == written:  # an earlier start's port may be anyone's now
                return False
            note = read_note(self.state)
            self.url = note.url
            self.ports = (httpx.URL(note.url).port, note.grpc_port)
            self.http = self.http or httpx.Client(timeout=120)
            self.http.base_url = self.url
            return self.http.get("/healthz").is_success

        until(alive)

    def _note_written(self):
        path = self.state / NOTE_FILE
        return path.exists() and path.stat().st_mtime_ns

    def spawn(self, name, arguments, prefix=(), module="covey.child", **variables):
        """`covey.child` ends when its input closes, so a killed test leaves nothing running."""
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [*prefix, sys.executable, "-m", module, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment(**variables),
            )
        return self.processes[name]

    def agent(self, name, *options, faulty=False, prefix=(), join=True):
        """Start one agent. A faulty one obeys `fault`."""
        state = self.folder / name
        arguments = ["agent", "--state", state, "--name", name, "--threads", 1]
        arguments += [*self.agent_options, *options]
        variables = {"COVEY_JOIN": self.token} if join else {}
        module = "harness.faulty_agent" if faulty else "covey.child"
        return self.spawn(name, arguments, prefix, module, FAULTS=f"{state}.faults", **variables)

    def add(self, count, *options, **settings):
        """Start agents d0, d1, …, and wait until the fleet has settled."""
        names = [f"d{i}" for i in range(1000) if f"d{i}" not in self.processes][:count]
        for name in names:
            self.agent(name, *options, **settings)
        self.settle()
        return names

    def fault(self, name, **faults):
        """See harness/faulty_agent.py. With no faults, the agent is sound again."""
        temporary = self.folder / f"{name}.tmp"
        temporary.write_text(json.dumps(faults))
        temporary.replace(self.folder / f"{name}.faults")

    def settle(self, count=None):
        """Wait until so many devices, or all running agents, are at rest with their members."""
        running = [n for n, p in self.processes.items() if n != "coordinator" and p.poll() is None]
        seen = []

        def steady():
            devices = self.devices().values()
            resting = [d for d in devices if d["state"] in ("voting", "standby")]
            if len(resting) != (count or len(running)) or any(d["loading"] for d in devices):
                seen.clear()
                return False
            seen.append([(d["state"], d["member"]) for d in devices])
            return seen[-3:] == 3 * seen[-1:] and self.http.get("/readyz").is_success

        until(steady, 180, 0.05)

    def kill(self, name, number=signal.SIGKILL):
        process = self.processes[name]
        process.send_signal(number)
        if number == signal.SIGKILL:
            process.wait()
            process.stdin.close()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def admin(self, method, path, /, **body):
        response = self.http.request(method, f"/v1/admin/{path}", headers=ADMIN, json=body or None)
        assert response.is_success, response.text
        return response.json()

    def devices(self):
        return {device["name"]: device for device in self.admin("GET", "devices")}

    def in_state(self, state):
        return [name for name, device in self.devices().items() if device["state"] == state]

    def ensemble(self):
        return self.http.get("/v1/ensemble", headers=ADMIN).json()

    def members(self):
        return [member["name"] for member in self.ensemble()["members"]]

    def predict(self, picture, **query):
        response = self.http.post("/v1/predict", content=picture, params=query)
        assert response.is_success, response.text
        return response.json()

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(name))

    def covey(self, *arguments, **settings):
        """Run a command against this coordinator."""
        return covey(*arguments, "--state", self.state, COVEY_ADMIN_TOKEN=ADMIN_TOKEN, **settings)
