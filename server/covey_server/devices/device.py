"""What the coordinator knows of one device, and the state that follows from it.

The first row that fits is the state:

| State       | When                                                              |
|-------------|-------------------------------------------------------------------|
| `lost`      | it has no stream                                                  |
| `draining`  | an admin drained it, or it is shutting down, and it still votes   |
| `drained`   | the same, and it no longer votes                                  |
| `voting`    | it answers for a member of the ensemble (and may load its next)   |
| `loading`   | it is downloading or warming up a member                          |
| `set_aside` | it was silent, slow, flapping or wrong, and waits to be retried   |
| `too_slow`  | its member would break the latency budget                         |
| `standby`   | its member is warm but outside the ensemble                       |
| `failed`    | it holds nothing, since loading failed                            |
| `idle`      | it holds nothing, and was given nothing                           |
"""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from covey_core.link import fleet_pb2 as pb
from covey_core.names import printable
from covey_core.pool.manifest import Member
from covey_server.devices.backoff import Backoff, Recent
from covey_server.devices.batcher import Lane
from covey_server.placement.planner import Candidate
from covey_server.storage.records import DeviceRecord

STATES = (
    *("lost", "draining", "drained", "voting", "loading"),
    *("set_aside", "too_slow", "standby", "failed", "idle"),
)
_MOST_HARDWARE_FACTS = 24


@dataclass
class Link:
    """One stream of a device, and what its agent last said on it."""

    lane: Lane
    instance: str
    version: str
    closed: "asyncio.Future[Exception | None]"
    assigned: frozenset[str]
    serial: int = 0
    holdings: dict[str, pb.Holding] = field(default_factory=dict)
    ready: frozenset[str] = frozenset()
    cached: frozenset[str] = frozenset()
    leaving: bool = False

    def close(self, error: Exception | None = None) -> None:
        if not self.closed.done():
            self.closed.set_result(error)


