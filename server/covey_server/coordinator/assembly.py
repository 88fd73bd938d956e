"""Putting an active coordinator together from what is stored: devices, then each deployment."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from covey_core.errors import BadInput, BrokenPool, Conflict, CoveyError, NotFound, Unavailable
from covey_core.pool import Pool
from covey_core.text import some
from covey_server.deployments.deployment import Deployment, Past
from covey_server.deployments.generation import Generation
from covey_server.deployments.keys import keys_at_start
from covey_server.deployments.policies import Policies
from covey_server.deployments.ranking import Ranking, kinds_of
from covey_server.deployments.rescoring import Rescoring
from covey_server.deployments.scheduler import Scheduler
from covey_server.deployments.startup import fitted_to, policy_at_start, rolled_back_notice
from covey_server.deployments.writer import Writer
from covey_server.devices.enrolment import Enrolment
from covey_server.devices.registry import Registry
from covey_server.devices.watchdog import Watchdog
from covey_server.feedback.history import History
from covey_server.feedback.retraining import Retraining
from covey_server.feedback.rollout import Rollout
from covey_server.predict.decoding import Decoder
from covey_server.predict.service import Service
from covey_server.settings import Settings
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import PoolCopies
from covey_server.storage.records import DeviceRecord, GenerationRecord, Launch
from covey_server.storage.schema import DEPLOYMENTS, DEVICES

log = logging.getLogger("covey.coordinator")

MOST_DEPLOYMENTS = 64
_DRAIN_SECONDS = 15.0


@dataclass(frozen=True)
class Served:
    """A deployment, and the parts that work for it alone."""

    deployment: Deployment
    service: Service
    policies: Policies
    rescoring: Rescoring
    writer: Writer
    rollout: Rollout
    history: History | None
    retraining: Retraining | None
    tasks: list["asyncio.Task[None]"]

    def stop(self) -> None:
        self.rescoring.stop()
        if self.retraining:
            self.retraining.stop()
        for task in self.tasks:
            task.cancel()


class Active:
    def __init__(
        self, settings: Settings, database: Database, registry: Registry, decoder: Decoder
    ) -> None:
        self.settings, self.database = settings, database
        self.registry, self.decoder = registry, decoder
        self.enrolment = Enrolment(registry, database)
        self.served: dict[str, Served] = {}  # by title, the default one first
        self.changing = asyncio.Lock()  # held while one is added or removed
        self._scheduler = Scheduler(registry)
        self._parts = list(
            map(asyncio.create_task, (Watchdog(registry).run(), self._scheduler.run()))
        )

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
        devices, (given, uploaded) = await database.run(
            lambda store: (store.all(DEVICES, DeviceRecord), keys_at_start(store, list(folders)))
        )
        active = cls(settings, database, Registry(settings.serving, devices), decoder)
        try:
            for title, key in given.items():
                await active.deploy(key, title, copies.with_source(folders[title]), takeover)
            for title, key in uploaded.items():
                try:
                    await active.deploy(key, title, copies.with_source(None), takeover)
                except BadInput as error:
                    log.error("The pool %s is not served: %s Deploy it again.", title, error)
        except BaseException:
            active.stop()
            raise
        return active

    @property
    def default(self) -> Served:
        return next(iter(self.served.values()))

    @property
    def tasks(self) -> list["asyncio.Task[None]"]:
        return [*self._parts, *(task for served in self.served.values() for task in served.tasks)]

    def find(self, title: str | None) -> Served:
        if title is None:
            return self.default
        if title not in self.served:
            raise NotFound(
                f"There is no pool {title[:80]!r}. These are served: {some(list(self.served))}.",
                "unknown_pool",
            )
        return self.served[title]

    async def undeploy(self, title: str) -> Served:
        """Call this while holding `changing`. Requests in hand are answered first."""
        served = self.find(title)
        if served.deployment.is_default:
            raise Conflict(
                f"{title} is the default pool, which the plain routes mean. Replace it with "
                "`covey deploy`, or start `covey serve` on another."
            )
        async with served.policies.changing:
            await self.database.run(lambda store: store.drop_deployment(served.deployment.name))
            del self.served[title]
            served.stop()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while served.service.tally.waiting and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        del self._scheduler.deployments[served.deployment.name]
        self.registry.withdraw(served.deployment)
        self.registry.record(f"The pool {title} was removed", bad=False)
        with suppress(CoveyError):
            serving = [each.deployment.serving.pool.version for each in self.served.values()]
            await served.policies.copies.tidy(self.database, serving)
        return served

    async def deploy(
        self,
        name: str,
        title: str,
        copies: PoolCopies,
        takeover: bool = True,
        sent: Pool | None = None,
    ) -> Served:
        """From its folder, or what is stored, or a pool that was `sent`.

        Only a start may change the policy; a takeover carries on with it.
        """
        if len(self.served) >= MOST_DEPLOYMENTS:
            raise Conflict(f"A coordinator serves {MOST_DEPLOYMENTS} pools at most. Undeploy one.")
        flags = self.settings.launch
        database = self.database
        stack, last, history, targets = await database.run(
            lambda store: (
                store.policies(name),
                store.get(DEPLOYMENTS, name, Launch),
                store.generations(name),
                store.placements(name),
            )
        )
        stored, folder, notice = stack[-1] if stack else None, None, None
        try:
            folder = sent or await asyncio.to_thread(copies.take_up)
        except CoveyError as error:
            trouble = error
        copy = await self._copy(copies, stored.pool) if stored else None
        if folder is None:
            if copy is None:
                raise trouble
            if copies.source:
                notice = copies.absence() or f"{trouble} Meanwhile the coordinator's copy serves."
                log.warning("%s", notice)
        if self.served and (known := folder or copy):
            flags = fitted_to(flags, known)
        seen = folder.version if folder else last.source if last else ""
        if takeover and last and not sent:
            seen = last.source if copy else seen
            last = Launch(flags, folder.version if folder else seen)
        policy, pool = policy_at_start(stored, last, flags, folder, copy)
        ranking, launch = (
            await asyncio.to_thread(Ranking, policy, pool, name),
            Launch(flags, seen, copies.source is None),
        )
        if sent:
            await copies.share(database, pool, "")
        stack = await database.run(lambda store: store.push_policy(name, policy, launch))
        copies.release(folder or pool)
        generation = await self._restore(history[-1], ranking, copies) if history else None
        past = Past(history, generation, targets)
        deployment = Deployment(name, title, self.registry, ranking, past, copies.mend)
        deployment.notice = notice or rolled_back_notice(policy, launch)
        writer, limits = Writer(deployment, database, targets), self.settings.limits
        policies = Policies(deployment, database, writer, copies, launch, stack)
        service, rescoring = (
            Service(deployment, self.decoder),
            Rescoring(deployment, policies, limits),
        )
        tasks, kept = [asyncio.create_task(writer.run())], None
        if self.settings.history_bytes:
            kept = History(name, database, self.settings.state, self.settings.history_bytes)
            service.on_answer = kept.offer
            tasks.append(asyncio.create_task(kept.run()))
        rollout = Rollout(deployment, policies, kept)
        learning = (rollout, kept, Retraining(rollout, kept) if kept else None)
        served = self.served[title] = Served(
            deployment, service, policies, rescoring, writer, *learning, tasks
        )
        self._scheduler.deployments[name] = deployment
        log.info(
            "Active: %s, by %s, k = %d of %d members.",
            title,
            policy.method,
            ranking.k,
            len(ranking.order),
        )
        return served

    def stop(self) -> None:
        for task in self._parts:
            task.cancel()
        for served in self.served.values():
            served.stop()
        for device in self.registry.devices.values():
            if link := device.link:
                device.link = None
                link.batcher.fail_all("the coordinator is stopping")
                link.close(Unavailable("The coordinator is stopping or standing by."))

    async def _copy(self, copies: PoolCopies, version: str) -> Pool | None:
        try:
            return await copies.fetch(self.database, version)
        except BrokenPool as error:
            log.warning("%s", error)
            return None

    async def _restore(
        self, record: GenerationRecord, ranking: Ranking, copies: PoolCopies
    ) -> Generation | None:
        """The last ensemble, which may be of an earlier policy if a change was under way."""
        if record.policy != ranking.policy:
            pool = await self._copy(copies, record.policy.pool)
            if pool is None or kinds_of(pool) != kinds_of(ranking.pool):
                return None
            try:
                ranking = await asyncio.to_thread(Ranking, record.policy, pool, ranking.owner)
            except CoveyError:
                return None
        return await asyncio.to_thread(Generation, record, ranking, self.settings.serving)
