"""`covey doctor` names what is wrong; an agent follows its coordinator to a new address."""

import asyncio
import json
import socket
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from covey_agent import doctor, route
from covey_agent.agent import Agent, AgentSettings
from covey_agent.identity import resolve_identity, stored_identity
from covey_agent.providers import Opener
from covey_core.errors import Conflict
from covey_core.link import protocol
from covey_core.link.join_token import JoinToken
from covey_server.app import healthcheck
from covey_server.devices.certificates import new_certificates
from harness.fleet import DEMO, Fleet, covey, until


@pytest.fixture
def identity(demo_fleet):
    return stored_identity(demo_fleet.folder / "d0")


@pytest.fixture
def closed_address():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


def faults(identity, **changes):
    findings = asyncio.run(route.examine(replace(identity, **changes)))
    assert all(finding.fix for finding in findings if finding.state != "ok")
    return {(f.check, f.state): f"{f.detail} {f.fix}" for f in findings if f.state != "ok"}


def test_a_running_device_passes_every_check(demo_fleet):
    report = json.loads(covey("doctor", "--state", demo_fleet.folder / "d0", "--json").stdout)
    passed = {check["check"] for check in report["checks"] if check["state"] == "ok"}
    assert report["ok"] and passed >= {"name", "port", "tls", "clock", "provider", "identity"}


def test_a_failed_check_is_an_exit_status_and_nothing_is_written(demo_fleet, tmp_path):
    rest = demo_fleet.url.removeprefix("http://")
    options = ["--state", tmp_path / "new", "--join", demo_fleet.token, "--address", rest]
    done = covey("doctor", *options, check=False)
    assert done.returncode == 1 and "not its REST port" in done.stdout
    assert not (tmp_path / "new").exists()


def test_each_fault_of_the_route_is_told_apart(identity, closed_address):
    assert faults(identity, addresses=("no..name:8001",)).keys() == {("name", "failed")}
    assert "--host 0.0.0.0" in faults(identity, addresses=(closed_address,))["port", "failed"]
    assert "new token" in faults(identity, ca=new_certificates().ca)["tls", "failed"]
    assert "removed" in faults(identity, secret="x" * 32)["identity", "failed"]


def test_one_working_address_is_enough(identity, closed_address):
    addresses = (closed_address, *identity.addresses)
    assert faults(identity, addresses=addresses).keys() == {("port", "warning")}


def test_a_wrong_clock_is_measured(identity, monkeypatch):
    monkeypatch.setattr(route, "time", SimpleNamespace(time=lambda: time.time() - 86_400))
    assert "s behind" in faults(identity)["clock", "warning"]


@pytest.mark.parametrize(("only", "older"), [(0, "agent"), (protocol.PROTOCOL + 1, "coordinator")])
def test_another_protocol_names_the_side_to_upgrade(demo_fleet, tmp_path, monkeypatch, only, older):
    token = JoinToken.decode(demo_fleet.token)
    monkeypatch.setattr(protocol, "PROTOCOL", only)
    monkeypatch.setattr(protocol, "OLDEST_PROTOCOL", only)
    found = faults(resolve_identity(tmp_path, token, None, "d", ()))
    assert f"Upgrade covey on the {older}" in found["coordinator", "failed"]

    async def run():
        await Agent(AgentSettings(tmp_path, token), Opener(1)).run(asyncio.Event())

    with pytest.raises(Conflict, match=f"Upgrade covey on the {older}"):
        asyncio.run(run())


def test_a_disk_that_cannot_hold_the_cache_is_reported(tmp_path):
    (tmp_path / "file").touch()
    assert doctor.disk(tmp_path / "new", 1).state == "ok"
    assert doctor.disk(tmp_path, 10**12).state == "warning"
    assert doctor.disk(tmp_path / "file" / "state", 1).state == "failed"


def test_an_agent_follows_a_new_address_without_joining_again(tmp_path):
    health = tmp_path / "connected"
    with Fleet(tmp_path, DEMO / "pool", "--k", 1) as fleet:
        fleet.add(1, "--health-file", health)
        before = fleet.devices()["d0"]["id"]
        until(health.exists)
        assert healthcheck.problem(fleet.state) is None
        fleet.kill("coordinator")
        until(lambda: not health.exists())
        assert "does not answer" in healthcheck.problem(fleet.state)
        fleet.kill("d0")

        (fleet.state / "coordinator.json").unlink()
        fleet.ports = (fleet.ports[0], 0)
        fleet.start("--advertise", "covey.example:9001")
        made = fleet.admin("POST", "tokens")
        assert made["addresses"][0] == "covey.example:9001"
        assert f"http://covey.example:{fleet.ports[0]}" in made["install"]
        assert "only on loopback" in made["warnings"][0]

        for options in (["--address", f"localhost:{fleet.ports[1]}"], []):
            fleet.agent("d0", *options, join=False)
            fleet.settle()
            assert [device["id"] for device in fleet.devices().values()] == [before]
            fleet.kill("d0")
            until(lambda: not fleet.in_state("voting"))