class Device:
    def __init__(self, record: DeviceRecord) -> None:
        self.record = record
        self.link: Link | None = None
        self.target = record.target
        self.role: str | None = None
        self.hardware: dict[str, str] = {}
        self.last_seen: float | None = None
        self.slowness: float | None = None
        self.too_slow: frozenset[str] = frozenset()
        self.aside: str | None = None
        self.error: str | None = None
        self.retry = Backoff(1.0)
        self.losses = Recent(3, 60.0)
        self.blames = Recent(3, 30.0)
        # A failure to load delays all members a little, and that one for longer: a full disk
        # must not download the whole pool, nor a bad file keep a good device idle.
        self.load_retry = Backoff(2.0)
        self.member_retry: dict[str, Backoff] = {}
        self.trips: deque[float] = deque(maxlen=5)  # of probes, less the member's own time
        self.probing = False
        self.probe_at = 0.0

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str:
        return self.record.name

    def lane_for(self, member: str) -> Lane | None:
        link = self.link
        return link.lane if link and not self.aside and member in link.ready else None

    def absence(self) -> str:
        """Why `lane_for` gave nothing."""
        return "device lost" if self.link is None else self.aside or "member not loaded"

    def take_status(self, status: pb.Status, names: Mapping[str, str], now: float) -> bool:
        """Note what the agent says. Returns whether that could change a plan."""
        link = self.link
        assert link is not None
        link.lane.heard = now
        facts = sorted(status.hardware.items())[:_MOST_HARDWARE_FACTS]
        self.hardware = {printable(key, 40): printable(value) for key, value in facts}
        if status.serial != link.serial:
            return False
        before = (link.ready, link.leaving, link.assigned)
        link.holdings = {h.member: h for h in status.holdings if h.member in link.assigned}
        link.cached, link.leaving = frozenset(status.cached), status.leaving
        link.ready = frozenset(m for m, h in link.holdings.items() if h.phase == pb.Holding.READY)
        link.lane.item_seconds = {m: _seconds(link.holdings[m].item_ms) for m in link.ready}
        for member, holding in link.holdings.items():
            if holding.phase == pb.Holding.FAILED:
                self.error = f"{names.get(member, member[:12])}: {printable(holding.error)}"
                self.load_retry.strike(now)
                self.member_retry.setdefault(member, Backoff(10.0)).strike(now)
                link.assigned -= {member}
        if link.ready - before[0]:
            self.load_retry, self.probe_at = Backoff(2.0), 0.0
            for member in link.ready:
                self.member_retry.pop(member, None)
            if not self.member_retry:
                self.error = None
        return before != (link.ready, link.leaving, link.assigned)

    def candidate(
        self, costs: Mapping[str, float], budget_ms: float, now: float
    ) -> Candidate | None:
        link = self.link
        if link is None or link.leaving or self.aside:
            return None
        if self.slowness is None and (known := sorted(link.ready & costs.keys())):
            self.slowness = 1000 * link.lane.item_seconds[known[0]] / max(costs[known[0]], 1e-6)
        failed = {m for m, retry in self.member_retry.items() if now < retry.until}
        if now < self.load_retry.until:
            failed |= costs.keys() - link.assigned
        return Candidate(
            id=self.id,
            ready=link.ready,
            cached=link.cached,
            target=self.target,
            role=self.role,
            failed=frozenset(failed - link.ready),
            too_slow=self.over_budget(costs, budget_ms),
            slowness=self.slowness or 1.0,
            draining=self.record.drained,
        )

    def over_budget(self, costs: Mapping[str, float], budget_ms: float) -> frozenset[str]:
        """The members whose round trip and inference here would take longer than the budget."""
        if not budget_ms or not self.trips or self.slowness is None:
            return frozenset()
        room = budget_ms - 1000 * min(self.trips)
        return frozenset(member for member, cost in costs.items() if cost * self.slowness > room)

    def loading(self) -> pb.Holding | None:
        link = self.link
        if link is None or not link.assigned - link.ready:
            return None
        member = min(link.assigned - link.ready)
        return link.holdings.get(member) or pb.Holding(member=member, phase=pb.Holding.LOADING)

    def member(self) -> str | None:
        """The member that it serves, or else the one it was given."""
        ready = self.link.ready if self.link else frozenset()
        if self.role or self.target in ready:
            return self.role or self.target
        return min(ready, default=self.target)

    @property
    def state(self) -> str:
        link = self.link
        if link is None:
            return "lost"
        if self.record.drained or link.leaving:
            return "draining" if self.role else "drained"
        if self.role and not self.aside:
            return "voting"
        if self.loading():
            return "loading"
        if self.aside:
            return "set_aside"
        if link.ready:
            return "too_slow" if link.ready <= self.too_slow else "standby"
        return "failed" if self.error else "idle"

    def view(self, members: Mapping[str, Member]) -> dict[str, Any]:
        link, member, loading = self.link, self.member(), self.loading()
        holding = link.holdings.get(member or "") if link else None
        latency = link.lane.latency if link else None
        return {
            "id": self.id,
            "name": self.name,
            "state": self.state,
            "member": members[member].name if member and member in members else None,
            "loading": None
            if loading is None or loading.member not in members
            else {
                "member": members[loading.member].name,
                "phase": "downloading" if loading.phase == pb.Holding.DOWNLOADING else "warming",
                "received": loading.received,
                "size": members[loading.member].size,
            },
            "problem": self.aside or self.error,
            "latency_ms": None if latency is None else round(1000 * latency, 2),
            "inference_ms": round(1000 * _seconds(holding.item_ms), 3) if holding else None,
            "provider": printable(holding.provider, 40) or None if holding else None,
            "last_seen": time.time() - (time.monotonic() - link.lane.heard)
            if link
            else self.last_seen,
            "version": link.version if link else None,
            "hardware": self.hardware,
        }


def _seconds(item_ms: float) -> float:
    return item_ms / 1000 if 0 <= item_ms < 1e6 else 0.0
