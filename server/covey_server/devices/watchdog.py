"""Setting aside devices that are silent, slow or wrong, and letting them back after a probe.

| A device that is | is set aside                                                     |
|------------------|------------------------------------------------------------------|
| wrong            | always                                                           |
| silent           | if enough others keep up to make a quorum                        |
| slow             | if most others keep up too, and a spare or replica takes over    |

A device is slow, not silent, while its agent answers pings. A probe is the member's known sample.
Healthy devices get one now and then too: it checks the standbys, and measures each round trip.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

from covey_core.arrays import MAIN, Outputs
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_server.devices.device import Device, Link
from covey_server.devices.jobs import Fault, Job
from covey_server.devices.registry import Registry
from covey_server.devices.shipments import Shipment

SLOW, SILENT = "slow", "not answering"

_TICK = 0.1
_PROBE_EVERY = 15.0
_PROBE_IDLERS_EVERY = 2.0
_PROBE_SHARE = 0.01  # of a voter's time, at most
_FIRST_PROBES = 3
_SLOW_BATCHES = 3
_PING_AT = 0.3  # of the allowance
_LAGGING_FROM = 0.5
_HUNG_SECONDS = 120.0
_CHANGE = 1.15


class _Probe:
    def __init__(self, shipment: Shipment, done: Callable[[str | None], None]) -> None:
        self._shipment = shipment
        self._done = done

    def answered(self, job: Job, outputs: Sequence[Outputs]) -> None:
        deviation = protocol.deviation(outputs[0][MAIN], self._shipment.expected[0])
        # The tolerance is in the unit of the whole probe, of which this is one row.
        rows = abs(self._shipment.expected)
        deviation *= max(1.0, rows[0].max()) / max(1.0, rows.max())
        right = deviation <= self._shipment.loose_tolerance
        self._done(None if right else "wrong output on a known sample")

    def failed(self, job: Job, reason: str, fault: Fault) -> None:
        self._done(reason)


class Watchdog:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def run(self) -> None:
        before = time.monotonic()
        while True:
            await asyncio.sleep(_TICK)
            now, devices = time.monotonic(), list(self._registry.devices.values())
            for device in devices:
                if device.link:  # a pause of the coordinator itself is not held against them
                    device.link.batcher.tick(min(now - before, 2 * _TICK))
            for device in devices:
                if device.link:
                    self._follow_pace(device, device.link)
                    self._look_at(device, device.link, now)
                retries = (device.load_retry, *(f.retry for f in device.failures.values()))
                if any(before <= retry.until < now for retry in retries):
                    self._registry.replan(f"{device.name} may load again")
            before = now

    def _follow_pace(self, device: Device, link: Link) -> None:
        registry, batcher = self._registry, link.batcher
        timed = [
            known for m in device.members() if m in batcher.paces and (known := registry.member(m))
        ]
        device.lag = None
        if not timed:
            return
        seconds, deadline = max(batcher.pace(m.sha256) for m in timed), registry.serving.timeout
        if seconds > deadline:
            device.lag = (
                f"it takes {seconds:.2g} s an input, and the deadline is {deadline:g} s; raise "
                "--timeout-ms, or serve a cheaper member"
            )
        # A light member's time is mostly overhead, which says nothing of a heavy one's.
        heaviest = max(timed, key=lambda member: member.cost_ms)
        slowness = 1000 * batcher.paces[heaviest.sha256].settled / max(heaviest.cost_ms, 1e-6)
        before = device.slowness
        if before is None or not before / _CHANGE <= slowness <= before * _CHANGE:
            device.slowness = slowness
            for tenant in registry.tenants.values():
                tenant.review(device)

    def _look_at(self, device: Device, link: Link, now: float) -> None:
        registry, batcher = self._registry, link.batcher
        late = batcher.lateness()
        if late > _PING_AT and link.pinged < batcher.silent_since:
            link.pinged = time.monotonic()
            batcher.send(pb.ToAgent(ping=pb.Ping()))
        if device.aside:
            self._retry(device, link, now)
        elif late > 1 and (batcher.heard < link.pinged or batcher.silence > _HUNG_SECONDS):
            if self._quorum_without(device):
                registry.set_aside(device, SILENT)
        elif late > 1 or batcher.slow_streak >= _SLOW_BATCHES:
            # One that was needed, and so taken back early, stays until its wait would have ended.
            if now >= device.retry.until and self._replaceable(device):
                # If no other voter has kept up, its replies are the soonest that callers can get.
                others_vote = any(other.roles for other in self._keeping_up(device))
                registry.set_aside(device, SLOW, let_finish=not others_vote)
            elif late <= 1 and self._probe_is_due(device, link, now):
                self._probe(device, link, now)
        elif self._probe_is_due(device, link, now):
            self._probe(device, link, now)

    def _retry(self, device: Device, link: Link, now: float) -> None:
        registry, idle = self._registry, link.batcher.idle
        needed = not all(tenant.can_answer() for tenant in registry.tenants.values())
        # While nothing can be answered, backing off would only lengthen the outage.
        due = now >= device.retry.until or (needed and now >= device.probe_at)
        # Its last reply may have come late, which shows that it was only slow.
        only_slow = device.aside == SLOW or (device.aside == SILENT and idle)
        if (only_slow and link.batcher.slow_streak and not self._replaceable(device)) or (
            due and idle and not self._probe(device, link, now)
        ):
            registry.take_back(device)

    def _others(self, device: Device) -> list[Device]:
        return [
            other
            for other in self._registry.devices.values()
            if other is not device and other.state in ("voting", "standby")
        ]

    def _keeping_up(self, device: Device) -> list[Device]:
        return [
            other
            for other in self._others(device)
            if other.link
            and not other.link.batcher.slow_streak
            and other.link.batcher.lateness() < _LAGGING_FROM
        ]

    def _quorum_without(self, device: Device) -> bool:
        others = self._keeping_up(device)
        return all(
            sum(not other.link.ready.isdisjoint(tenant.catalogue) for other in others if other.link)
            >= tenant.quorum
            for tenant in self._registry.tenants.values()
            if device.posts[tenant.name].role or device.aside
        )

    def _replaceable(self, device: Device) -> bool:
        """If most are slow, the network, the load or the weather is the cause."""
        others = self._keeping_up(device)
        if 2 * len(others) <= len(self._others(device)) or not self._quorum_without(device):
            return False
        if device.aside or not (roles := device.roles):
            return all(tenant.is_whole() for tenant in self._registry.tenants.values())
        return any(not other.roles or other.roles & roles for other in others)

    def _probe_is_due(self, device: Device, link: Link, now: float) -> bool:
        """A device that is passed over for being slow has no other way to show that it sped up."""
        passed_over = device.lag or device.state == "too_slow"
        if passed_over and link.batcher.idle and now >= device.probed_at + _PROBE_IDLERS_EVERY:
            return True
        return now >= device.probe_at

    def _probe(self, device: Device, link: Link, now: float) -> bool:
        """Returns False if the device holds nothing to probe."""
        registry, held = self._registry, [m for m in device.members() if m in link.ready]
        held = [device.suspected] if device.suspected in held else held
        device.suspected = ""
        shipment = registry.shipment(held[device.probes % len(held)]) if held else None
        if shipment is None or device.probing:
            return shipment is not None
        member, batcher = shipment.member.sha256, link.batcher
        pace = batcher.paces[member]
        if not device.probe_at and device.roles and pace.recent > _PROBE_EVERY * _PROBE_SHARE:
            # It has only just checked itself, and a probe would keep its first callers waiting.
            device.probed_at, device.probe_at = now, now + pace.recent / _PROBE_SHARE
            return True

        def done(fault: str | None) -> None:
            if device.link is not link:
                return
            device.probing, device.probed_at = None, time.monotonic()
            if member not in link.ready:
                return
            if fault and not device.aside:
                registry.blame(device, member, fault)
            elif device.aside and (fault or (batcher.slow_streak and self._replaceable(device))):
                if time.monotonic() >= device.retry.until:
                    device.retry.strike(time.monotonic())
            else:
                device.trips.append(max(0.0, device.probed_at - now - pace.settled))
                share = _PROBE_SHARE if device.roles else 0.2
                enough = len(device.trips) >= _FIRST_PROBES or pace.recent > _PROBE_EVERY * share
                if enough and device.probe_at:
                    device.probe_at = now + max(_PROBE_EVERY, pace.recent / share)
                if device.aside:
                    registry.take_back(device)
                for tenant in registry.tenants.values():
                    tenant.review(device)

        device.probes += 1
        device.probing, device.probe_at = member, now + (0.5 if device.aside else _TICK / 2)
        batcher.submit(
            Job(_Probe(shipment, done), (0,), shipment.form, shipment.probe[0].tobytes())
        )
        return True
