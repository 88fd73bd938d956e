"""Putting an active coordinator together from what is stored, and knowing when to be one."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from covey_core.errors import CoveyError, Unavailable
from covey_server import metrics
from covey_server.deployments.deployment import Fleet
from covey_server.deployments.generation import Generation
from covey_server.deployments.policies import Policies, policy_at_start, prepare, push
from covey_server.deployments.rescoring import Rescoring
from covey_server.deployments.writer import Keeper
from covey_server.devices.enrolment import Roster
from covey_server.devices.watchdog import Watchdog
from covey_server.predict.service import Service
from covey_server.settings import Settings
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import Pools
from covey_server.storage.records import DeviceRecord, GenerationRecord, Launch, Policy
from covey_server.storage.schema import DEVICES, GENERATIONS, POLICIES, SETTINGS

log = logging.getLogger("covey.coordinator")

Result = TypeVar("Result")

_CLAIM_EVERY = 0.5
# After an outage of the database, the coordinator that was active gets its lock back first.
_DEFER_SECONDS = 4.0


@dataclass(frozen=True)
class Active:
    fleet: Fleet
    service: Service
    roster: Roster
    policies: Policies
    rescoring: Rescoring
    keeper: Keeper


class Coordinator:
    """With SQLite it is always active; on PostgreSQL, while it holds the lock."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings = settings
        self.database = database
        self.stopping = False
        self.decided = asyncio.Event()  # set once it is known to be active or standing by
        self._pools = Pools(settings.pool, settings.state)
        self._folder = self._pools.take_up()
        self._active: Active | None = None
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def active(self) -> Active:
        if self._active is None:
            raise Unavailable("This coordinator is standing by; another one is active.", "standby")
        return self._active

    async def run(self) -> None:
        """Runs until it is cancelled, or one of its parts fails."""
        outage = -_DEFER_SECONDS
        try:
            while True:
                eager = self._active is not None or time.monotonic() > outage + _DEFER_SECONDS
                try:
                    leading = await self.database.claim(take=eager)
                    if leading and self._active is None:
                        await self._lead()
                    elif not leading and (self._active or not self.decided.is_set()):
                        log.warning("Another coordinator is active; standing by.")
                        self._step_down()
                except Unavailable:
                    if not self.decided.is_set():
                        raise
                    outage = time.monotonic()
                self.decided.set()
                for task in self._tasks:
                    if task.done():
                        task.result()
                await asyncio.sleep(_CLAIM_EVERY)
        finally:
            self._step_down()

    async def _lead(self) -> None:
        settings, database = self.settings, self.database
        stack, last, devices, history = await database.run(
            lambda store: (
                store.all(POLICIES, Policy),
                store.get(SETTINGS, "launch", Launch),
                store.all(DEVICES, DeviceRecord),
                store.all(GENERATIONS, GenerationRecord),
            )
        )
        if self.decided.is_set():  # taking over: the folder may have changed since the start
            try:
                self._folder = await self._patiently(self._pools.take_up)
            except CoveyError as error:
                log.warning("%s Going on with the copy from the start.", error)
            # Only a start may change the policy; a takeover carries on with it.
            last = Launch(settings.launch, self._folder.version)
        stored = stack[-1] if stack else None
        prepared = await self._patiently(
            lambda: policy_at_start(stored, last, settings.launch, self._folder, self._pools)
        )
        choice, catalogue = prepared.choice, prepared.catalogue
        launch = Launch(settings.launch, self._folder.version)
        await database.run(lambda store: push(store, choice.policy, launch))

        def restore(record: GenerationRecord) -> Generation | None:
            """The last ensemble, which may be of an earlier policy if a change was under way."""
            if record.policy == choice.policy:
                return Generation(record, choice, settings.serving)
            try:
                earlier = prepare(record.policy, self._pools.get(record.policy.pool))
            except CoveyError:
                return None
            for member, entry in earlier.catalogue.items():
                catalogue.setdefault(member, entry)
            return Generation(record, earlier.choice, settings.serving)

        generation = await self._patiently(lambda: restore(history[-1])) if history else None
        fleet = Fleet(choice, catalogue, settings.serving, devices, history, generation)
        keeper = Keeper(fleet, database)
        policies = Policies(fleet, database, keeper, self._pools, settings.launch)
        rescoring = Rescoring(fleet, policies, settings.limits.pixels)
        service, roster = Service(fleet, settings.limits), Roster(fleet, database)
        self._active = Active(fleet, service, roster, policies, rescoring, keeper)
        self._tasks = [asyncio.create_task(part.run()) for part in (fleet, Watchdog(fleet), keeper)]
        metrics.ACTIVE.set(1)
        log.info(
            "Active: %s, k = %d of %d members.", choice.policy.method, choice.k, len(choice.order)
        )

    async def _patiently(self, work: Callable[[], Result]) -> Result:
        """Do long work on a thread, keeping the database's session alive meanwhile."""
        task = asyncio.ensure_future(asyncio.to_thread(work))
        while not (await asyncio.wait([task], timeout=1.0))[0]:
            if not await self.database.claim():
                raise Unavailable("Another coordinator became active meanwhile.")
        return task.result()

    def _step_down(self) -> None:
        active, self._active = self._active, None
        metrics.ACTIVE.set(0)
        for task in self._tasks:
            task.cancel()
        self._tasks = []
        if active:
            active.rescoring.stop()
            for device in active.fleet.devices.values():
                if link := device.link:
                    device.link = None
                    link.lane.fail_all("the coordinator is stopping")
                    link.close(Unavailable("The coordinator is stopping or standing by."))
