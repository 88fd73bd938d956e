"""What the coordinator knows of one device, and the state that follows from it.

The first row that fits is the state:

| State       | When                                                              |
|-------------|-------------------------------------------------------------------|
| `lost`      | it has no stream                                                  |
| `draining`  | an admin drained it, or it is shutting down, and it still votes   |
| `drained`   | the same, and it no longer votes                                  |
| `voting`    | it answers for a member of an ensemble (and may load its next)    |
| `loading`   | it is downloading or warming up a member                          |
| `set_aside` | it was silent, slow, flapping or wrong, and waits to be retried   |
| `too_slow`  | its member would break the latency budget or the deadline         |
| `standby`   | its member is warm but outside the ensemble                       |
| `failed`    | it holds nothing, since loading failed or its agent is too old    |
| `idle`      | it holds nothing, and was given nothing                           |
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from covey_core.link import fleet_pb2 as pb
from covey_core.names import printable
from covey_core.pool.manifest import Member
from covey_server.devices.backoff import Backoff, Recent
from covey_server.devices.batcher import Batcher
from covey_server.devices.pace import Pace
from covey_server.storage.records import DeviceRecord

STATES = (
    *("lost", "draining", "drained", "voting", "loading"),
    *("set_aside", "too_slow", "standby", "failed", "idle"),
)
_MOST_HARDWARE_FACTS = 24

Lookup = Callable[[str], Member | None]


@dataclass
class Link:
    """One stream of a device, and what its agent last said on it."""

    batcher: Batcher
    instance: str
    version: str
    protocol: int
    closed: "asyncio.Future[Exception | None]"
    assigned: frozenset[str]
    serial: int = 0
    holdings: dict[str, pb.Holding] = field(default_factory=dict)
    ready: frozenset[str] = frozenset()
    cached: frozenset[str] = frozenset()
    leaving: bool = False
    pinged: float = 0.0
    free_memory: int | None = None  # an agent of protocol 1 does not say
    slots: int = 1  # how many members of one pool it may hold
    due: bool = False  # whether a plan has spoken of it since its last assignment

    def close(self, error: Exception | None = None) -> None:
        if not self.closed.done():
            self.closed.set_result(error)


@dataclass
class Post:
    """What one deployment has made of a device."""

    target: str | None = None  # the member that it was given last
    role: str | None = None  # the member that it votes for now
    further_roles: tuple[str, ...] = ()  # those in its further slots
    hold: frozenset[str] | None = None  # None until a plan has said
    too_slow: frozenset[str] = frozenset()
    problem: str | None = None

    @property
    def roles(self) -> tuple[str, ...]:
        return (self.role, *self.further_roles) if self.role else ()


@dataclass
class Failure:
    """Why a device cannot serve a member, and when it may try again."""

    why: str
    retry: Backoff


class Device:
    def __init__(self, record: DeviceRecord) -> None:
        self.record = record
        self.link: Link | None = None
        self.posts: defaultdict[str, Post] = defaultdict(Post)  # by deployment
        self.hardware: dict[str, str] = {}
        self.last_seen: float | None = None
        self.slowness: float | None = None  # its time for an input, over the reference machine's
        self.aside: str | None = None
        self.lag: str | None = None
        self.missed = False  # whether it was waited for in vain after a restart
        self.retry = Backoff(1.0)
        self.losses = Recent(3, 60.0)
        self.blames = Recent(3, 30.0)
        # A failure to load delays all members a little, and that one for longer: a full disk
        # must not download the whole pool, nor a bad file keep a good device idle.
        self.load_retry = Backoff(2.0)
        self.failures: dict[str, Failure] = {}  # by member, the latest last
        self.trips: deque[float] = deque(maxlen=5)  # of probes, less the member's own time
        self.probing: str | None = None  # the member
        self.suspected = ""
        self.probes = 0
        self.probed_at = self.probe_at = 0.0

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def roles(self) -> set[str]:
        return {role for post in self.posts.values() for role in post.roles}

    @property
    def at_work(self) -> bool:
        """Whether it can be given a member."""
        return not (self.link is None or self.link.leaving or self.aside or self.record.drained)

    @property
    def error(self) -> str | None:
        return next((failure.why for failure in reversed(self.failures.values())), None)

    @property
    def problem(self) -> str | None:
        notes = (post.problem for post in self.posts.values() if self.link)
        return self.aside or self.error or next(filter(None, notes), None) or self.lag

    def batcher_for(self, member: str) -> Batcher | None:
        link = self.link
        return link.batcher if link and not self.aside and member in link.ready else None

    def takes_files(self, member: str) -> bool:
        holding = self.link.holdings.get(member) if self.link else None
        return holding is not None and holding.takes_files

    def absence(self) -> str:
        """Why `batcher_for` gave nothing."""
        return "device lost" if self.link is None else self.aside or "member not loaded"

    def probe_delay(self) -> float:
        """The most that a probe under way can hold up other work."""
        return self.link.batcher.pace(self.probing) if self.link and self.probing else 0.0

    def suspect(self, member: str) -> None:
        """Probe it soon, but not so often that bad inputs could keep a slow device at it."""
        if self.link:
            self.suspected = member
            self.probe_at = min(self.probe_at, self.probed_at + 5 * self.link.batcher.pace(member))

    def fail(self, member: str, why: str, now: float) -> None:
        earlier = self.failures.pop(member, None)
        retry = earlier.retry if earlier else Backoff(10.0)
        retry.strike(now)
        self.failures[member] = Failure(why, retry)

    def barred(self, now: float) -> set[str]:
        """The members that failed here and may not be tried again yet."""
        return {member for member, failure in self.failures.items() if now < failure.retry.until}

    def forgive(self, members: Iterable[str]) -> None:
        for member in members:
            self.failures.pop(member, None)

    def take_status(self, status: pb.Status, members: Lookup, now: float) -> bool:
        """Note what the agent says. Returns whether that could change a plan."""
        link = self.link
        assert link is not None
        link.batcher.heard = now
        facts = sorted(status.hardware.items())[:_MOST_HARDWARE_FACTS]
        self.hardware = {printable(key, 40): printable(value) for key, value in facts}
        if status.serial != link.serial:
            return False
        before, paces = (link.ready, link.leaving, link.assigned), link.batcher.paces
        link.holdings = {h.member: h for h in status.holdings if h.member in link.assigned}
        link.cached, link.leaving = frozenset(status.cached), status.leaving
        link.free_memory = status.free_memory if status.HasField("free_memory") else None
        link.slots, link.batcher.workers = max(1, status.slots), max(1, min(status.workers, 64))
        link.ready = frozenset(m for m, h in link.holdings.items() if h.phase == pb.Holding.READY)
        link.batcher.paces = {
            m: paces.get(m) or Pace(_seconds(link.holdings[m].item_ms)) for m in link.ready
        }
        for member, holding in link.holdings.items():
            if holding.phase == pb.Holding.FAILED:
                known = members(member)
                name = known.name if known else member[:12]
                self.fail(member, f"{name}: {printable(holding.error)}", now)
                self.load_retry.strike(now)
                link.assigned -= {member}
        if link.ready - before[0]:
            self.load_retry, self.probe_at = Backoff(2.0), 0.0
            self.forgive(link.ready)
        return before != (link.ready, link.leaving, link.assigned)

    def loading(self) -> pb.Holding | None:
        link = self.link
        if link is None or not link.assigned - link.ready:
            return None
        member = min(link.assigned - link.ready)
        return link.holdings.get(member) or pb.Holding(member=member, phase=pb.Holding.LOADING)

    def members(self) -> list[str]:
        """Those that it serves, or else those that it was given, or else one that it holds."""
        ready = self.link.ready if self.link else frozenset()
        posts = self.posts.values()
        at_hand = [p.role or p.target for p in posts if p.role or p.target in ready]
        at_hand += [role for post in posts for role in post.further_roles]
        return list(filter(None, at_hand or sorted(ready)[:1] or [p.target for p in posts]))

    @property
    def state(self) -> str:
        link, voting = self.link, bool(self.roles)
        if link is None:
            return "lost"
        if self.record.drained or link.leaving:
            return "draining" if voting else "drained"
        if voting and not self.aside:
            return "voting"
        if self.loading():
            return "loading"
        if self.aside:
            return "set_aside"
        if link.ready:
            too_slow = {member for post in self.posts.values() for member in post.too_slow}
            return "too_slow" if link.ready <= too_slow else "standby"
        return "failed" if self.problem else "idle"

    def view(self, members: Lookup, titles: Mapping[str, str]) -> dict[str, Any]:
        link, member, loading = self.link, next(iter(self.members()), ""), self.loading()
        holding = link.holdings.get(member) if link else None
        pace = link.batcher.paces.get(member) if link else None
        latency = link.batcher.latency if link else None
        held, coming = members(member), members(loading.member) if loading else None
        posts = {title: self.posts[name] for name, title in titles.items() if name in self.posts}
        return {
            "id": self.id,
            "name": self.name,
            "state": self.state,
            "member": held.name if held else None,
            "members": {
                title: known.name
                for title, post in posts.items()
                if (known := members(post.role or post.target or ""))
            },
            "further_members": {
                title: [known.name for known in map(members, post.further_roles) if known]
                for title, post in posts.items()
                if post.further_roles
            },
            "slots": link.slots if link else None,
            "voting_for": [title for title, post in posts.items() if post.role],
            "free_memory_mb": link and link.free_memory and link.free_memory >> 20,
            "loading": None
            if loading is None or coming is None
            else {
                "member": coming.name,
                "phase": "downloading" if loading.phase == pb.Holding.DOWNLOADING else "warming",
                "received": loading.received,
                "size": coming.whole_size,
            },
            "problem": self.problem,
            "latency_ms": None if latency is None else round(1000 * latency, 2),
            "inference_ms": round(1000 * pace.settled, 3) if pace else None,
            "provider": printable(holding.provider, 40) or None if holding else None,
            "last_seen": time.time() - (time.monotonic() - link.batcher.heard)
            if link
            else self.last_seen,
            "version": link.version if link else None,
            "hardware": self.hardware,
        }


def _seconds(item_ms: float) -> float:
    return item_ms / 1000 if 0 <= item_ms < 1e6 else 0.0
