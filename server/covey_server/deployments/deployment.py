"""One pool on the fleet: the planner decides what its devices hold, and this applies that.

Everything here runs on the event loop, and nothing here touches the database.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from covey_core.errors import Conflict, Unavailable
from covey_server.deployments.generation import Generation
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.stages import differ
from covey_server.deployments.times import times_of
from covey_server.deployments.untaught import UNTAUGHT, untaught_view
from covey_server.devices.device import Device
from covey_server.devices.registry import Registry
from covey_server.devices.shipments import Shipment
from covey_server.placement.candidates import Needs, candidates, too_slow
from covey_server.placement.reconciler import Reconciler
from covey_server.placement.sharing import Demand
from covey_server.placement.values import CurrentEnsemble, Plan
from covey_server.storage.records import GenerationRecord
from covey_server.storage.store import StoredDeployment

log = logging.getLogger("covey.fleet")

GRACE_SECONDS = 10.0
HISTORY = 200
_WHOLE_FIRST_SECONDS = 5.0


class Deployment:
    """`name` is its key, and `title` what users call it.

    `mend` checks the coordinator's copies of some files against the pool folder, on a thread.
    """

    def __init__(
        self,
        name: str,
        title: str,
        registry: Registry,
        ranking: Ranking,
        stored: StoredDeployment,
        generation: Generation | None,
        mend: Callable[[Collection[str]], object],
    ) -> None:
        self.name = name
        self.title = title
        self.registry = registry
        self.history = deque(stored.generations, maxlen=HISTORY)
        self.generation = generation
        self.plan: Plan | None = None
        self.planned_for: Ranking | None = None
        self.catalogue: dict[str, Shipment] = {}
        self.notice: str | None = None  # about the pool folder
        self.trouble: str | None = None
        self.removed = False  # from then on, nothing of it may be stored
        self.votes: dict[str, list[int]] = {}  # by member: that disagreed, and agreed
        self._mend = mend
        self._mending: asyncio.Future[object] | None = None
        self._reconciler = Reconciler(registry, self)
        self._retired: list[Generation] = []
        self._reasons: dict[str, None] = {}
        self._started = time.monotonic()
        if generation:
            self.catalogue |= generation.ranking.shipments
        registry.tenants[name] = self
        self.adopt(ranking, "start")
        self._count_votes()
        asyncio.get_running_loop().call_later(GRACE_SECONDS + 0.05, self.replan)
        self._awaited = stored.targets.keys() & registry.devices.keys()
        for device in self._awaited:
            registry.devices[device].posts[name].target = stored.targets[device]
        if stored.generations and not generation:
            self._awaited = set()  # they hold members that can no longer serve

    def adopt(self, ranking: Ranking, reason: str) -> None:
        """Work towards another policy. The ensemble changes once its members are ready."""
        self.trouble = None
        self.ranking = ranking
        devices = self.registry.devices.values()
        in_use = {m for d in devices if d.link for m in d.link.assigned}
        in_use |= set(self.generation.record.members) if self.generation else set()
        kept = {member: s for member, s in self.catalogue.items() if member in in_use}
        self.catalogue = kept | ranking.shipments
        self._awaited = set()
        for device in devices:
            device.load_retry.until = 0.0
        self.registry.forgive(ranking.shipments)
        self.replan(reason)

    @property
    def is_default(self) -> bool:
        return next(iter(self.registry.tenants), None) == self.name

    @property
    def serving(self) -> Ranking:
        """That of the ensemble that answers, or will."""
        return self.generation.ranking if self.generation else self.ranking

    @property
    def quorum(self) -> int:
        return min(self.registry.serving.quorum, self.ranking.k)

    def require_served(self) -> None:
        if self.removed:
            raise removed_meanwhile(self.title)

    def needs(self, ranking: Ranking) -> Needs:
        known = [shipment.member for shipment in (self.catalogue | ranking.shipments).values()]
        return Needs(
            self.name,
            ranking.costs,
            {member: shipment.protocol for member, shipment in ranking.shipments.items()},
            self.catalogue.keys() | ranking.costs.keys(),
            ranking.policy.max_latency_ms,
            1000 * self.registry.serving.timeout,
            min(self.registry.serving.quorum, ranking.k),
            {member.sha256: member.backbone.sha256 for member in known if member.backbone},
        )

    def replan(self, reason: str | None = None) -> None:
        if reason and len(self._reasons) < 20:
            self._reasons[reason] = None
        self.registry.stale.set()

    def review(self, device: Device) -> None:
        if too_slow(device, self.needs(self.ranking)) != device.posts[self.name].too_slow:
            self.replan(f"{device.name} was measured against the time limits")
        elif self.ranking.reach:
            self.replan()  # the largest member may be better off on it

    def _follow_load(self) -> None:
        counted = self.generation.reach_counter.reach if self.generation else {}
        if differ(self.ranking.reach, counted):
            self.ranking.reach = dict(counted)
            self.replan()

    def repair(self, members: Collection[str]) -> None:
        files = {
            f for m in members if m in self.catalogue for f in self.catalogue[m].member.files()
        }
        if files and (self._mending is None or self._mending.done()):
            self._mending = asyncio.ensure_future(asyncio.to_thread(self._mend, files))

    def can_answer(self) -> bool:
        generation = self.generation
        return generation is not None and generation.voters_ready() >= generation.quorum

    def has_seat(self, member: str) -> bool:
        return self.generation is not None and member in self.generation.record.members

    def is_whole(self) -> bool:
        """Whether every seat is filled, or is about to be."""
        generation, planned = self.generation, self.plan
        if self.registry.stale.is_set() or generation is None or planned is None:
            return True
        return len(planned.placed) >= generation.record.k

    def is_ready(self) -> bool:
        """Just after a restart, wait a little for the whole ensemble rather than start degraded."""
        if self.ranking.pool.is_untaught:
            return True  # it takes requests, and needs no device for them
        if self._awaited and time.monotonic() < self._started + _WHOLE_FIRST_SECONDS:
            generation = self.generation
            return generation is not None and generation.voters_ready() == len(generation.seats)
        return self.can_answer()

    def may_answer_soon(self) -> bool:
        devices = self.registry.devices.values()
        slots = sum(d.link.slots for d in devices if d.link and not d.record.drained)
        if self.name not in self.registry.tenants:
            return False
        if self.plan and self.plan.no_room and not self.plan.targets:
            return False
        return bool(self._awaited) or slots >= self.quorum

    def failure(self) -> str | None:
        """Why the policy's members are not all serving, if no device could load some."""
        if not (self.plan and self.planned_for is self.ranking and self.plan.unplaced):
            return self.trouble
        if self.plan.no_room:
            return self._lack_of_room(self.plan.no_room)
        names = ", ".join(self.ranking.members[member].name for member in self.plan.unplaced)
        troubled = [d for d in self.registry.devices.values() if d.link and d.problem]
        causes = " ".join(f"On {d.name}, {d.problem}." for d in troubled[:3])
        return f"No device could load {names}. {causes}".rstrip()

    def _lack_of_room(self, members: Collection[str]) -> str:
        registry = self.registry
        sizes = ", ".join(
            f"{self.ranking.members[m].name} ({registry.memory_of(m) >> 20:,} MB)" for m in members
        )
        able = [d for d in registry.devices.values() if d.at_work and not d.posts[self.name].role]
        free = max((d.link.free_memory or 0 for d in able if d.link), default=0)
        return (
            f"No device has the memory for {sizes}; the most that one has free is {free >> 20:,} "
            "MB. Add a device, lower a pool's --k, use smaller members (`covey pool quantize`), or "
            "undeploy a pool."
        )

    def ensemble(self, times: bool = False) -> dict[str, Any]:
        if self.ranking.pool.is_untaught:
            return untaught_view(self.ranking)
        if self.generation is None:
            raise self.not_ready()
        view = self.generation.view()
        no_room = self.failure() if self.plan and self.plan.no_room else None
        view["warnings"] = [
            *view["warnings"],
            *self.generation.single_points(),
            *filter(None, (no_room, self.notice)),
        ]
        if times:
            view["times"] = times_of(self.generation, self.registry.devices.values())
        return view

    def not_ready(self) -> Unavailable:
        if self.ranking.pool.is_untaught:
            return Unavailable(UNTAUGHT, "untaught")
        connected = [device for device in self.registry.devices.values() if device.link]
        if not connected:
            return Unavailable(
                "No device is connected. Get a token with `covey token`, and run "
                "`covey agent --join TOKEN` on a device.",
                "no_devices",
            )
        if all(device.record.drained for device in connected):
            return Unavailable(
                "All the connected devices are drained. `covey device resume NAME` puts one back.",
                "no_quorum",
            )
        if self.plan and self.plan.no_room and (failure := self.failure()):
            return Unavailable(failure, "no_quorum")
        return Unavailable(
            f"Too few of the {len(connected)} connected devices can answer: the quorum is "
            f"{self.quorum}. `covey status` shows what each is doing.",
            "no_quorum",
        )

    def demand(self) -> Demand | None:
        """What to plan for; nothing while the stored placement stands."""
        if self.ranking.pool.is_untaught or self._wait_for_stored_devices():
            return None
        self._asked = self.ranking, self.needs(self.ranking), list(self._reasons)
        return self.demand_on(self.registry.devices.values())

    def demand_on(self, devices: Iterable[Device]) -> Demand:
        old = self.generation
        offered = candidates(devices, self.needs(self.ranking), time.monotonic())
        serving = CurrentEnsemble(old.record.members, old.record.k) if old else None
        return Demand(self.ranking, offered, serving)

    def _wait_for_stored_devices(self) -> bool:
        """After a restart, keep the stored placement and ensemble while devices find us again."""
        away = self._reconciler.away(self._awaited)
        if away and time.monotonic() < self._started + GRACE_SECONDS:
            members = self.generation.record.members if self.generation else ()
            self._route(self._reconciler.restore(away, members))
            return True
        for device in (device for device in away if device.link is None):
            if not device.missed:  # another deployment may have said so
                self.registry.lose(device, "did not come back after the restart")
            device.missed = True
            self._reasons = {f"{device.name} did not come back": None, **self._reasons}
        self._awaited = set()
        return False

    async def apply(self, decided: Plan) -> None:
        """The plan for the last `demand`."""
        ranking, needs, reasons = self._asked
        old = self.generation
        source = old.ranking if old and decided.carried else ranking
        members = tuple(decided.routes)
        if members and source.cascade:
            members, _ = await asyncio.to_thread(source.as_asked, members)
        if members and (old is None or (members, source) != (old.record.members, old.ranking)):
            if source is not self.ranking and not decided.carried:
                return  # the policy changed meanwhile, and another plan is due
            await self._start_generation(source, members, reasons)
        if self.registry.tenants.get(self.name) is not self:
            return  # it was removed meanwhile
        if decided.settled:
            for reason in reasons:
                self._reasons.pop(reason, None)
        self._route(decided.routes)
        self.plan, self.planned_for = decided, ranking
        self._retired = [generation for generation in self._retired if generation.ballots]
        needed = {
            (device.id, seat.form.sha256)
            for generation in self._retired
            for seat in generation.seats
            for device in seat.devices
        }
        self._reconciler.apply(decided, needs, needed, assign=ranking is self.ranking)

    async def _start_generation(
        self, ranking: Ranking, members: tuple[str, ...], reasons: list[str]
    ) -> None:
        shown = reasons if len(reasons) <= 3 else [*reasons[:2], "…", reasons[-1]]
        record = GenerationRecord(
            number=self.history[-1].number + 1 if self.history else 1,
            policy=ranking.policy,
            k=ranking.k,
            members=members,
            names=tuple(ranking.members[member].name for member in members),
            reason="; ".join(shown) or "the wanted members are ready",
            started=time.time(),
        )
        new = await asyncio.to_thread(Generation, record, ranking, self.registry.serving)
        if self.generation:
            self.generation.on_drained = self.replan
            self._retired.append(self.generation)
        self.generation = new
        self._count_votes()
        self.history.append(record)
        for reason in reasons:
            self._reasons.pop(reason, None)
        of = "" if self.is_default else f" of {self.title}"
        log.info(
            "Generation %d%s: %s (%s).", record.number, of, ", ".join(record.names), record.reason
        )

    def _count_votes(self) -> None:
        if self.generation is None:
            return
        self.generation.on_reach_counted = self._follow_load
        for seat in self.generation.seats:
            seat.votes = self.votes.setdefault(seat.form.member.name, [0, 0])

    def _route(self, routes: Mapping[str, tuple[str, ...]]) -> None:
        seats = self.generation.seats if self.generation else []
        found = self._reconciler.route(
            {s.form.sha256: routes.get(s.form.sha256, ()) for s in seats}
        )
        for seat in seats:
            seat.devices = found[seat.form.sha256]
        if self.generation:
            posts = (device.posts[self.name] for seat in seats for device in seat.devices)
            self.generation.shares_devices = any(post.further_roles for post in posts)


def removed_meanwhile(title: str) -> Conflict:
    return Conflict(
        f"The pool {title} was removed meanwhile, which ends this change.", "superseded"
    )
