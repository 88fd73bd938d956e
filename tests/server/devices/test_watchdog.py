"""The watchdog's judgements, on a device with no process behind it."""

import time
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from covey_server.devices.batcher import Batcher
from covey_server.devices.device import Device, Link
from covey_server.devices.pace import Pace
from covey_server.devices.watchdog import SILENT, Watchdog
from covey_server.settings import ServingOptions
from covey_server.storage.records import DeviceRecord


@pytest.fixture
def device():
    device = Device(DeviceRecord("id", "d0", ""))
    device.link = Link(Batcher(1.0, Mock()), "", "", 2, Mock(), frozenset())
    return device


@pytest.mark.parametrize("pongs", [True, False])
def test_a_coordinators_own_pause_makes_no_slow_device_silent(device, monkeypatch, pongs):
    clock, batcher = [time.monotonic()], device.link.batcher
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    registry = Mock(devices={}, tenants={})
    batcher._flights[0] = Mock(jobs=[Mock()])
    monkeypatch.setattr(batcher, "lateness", lambda: batcher.silence)
    for elapsed in [*[0.1] * 12, 2.0, 0.1]:
        clock[0] += elapsed
        if pongs and device.link.pinged:
            batcher.heard = device.link.pinged + 0.01
        batcher.tick(min(elapsed, 0.2))
        Watchdog(registry)._look_at(device, device.link, clock[0])
    assert {call.args[1] for call in registry.set_aside.mock_calls} == (
        set() if pongs else {SILENT}
    )


@pytest.mark.parametrize(("seconds", "lags"), [(0.4, False), (6.0, True)])
def test_a_device_of_several_pools_is_measured_by_its_heaviest_member(device, seconds, lags):
    costs = {"light": 0.001, "heavy": 200.0}
    for member, pace in zip(costs, (0.0001, seconds), strict=True):
        device.posts[member].role = member
        device.link.batcher.paces[member] = Pace(pace)
    registry = Mock(serving=ServingOptions(), tenants={})
    registry.member = lambda member: SimpleNamespace(sha256=member, cost_ms=costs[member])
    Watchdog(registry)._follow_pace(device, device.link)
    assert device.slowness == pytest.approx(seconds / 0.2)
    assert bool(device.problem) == lags
