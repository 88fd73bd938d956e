"""Setting aside devices that are silent, slow or wrong, and letting them back after a probe.

A probe is the member's known sample. Healthy devices get one now and then too: it checks the
standbys, and measures each round trip.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from covey_core.arrays import Array
from covey_core.link import protocol
from covey_server.devices.batcher import Job
from covey_server.devices.device import Device

if TYPE_CHECKING:
    from covey_server.deployments.deployment import Fleet

_TICK = 0.1
_PROBE_EVERY = 15.0
_FIRST_PROBES = 3
_SLOW_BATCHES = 3
_PROBE_TOLERANCE = 0.02


class _Probe:
    def __init__(
        self, expected: Array, tolerance: float, done: Callable[[str | None], None]
    ) -> None:
        self._expected = expected
        self._tolerance = max(tolerance, _PROBE_TOLERANCE)
        self._done = done

    def answered(self, job: Job, row: Array) -> None:
        right = protocol.deviation(row, self._expected) <= self._tolerance
        self._done(None if right else "wrong output on a known sample")

    def failed(self, job: Job, reason: str, invalid: bool = False) -> None:
        self._done(reason)


class Watchdog:
    def __init__(self, fleet: "Fleet") -> None:
        self._fleet = fleet

    async def run(self) -> None:
        before = time.monotonic()
        while True:
            await asyncio.sleep(_TICK)
            now = time.monotonic()
            for device in list(self._fleet.devices.values()):
                # A pause of the coordinator itself is not held against the devices.
                self._look_at(device, now, min(now - before, 2 * _TICK))
                retries = (device.load_retry, *device.member_retry.values())
                if any(before <= retry.until < now for retry in retries):
                    self._fleet.replan(f"{device.name} may load again")
            before = now

    def _look_at(self, device: Device, now: float, elapsed: float) -> None:
        if device.link is None:
            return
        fleet, lane = self._fleet, device.link.lane
        if lane.is_stalled(elapsed):
            fleet.set_aside(device, "not answering")
        elif (
            lane.slow_streak >= _SLOW_BATCHES and not device.aside and self._others_keep_up(device)
        ):
            fleet.set_aside(device, "slow")
        elif device.aside:
            # While nothing can be answered, backing off would only lengthen the outage.
            due = now >= device.retry.until or (not fleet.can_answer() and now >= device.probe_at)
            if due and lane.idle and not self._probe(device, now):
                fleet.take_back(device)
        elif now >= device.probe_at:
            self._probe(device, now)

    def _others_keep_up(self, device: Device) -> bool:
        """If most are slow, the network or the load is the cause."""
        others = [d for d in self._fleet.devices.values() if d is not device and not d.aside]
        streaks = [d.link.lane.slow_streak for d in others if d.link and d.link.ready]
        return 2 * streaks.count(0) > len(streaks)

    def _probe(self, device: Device, now: float) -> bool:
        """Returns False if the device holds nothing to probe."""
        fleet, stream, member = self._fleet, device.link, device.member()
        if stream is None or member not in stream.ready or member not in fleet.catalogue:
            return False
        if device.probing:
            return True
        entry, lane = fleet.catalogue[member], stream.lane
        expected_seconds = lane.item_seconds[member]

        def done(fault: str | None) -> None:
            device.probing = False
            if device.link is not stream:
                return
            took = time.monotonic() - now
            if fault and not device.aside:
                fleet.set_aside(device, fault)
            elif device.aside and (
                fault or (took > lane.allowance(expected_seconds, 0.5) and fleet.can_answer())
            ):
                if time.monotonic() >= device.retry.until:
                    device.retry.strike(time.monotonic())
            else:
                device.trips.append(max(0.0, took - expected_seconds))
                if len(device.trips) >= _FIRST_PROBES and device.probe_at:
                    device.probe_at = now + _PROBE_EVERY
                if device.aside:
                    fleet.take_back(device)
                elif fleet.choice.policy.max_latency_ms:
                    fleet.replan(f"{device.name} was measured against the latency budget")

        device.probing, device.probe_at = True, now + (0.5 if device.aside else _TICK / 2)
        probe = _Probe(entry.expected[0], entry.form.member.tolerance, done)
        lane.submit(Job(probe, 0, entry.form, entry.probe[0].tobytes(), lane))
        return True
