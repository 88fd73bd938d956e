"""The fleet's devices and their streams. It knows no pool: deployments tell it what to hold.

Everything here runs on the event loop, and nothing here touches the database.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Protocol

from covey_core.errors import Unavailable
from covey_core.link import fleet_pb2 as pb
from covey_core.names import printable
from covey_core.pool.manifest import Member
from covey_core.waiting import until_set
from covey_server.devices.batcher import Batcher
from covey_server.devices.device import Device, Link
from covey_server.devices.losses import Losses, Vacancy
from covey_server.devices.shipments import Shipment
from covey_server.settings import ServingOptions
from covey_server.storage.records import DeviceRecord, Holding

log = logging.getLogger("covey.fleet")

_EVENTS = 200


class Tenant(Protocol):
    """A deployment, as far as devices need to know it."""

    name: str
    title: str
    catalogue: dict[str, Shipment]

    @property
    def quorum(self) -> int: ...

    def can_answer(self) -> bool: ...

    def is_whole(self) -> bool: ...

    def has_seat(self, member: str) -> bool: ...

    def replan(self, reason: str | None = None) -> None: ...

    def review(self, device: Device) -> None:
        """The device's pace or round trip has changed."""

    def repair(self, members: Collection[str]) -> None:
        """These failed to load somewhere, which the coordinator's own files may have caused."""


