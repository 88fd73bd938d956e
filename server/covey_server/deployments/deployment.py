"""The live fleet: devices come and go, the planner decides, and this applies what it decides."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from covey_core.errors import Unavailable
from covey_core.link import fleet_pb2 as pb
from covey_core.names import printable
from covey_server.deployments.generation import Generation
from covey_server.deployments.ranking import Choice
from covey_server.devices.batcher import Lane
from covey_server.devices.device import Device, Link
from covey_server.placement.planner import Candidate, Plan, plan
from covey_server.placement.planner import Serving as Current
from covey_server.placement.shipments import Entry
from covey_server.settings import Serving
from covey_server.storage.records import DeviceRecord, GenerationRecord

log = logging.getLogger("covey.fleet")

GRACE_SECONDS = 10.0
HISTORY = 200
_WHOLE_FIRST_SECONDS = 5.0


class Fleet:
    """Everything here runs on the event loop, and nothing here touches the database."""

    def __init__(
        self,
        choice: Choice,
        catalogue: Mapping[str, Entry],
        serving: Serving,
        devices: Sequence[DeviceRecord],
        history: Sequence[GenerationRecord],
        generation: Generation | None,
    ) -> None:
        self.serving = serving
        self.devices = {record.id: Device(record) for record in devices}
        self.history = deque(history, maxlen=HISTORY)
        self.generation = generation
        self.plan: Plan | None = None
        self.planned_for: Choice | None = None
        self.catalogue: dict[str, Entry] = {}
        self.names: dict[str, str] = {}
        self._retired: list[Generation] = []
        self._reasons: dict[str, None] = {}
        self._stale = asyncio.Event()
        self._applied = asyncio.Event()
        self._started = time.monotonic()
        self.adopt(choice, catalogue, "start")
        self._awaited: set[str] = {record.id for record in devices if record.target}

    def adopt(self, choice: Choice, catalogue: Mapping[str, Entry], reason: str) -> None:
        """Work towards another policy. The ensemble changes once its members are ready."""
        self.choice = choice
        in_use = {m for d in self.devices.values() if d.link for m in d.link.assigned}
        in_use |= set(self.generation.record.members) if self.generation else set()
        self.catalogue = {m: e for m, e in self.catalogue.items() if m in in_use} | dict(catalogue)
        self._members = {m: entry.form.member for m, entry in self.catalogue.items()}
        self.names = {m: member.name for m, member in self._members.items()}
        self._awaited = set()
        for device in self.devices.values():
            device.load_retry.until = 0.0
            device.member_retry.clear()
        self.replan(reason)

    def replan(self, reason: str | None = None) -> None:
        if reason and len(self._reasons) < 20:
            self._reasons[reason] = None
        self._stale.set()

    async def changed(self, seconds: float) -> None:
        """Wait until a plan has been applied, or for so long."""
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._applied.wait(), seconds)

    def can_answer(self) -> bool:
        generation = self.generation
        return generation is not None and generation.voters_ready() >= generation.quorum

    def is_ready(self) -> bool:
        """Just after a restart, wait a little for the whole ensemble rather than start degraded."""
        if self._awaited and time.monotonic() < self._started + _WHOLE_FIRST_SECONDS:
            generation = self.generation
            return generation is not None and generation.voters_ready() == len(generation.seats)
        return self.can_answer()

    def may_answer_soon(self) -> bool:
        working = [d for d in self.devices.values() if d.link and not d.record.drained]
        return bool(self._awaited) or len(working) >= min(self.serving.quorum, self.choice.k)

    def ensemble(self) -> dict[str, Any]:
        if self.generation is None:
            raise self.not_ready()
        return self.generation.view()

    def not_ready(self) -> Unavailable:
        connected = sum(device.link is not None for device in self.devices.values())
        if not connected:
            return Unavailable(
                "No device is connected. Get a token with `covey token`, and run "
                "`covey agent --join TOKEN` on a device.",
                "no_devices",
            )
        return Unavailable(
            f"Too few of the {connected} connected devices can answer: the quorum is "
            f"{min(self.serving.quorum, self.choice.k)}. `covey status` shows what each is doing.",
            "no_quorum",
        )

    def view_of(self, device: Device) -> dict[str, Any]:
        return device.view(self._members)

    def device_views(self) -> list[dict[str, Any]]:
        return [self.view_of(d) for d in sorted(self.devices.values(), key=lambda d: d.name)]

    def connect(self, device: Device, hello: pb.Hello) -> Link:
        if device.link:
            self.disconnect(device, device.link, Unavailable("A newer stream took over."))
        lane = Lane(self.serving.patience, lambda fault: self.set_aside(device, fault))
        held = frozenset(h.member for h in hello.status.holdings if h.phase != pb.Holding.FAILED)
        closed = asyncio.get_running_loop().create_future()
        link = device.link = Link(lane, hello.instance, printable(hello.version, 40), closed, held)
        device.slowness, device.probing = None, False
        device.trips.clear()
        device.take_status(hello.status, self.names, time.monotonic())
        lane.send(pb.ToAgent(ping=pb.Ping()))
        log.info("%s is connected.", device.name)
        self.replan(f"{device.name} joined")
        return link

    def disconnect(self, device: Device, link: Link, error: Exception | None = None) -> None:
        link.close(error)
        if device.link is not link:
            return
        device.link, device.last_seen, device.aside = None, time.time(), None
        link.lane.fail_all("device lost")
        what = "left" if link.leaving else "was lost"
        log.warning("%s %s.", device.name, what)
        if not link.leaving and device.losses.note(time.monotonic()):
            device.aside = "flapping"
            device.retry.strikes = max(device.retry.strikes, 2)
            device.retry.strike(time.monotonic())
        self.replan(f"{device.name} {what}")

    def take_status(self, device: Device, status: pb.Status) -> None:
        error = device.error
        if device.take_status(status, self.names, time.monotonic()):
            self.replan(f"{device.name} is leaving" if status.leaving else None)
        if device.error and device.error != error:
            log.warning("%s cannot serve %s", device.name, device.error)

    def set_aside(self, device: Device, reason: str) -> None:
        if device.link is None:
            return
        if not device.aside:
            device.aside, device.probe_at = reason, time.monotonic() + 0.5
            device.retry.strike(time.monotonic())
            log.warning("%s is set aside: %s.", device.name, reason)
            self.replan(f"{device.name} was set aside ({reason})")
        device.link.lane.fail_all(reason)

    def take_back(self, device: Device) -> None:
        device.aside = None
        log.info("%s is back.", device.name)
        self.replan(f"{device.name} recovered")

    def candidates(self, choice: Choice) -> list[Candidate]:
        now, budget = time.monotonic(), choice.policy.max_latency_ms
        found = (device.candidate(choice.costs, budget, now) for device in self.devices.values())
        return [candidate for candidate in found if candidate]

    async def run(self) -> None:
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self.replan)
        while True:
            await self._stale.wait()
            self._stale.clear()
            if not self._wait_for_stored_devices():
                await self._reconcile()
            self._applied.set()
            self._applied = asyncio.Event()

    def _wait_for_stored_devices(self) -> bool:
        """After a restart, keep the stored placement and ensemble while devices find us again."""
        away = [
            d
            for i in self._awaited
            if (d := self.devices.get(i)) and not d.lane_for(d.target or "")
        ]
        if not away or time.monotonic() >= self._started + GRACE_SECONDS:
            self._awaited.clear()
            return False
        for device in away:
            if (
                device.link
                and device.target in self.catalogue
                and not device.link.assigned
                and not device.error
            ):
                self._assign(device, frozenset([device.target]))
        ready = [
            (d, m)
            for d in self.devices.values()
            if d.link and not d.record.drained
            for m in d.link.ready
        ]
        members = self.generation.record.members if self.generation else ()
        self._route({m: tuple(d.id for d, held in ready if held == m) for m in members})
        return True

    async def _reconcile(self) -> None:
        choice, old, candidates = self.choice, self.generation, self.candidates(self.choice)
        current = Current(old.record.members, old.record.k) if old else None
        reasons = list(self._reasons)
        decided = await asyncio.to_thread(plan, choice, candidates, current)
        source = old.choice if old and decided.carried else choice
        members = tuple(decided.routes)
        if members and (old is None or (members, source) != (old.record.members, old.choice)):
            if source is not self.choice and not decided.carried:
                return  # the policy changed meanwhile, and another plan is due
            await self._start_generation(source, members, reasons)
        if decided.settled:
            for reason in reasons:
                self._reasons.pop(reason, None)
        self._route(decided.routes)
        self.plan, self.planned_for = decided, choice
        self._retired = [generation for generation in self._retired if generation.ballots]
        needed = {
            (device.id, seat.form.member.sha256)
            for generation in self._retired
            for seat in generation.seats
            for device in seat.devices
        }
        too_slow = {candidate.id: candidate.too_slow for candidate in candidates}
        for device in self.devices.values():
            link, hold = device.link, decided.holds.get(device.id, frozenset())
            if not device.aside:
                device.target = decided.targets.get(device.id)
                device.too_slow = too_slow.get(device.id, frozenset())
            if link is None or any((device.id, m) in needed for m in link.assigned - hold):
                continue
            if link.leaving and not device.role:
                self._release(link)
            elif device.id in decided.holds and choice is self.choice:
                self._assign(device, hold)

    async def _start_generation(
        self, choice: Choice, members: tuple[str, ...], reasons: list[str]
    ) -> None:
        shown = reasons if len(reasons) <= 3 else [*reasons[:2], "…", reasons[-1]]
        record = GenerationRecord(
            number=self.history[-1].number + 1 if self.history else 1,
            policy=choice.policy,
            k=choice.k,
            members=members,
            names=tuple(choice.members[member].name for member in members),
            reason="; ".join(shown) or "the wanted members are ready",
            started=time.time(),
        )
        new = await asyncio.to_thread(Generation, record, choice, self.serving)
        if self.generation:
            self.generation.on_drained = self.replan
            self._retired.append(self.generation)
        self.generation = new
        self.history.append(record)
        for reason in reasons:
            self._reasons.pop(reason, None)
        log.info("Generation %d: %s (%s).", record.number, ", ".join(record.names), record.reason)

    def _route(self, routes: Mapping[str, tuple[str, ...]]) -> None:
        for device in self.devices.values():
            device.role = None
        for seat in self.generation.seats if self.generation else ():
            member = seat.form.member.sha256
            seat.devices = [self.devices[i] for i in routes.get(member, ()) if i in self.devices]
            for device in seat.devices:
                device.role = member

    def _assign(self, device: Device, hold: frozenset[str]) -> None:
        link = device.link
        assert link is not None
        hold &= self.catalogue.keys()
        if hold == link.assigned:
            return
        if link.ready - hold and link.lane.holds_work_for(link.ready - hold):
            asyncio.get_running_loop().call_later(0.05, self.replan)
            return
        link.serial, link.assigned, link.ready = link.serial + 1, frozenset(hold), link.ready & hold
        shipments = [self.catalogue[member].shipment() for member in sorted(hold)]
        link.lane.send(pb.ToAgent(assign=pb.Assign(serial=link.serial, members=shipments)))

    def _release(self, link: Link) -> None:
        if link.lane.idle:
            link.close()
        else:
            asyncio.get_running_loop().call_later(0.05, self.replan)
