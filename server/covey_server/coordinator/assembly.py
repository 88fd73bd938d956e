"""Putting an active coordinator together from what is stored: devices, then each deployment."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from covey_core.errors import BadInput, Conflict, CoveyError, NotFound, Unavailable
from covey_core.pool import Pool
from covey_core.pool_routes import check_pool_name
from covey_core.text import some
from covey_server.coordinator.served import Served
from covey_server.deployments.keys import key_for, keys_at_start
from covey_server.deployments.opening import Opener
from covey_server.deployments.pending import PendingDeploy, PendingDeploys
from covey_server.deployments.policies import Policies
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.scheduler import Scheduler
from covey_server.deployments.startup import first_policy
from covey_server.deployments.untaught import untaught_pool
from covey_server.devices.enrolment import Enrolment
from covey_server.devices.losses import Losses
from covey_server.devices.registry import Registry
from covey_server.devices.watchdog import Watchdog
from covey_server.feedback.rollout import RolloutOptions, wait_until_served
from covey_server.predict.decoding import Decoder
from covey_server.sensors.site import Site
from covey_server.settings import Settings
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import PoolCopies
from covey_server.storage.records import DeviceRecord
from covey_server.storage.schema import DEVICES

log = logging.getLogger("covey.coordinator")

MOST_DEPLOYMENTS = 64
NO_POOL = (
    "No pool is served yet. Add a camera and a sensor on the dashboard, start from no labels with "
    "`covey create NAME --classes A,B`, or send a trained pool with `covey deploy POOL`."
)
_DRAIN_SECONDS = 15.0
_HOUSEKEEPING_SECONDS = 1.0


class Active:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        registry: Registry,
        decoder: Decoder,
        copies: PoolCopies,
    ) -> None:
        self.settings = settings
        self.database = database
        self.registry = registry
        self.decoder = decoder
        self.copies = copies
        self.enrolment = Enrolment(registry, database)
        self.served: dict[str, Served] = {}  # by title, the default one first
        self.site = Site(database, self._pool_for_sensor, self.find, settings)
        self.pending = PendingDeploys(copies)
        self._changing = asyncio.Lock()  # held while one is added or removed
        self.scheduler = Scheduler(registry)
        self._parts = [
            asyncio.create_task(part.run()) for part in (Watchdog(registry), self.scheduler)
        ]

    @classmethod
    async def start(
        cls,
        settings: Settings,
        database: Database,
        decoder: Decoder,
        copies: PoolCopies,
        takeover: bool,
    ) -> "Active":
        """The pools named on the command line, then those that `covey deploy` added."""
        await database.upgrade()
        folders = settings.folders()
        devices = await database.run(lambda store: store.all(DEVICES, DeviceRecord))
        given, sent = await database.run(lambda store: keys_at_start(store, list(folders)))
        registry = Registry(settings.serving, devices, await database.run(Losses.stored))
        active = cls(settings, database, registry, decoder, copies)
        try:
            for title, key in given.items():
                active._serve(await active._opener(folders[title], takeover).open(key, title))
            for title, key in sent.items():
                try:
                    active._serve(await active._opener(None, takeover).open(key, title))
                except BadInput as error:
                    log.error("The pool %s is not served: %s Deploy it again.", title, error)
            await active.site.start()
        except BaseException:
            active.stop()
            raise
        await active._tidy()
        active._parts.append(asyncio.create_task(active._keep_house()))
        if not active.served:
            log.info("%s Devices can join meanwhile: see `covey token`.", NO_POOL)
        return active

    @property
    def default(self) -> Served:
        if not self.served:
            raise Unavailable(NO_POOL, "no_pool")
        return next(iter(self.served.values()))

    @property
    def tasks(self) -> list["asyncio.Task[None]"]:
        of_pools = (task for served in self.served.values() for task in served.tasks)
        return [*self._parts, *of_pools, *(camera.task for camera in self.site.cameras.values())]

    def find(self, title: str | None) -> Served:
        if title is None:
            return self.default
        if title not in self.served:
            others = f"These are served: {some(list(self.served))}." if self.served else NO_POOL
            raise NotFound(f"There is no pool {title[:80]!r}. {others}", "unknown_pool")
        return self.served[title]

    async def create(self, title: str, classes: Sequence[str], kind: str = "picture") -> Served:
        """Add an untaught pool for this kind of input."""
        check_pool_name(title)
        pool = untaught_pool(self.copies.folder, classes, kind)
        async with self._changing:
            if title in self.served:
                raise Conflict(
                    f"There is a pool {title} already. Use another name, or undeploy it."
                )
            try:
                await asyncio.to_thread(self.copies.admit, pool)
                return await self._add(title, pool)
            finally:
                self.copies.release(pool)

    async def deploy(
        self,
        title: str,
        manifest: bytes,
        options: RolloutOptions,
        keep_labels: bool,
        resumed: int | None,
    ) -> dict[str, Any]:
        """Add a pool or replace one, and return once it serves; or name the files that it lacks."""
        pool = Pool(self.copies.folder, manifest)
        if pool.is_untaught:
            raise BadInput("This pool has no members. Make an untaught one with `covey create`.")
        pending = self.pending.begin(title, pool, resumed)
        try:
            missing = await asyncio.to_thread(self.copies.admit, pending.pool)
            pending.require_wanted()
            if missing:
                pending.uploading = True
                pending.missing = set(missing)
                return {"state": "incomplete", "missing": missing, "resume": pending.number}
            result = await self._put_in_place(pending, options, keep_labels)
            pending.require_wanted()
            return result
        finally:
            if not pending.uploading:
                self.pending.end(pending)

    async def _put_in_place(
        self, pending: PendingDeploy, options: RolloutOptions, keep_labels: bool
    ) -> dict[str, Any]:
        title, pool = pending.title, pending.pool
        async with self._changing:
            pending.require_wanted()
            old = self.served.get(title)
            new = None if old or options.dry_run else await self._add(title, pool)
        if old:
            return await old.replace(pool, options, keep_labels)
        if new:
            ranking = new.deployment.ranking
            outcome = await wait_until_served(new.policies, ranking)
        else:
            ranking = await asyncio.to_thread(Ranking, first_policy(pool), pool, title)
            outcome = {"state": "compared"}
        members = [ranking.members[member].name for member in ranking.wanted]
        return {"members": members, "comparison": None, **outcome}

    async def _add(self, title: str, pool: Pool) -> Served:
        if len(self.served) >= MOST_DEPLOYMENTS:
            raise Conflict(f"A coordinator serves {MOST_DEPLOYMENTS} pools at most. Undeploy one.")
        key = await self.database.run(lambda store: key_for(store, title))
        return self._serve(await self._opener(None).open(key, title, pool))

    async def undeploy(self, title: str) -> Pool:
        """Cancel its deploys, answer the requests in hand, and give the pool that went."""
        served = self.served.get(title)
        if served and served is self.default and served.policies.copies.source:
            raise Conflict(
                f"{title} is the default pool, and `covey serve` was given its folder. Replace it "
                "with `covey deploy`, or start `covey serve` without it."
            )
        cancelled = self.pending.cancel(title)
        async with self._changing:
            if cancelled and title not in self.served:
                return cancelled[-1]
            served = self.find(title)
            await self._remove(served)
        await self._tidy()
        return served.deployment.serving.pool

    async def _remove(self, served: Served) -> None:
        deployment = served.deployment
        deployment.removed = True  # first, so that no write of it can follow this one
        try:
            await self.database.run(lambda store: store.drop_deployment(deployment.name))
        except CoveyError:
            deployment.removed = False
            raise
        del self.served[deployment.title]
        served.stop()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while served.service.tally.waiting and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        del self.scheduler.deployments[deployment.name]
        self.registry.withdraw(deployment)
        self.registry.record(f"The pool {deployment.title} was removed", bad=False)

    async def flush(self) -> None:
        """Store now all that is otherwise stored behind."""
        await self.site.events.flush()
        for served in list(self.served.values()):
            if served.history:
                await served.history.flush()
            await served.policies.writer.save()
        await self.registry.losses.save(self.database)

    async def _tidy(self) -> None:
        with suppress(CoveyError):
            serving = [each.deployment.serving.pool.version for each in self.served.values()]
            await self.copies.tidy(self.database, serving)

    async def _keep_house(self) -> None:
        while True:
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            with suppress(CoveyError):
                await self.registry.losses.save(self.database)
            await self.site.events.flush()
            if self.copies.is_untidy():
                await self._tidy()
            await asyncio.to_thread(self.database.reserve.refill)

    def stop(self) -> None:
        self.site.stop()
        for task in self._parts:
            task.cancel()
        for served in self.served.values():
            served.stop()
        for device in self.registry.devices.values():
            if link := device.link:
                device.link = None
                link.batcher.fail_all("the coordinator is stopping")
                link.close(Unavailable("The coordinator is stopping or standing by."))

    def _pool_for_sensor(self, title: str) -> Served:
        """Making a sensor is asking for its frames to be kept."""
        served = self.find(title)
        served.keep_history()
        return served

    def _opener(self, folder: Path | None, takeover: bool = False) -> Opener:
        copies = self.copies.with_source(folder)
        return Opener(self.database, self.registry, copies, self.settings.launch, takeover)

    def _serve(self, policies: Policies) -> Served:
        deployment = policies.deployment
        served = Served(policies, self.settings, self.database, self.decoder)
        self.served[deployment.title] = served
        self.scheduler.deployments[deployment.name] = deployment
        ranking = deployment.ranking
        how = f"by {ranking.policy.method}, k = {ranking.k} of {len(ranking.order)} members"
        log.info("Active: %s, %s.", deployment.title, how if ranking.order else "untaught")
        return served