class Registry:
    def __init__(
        self, serving: ServingOptions, devices: Sequence[DeviceRecord], losses: Losses
    ) -> None:
        self.losses = losses
        self.serving = serving
        self.devices = {record.id: Device(record) for record in devices}
        self.tenants: dict[str, Tenant] = {}
        self.events: deque[dict[str, Any]] = deque(maxlen=_EVENTS)
        self.stale = asyncio.Event()  # set when a plan is due
        self._applied = asyncio.Event()
        self._measured: dict[str, int] = {}  # members' memory, as agents have found it

    def replan(self, reason: str | None = None) -> None:
        self.stale.set()
        for tenant in self.tenants.values():
            tenant.replan(reason)

    def plan_applied(self) -> None:
        self.losses.follow(self.devices.values(), self.member)
        self._applied.set()
        self._applied = asyncio.Event()

    async def changed(self, seconds: float) -> None:
        """Wait until a plan has been applied, or for so long."""
        await until_set(self._applied, seconds)

    def record(self, text: str, bad: bool = True) -> None:
        """Log something that befell the fleet, and keep it for the dashboard."""
        log.log(logging.WARNING if bad else logging.INFO, "%s.", text)
        self.events.append({"time": time.time(), "text": text, "bad": bad})

    def shipment(self, member: str) -> Shipment | None:
        found = (tenant.catalogue.get(member) for tenant in self.tenants.values())
        return next(filter(None, found), None)

    def member(self, member: str) -> Member | None:
        shipment = self.shipment(member)
        return shipment.member if shipment else None

    def memory_of(self, member: str) -> int:
        shipment = self.shipment(member)
        return self._measured.get(member) or (shipment.memory if shipment else 0)

    def file_for(self, device: Device, file: str) -> tuple[Path, int]:
        """The path and size of a file, if a member that the device was assigned needs it."""
        for member in device.link.assigned if device.link else ():
            if (shipment := self.shipment(member)) and file in shipment.member.models:
                return shipment.path(file), shipment.member.models[file]
        raise Unavailable("The member is not assigned to this device.")

    def view_of(self, device: Device) -> dict[str, Any]:
        return device.view(
            self.member, {name: tenant.title for name, tenant in self.tenants.items()}
        )

    def views(self) -> list[dict[str, Any]]:
        return [self.view_of(d) for d in sorted(self.devices.values(), key=lambda d: d.name)]

    def connect(self, device: Device, hello: pb.Hello) -> Link:
        if device.link:
            self.disconnect(device, device.link, Unavailable("A newer stream took over."))
        batcher = Batcher(
            self.serving.patience, lambda member, fault: self.blame(device, member, fault)
        )
        held = frozenset(h.member for h in hello.status.holdings if h.phase != pb.Holding.FAILED)
        closed, version = asyncio.get_running_loop().create_future(), printable(hello.version, 40)
        link = device.link = Link(batcher, hello.instance, version, hello.protocol, closed, held)
        device.slowness = device.probing = None
        device.trips.clear()
        for post in device.posts.values():
            post.hold = None
        device.take_status(hello.status, self.member, time.monotonic())
        batcher.send(pb.ToAgent(ping=pb.Ping()))
        self.record(f"{device.name} is connected", bad=False)
        self.replan(f"{device.name} joined")
        return link

    def disconnect(
        self, device: Device, link: Link, error: Exception | None = None, cause: str = ""
    ) -> None:
        link.close(error)
        if device.link is not link:
            return
        device.link, device.last_seen, device.aside, device.lag = None, time.time(), None, None
        link.batcher.fail_all("device lost")
        what = "left" if link.leaving else "was lost"
        cause = "" if link.leaving else cause or str(error or "").rstrip(".")
        self.lose(device, f"{what} ({cause})" if cause else what)
        if not link.leaving and device.losses.note(time.monotonic()):
            device.aside = "flapping"
            device.retry.strikes = max(device.retry.strikes, 2)
            device.retry.strike(time.monotonic())
        self.replan(f"{device.name} {what}")

    def lose(self, device: Device, what: str) -> None:
        """Record that the device is gone, with what it held."""
        self.record(f"{device.name} {what}")
        held, seats = [], []
        for name, tenant in self.tenants.items():
            post = device.posts[name]
            others = [d.id for d in self.devices.values() if d.link and d.posts[name].role]
            for member in filter(None, map(self.member, post.roles or [post.target or ""])):
                held.append(Holding(tenant.title, member.name, tenant.has_seat(member.sha256)))
                if held[-1].voting:
                    seats.append(Vacancy(held[-1], name, member.sha256, others))
        self.losses.note(device.name, what, held, seats)

    def take_status(self, device: Device, status: pb.Status) -> None:
        assert device.link is not None
        told = {failure.why for failure in device.failures.values()}
        assigned, free = device.link.assigned, device.link.free_memory
        for holding in status.holdings:
            shipment = self.shipment(holding.member)
            if shipment and holding.memory not in (0, shipment.memory):
                self._measured[holding.member] = holding.memory
        if device.take_status(status, self.member, time.monotonic()):
            self.replan(f"{device.name} is leaving" if status.leaving else None)
        elif free is not None and status.free_memory > 1.05 * free:
            self.replan()  # what did not fit may do so now
        if device.error and device.error not in told:
            self.record(f"{device.name} cannot serve {device.error}")
        if failed := assigned - device.link.assigned:
            for tenant in self.tenants.values():
                tenant.repair(failed)

    def set_aside(self, device: Device, reason: str, let_finish: bool = False) -> None:
        if device.link is None:
            return
        if not device.aside:
            device.probe_at = time.monotonic() + 0.5
            device.retry.strike(time.monotonic())
            self.record(f"{device.name} is set aside: {reason}")
            self.replan(f"{device.name} was set aside ({reason})")
        device.aside = reason
        if not let_finish:
            device.link.batcher.fail_all(reason)

    def blame(self, device: Device, member: str, reason: str) -> None:
        """A member gave something wrong. Where others serve beside it, only it is taken off, to
        be loaded and checked again later."""
        link, known = device.link, self.member(member)
        owners = [t for t in self.tenants.values() if member in t.catalogue]
        names = {tenant.name for tenant in owners}
        beside = any(
            post.further_roles if name in names else post.role
            for name, post in device.posts.items()
        )
        if link is None or known is None or not beside:
            self.set_aside(device, reason)
        elif member in link.assigned:
            device.fail(member, f"{known.name}: {reason}", time.monotonic())
            self._send_assignment(link, link.assigned - {member})
            link.batcher.fail_all(reason, member)
            self.record(f"{device.name} cannot serve {device.error}")
            for tenant in owners:
                tenant.replan(f"{known.name} was taken off {device.name} ({reason})")

    def take_back(self, device: Device) -> None:
        device.aside = None
        self.record(f"{device.name} is back", bad=False)
        self.replan(f"{device.name} recovered")

    def assign(self, device: Device, tenant: Tenant, hold: frozenset[str]) -> None:
        """Note what the device is to hold for the tenant. `send_assignments` tells it."""
        assert device.link is not None
        device.posts[tenant.name].hold, device.link.due = hold.intersection(tenant.catalogue), True

    def send_assignments(self) -> None:
        """One message for all tenants, so that what goes makes room for what comes."""
        for device in self.devices.values():
            if (link := device.link) is None:
                continue
            link.batcher.shared = sum(bool(post.role) for post in device.posts.values()) > 1
            if link.leaving and not self.tenants:
                self.release(device)
            if self.tenants and not link.due:
                continue
            link.due = False
            whole: set[str] = set()
            for tenant in self.tenants.values():
                hold = device.posts[tenant.name].hold
                whole |= link.assigned.intersection(tenant.catalogue) if hold is None else hold
            whole -= device.barred(time.monotonic())
            if link.ready - whole and link.batcher.holds_work_for(link.ready - whole):
                asyncio.get_running_loop().call_later(0.05, self.replan)
            else:
                self._send_assignment(link, whole)

    def withdraw(self, tenant: Tenant) -> None:
        del self.tenants[tenant.name]
        for device in self.devices.values():
            device.posts.pop(tenant.name, None)
            if device.link:
                device.link.due = True
        self.forgive()
        self.stale.set()

    def forgive(self, anew: Collection[str] = ()) -> None:
        """Forget the failures of members that no tenant has, and of those to be tried `anew`."""
        for device in self.devices.values():
            device.forgive([m for m in device.failures if m in anew or not self.shipment(m)])

    def _send_assignment(self, link: Link, members: Collection[str]) -> None:
        found = (self.shipment(member) for member in sorted(members))
        shipments = [each for each in found if each and each.protocol <= link.protocol]
        whole = frozenset(shipment.member.sha256 for shipment in shipments)
        if whole != link.assigned:
            link.serial, link.assigned, link.ready = link.serial + 1, whole, link.ready & whole
            assign = pb.Assign(serial=link.serial, members=[s.message() for s in shipments])
            link.batcher.send(pb.ToAgent(assign=assign))

    def release(self, device: Device) -> None:
        """Let an agent that is shutting down go, once nothing waits for it."""
        assert device.link is not None
        if device.link.batcher.idle and not device.roles:
            device.link.close()
        else:
            asyncio.get_running_loop().call_later(0.05, self.replan)
