"""Putting an active coordinator together from what is stored: devices, then each deployment."""

import asyncio
import logging
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from covey_core.errors import BrokenPool, CoveyError, Unavailable
from covey_core.pool import Pool
from covey_server.deployments.deployment import Deployment, Past
from covey_server.deployments.generation import Generation
from covey_server.deployments.policies import Policies
from covey_server.deployments.ranking import Ranking, kinds_of
from covey_server.deployments.rescoring import Rescoring
from covey_server.deployments.startup import policy_at_start, rolled_back_notice
from covey_server.deployments.writer import Writer
from covey_server.devices.enrolment import Enrolment
from covey_server.devices.registry import Registry
from covey_server.devices.watchdog import Watchdog
from covey_server.predict.decoding import Decoder
from covey_server.predict.service import Service
from covey_server.settings import Settings
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import PoolCopies
from covey_server.storage.records import Change, DeviceRecord, GenerationRecord, Launch
from covey_server.storage.schema import DEPLOYMENTS, DEVICES

log = logging.getLogger("covey.coordinator")

DEFAULT = ""
"""The key of the deployment that routes and commands mean unless they name another."""


@dataclass(frozen=True)
class Served:
    """A deployment, and the parts that work for it alone."""

    deployment: Deployment
    service: Service
    policies: Policies
    rescoring: Rescoring
    writer: Writer


@dataclass
class Active:
    settings: Settings
    database: Database
    registry: Registry
    enrolment: Enrolment
    decoder: Decoder
    served: dict[str, Served] = field(default_factory=dict)
    tasks: list["asyncio.Task[None]"] = field(default_factory=list)

    @classmethod
    async def start(cls, settings: Settings, database: Database, decoder: Decoder) -> "Active":
        await database.upgrade()
        devices = await database.run(lambda store: store.all(DEVICES, DeviceRecord))
        registry = Registry(settings.serving, devices)
        active = cls(settings, database, registry, Enrolment(registry, database), decoder)
        active._run(Watchdog(registry).run())
        return active

    @property
    def default(self) -> Served:
        return self.served[DEFAULT]

    async def deploy(self, name: str, copies: PoolCopies, flags: Change, takeover: bool) -> Served:
        """Only a start may change the policy; a takeover carries on with it."""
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
            folder = await asyncio.to_thread(copies.take_up)
        except CoveyError as error:
            trouble = error
        copy = await self._copy(copies, stored.pool) if stored else None
        if folder is None:
            if copy is None:
                raise trouble
            notice = copies.absence() or f"{trouble} Meanwhile the coordinator's own copy serves."
            log.warning("%s", notice)
        seen = folder.version if folder else last.source if last else ""
        if takeover and last:
            seen = last.source if copy else seen
            last = Launch(flags, folder.version if folder else seen)
        policy, pool = policy_at_start(stored, last, flags, folder, copy)
        ranking, launch = await asyncio.to_thread(Ranking, policy, pool), Launch(flags, seen)
        stack = await database.run(lambda store: store.push_policy(name, policy, launch))
        generation = await self._restore(history[-1], ranking, copies) if history else None
        past = Past(history, generation, targets)
        deployment = Deployment(name, self.registry, ranking, past, copies.mend)
        deployment.notice = notice or rolled_back_notice(policy, launch)
        writer, limits = Writer(deployment, database, targets), self.settings.limits
        policies = Policies(deployment, database, writer, copies, launch, stack)
        service, rescoring = (
            Service(deployment, self.decoder),
            Rescoring(deployment, policies, limits),
        )
        self.served[name] = Served(deployment, service, policies, rescoring, writer)
        self._run(deployment.run(), writer.run())
        log.info("Active: %s, k = %d of %d members.", policy.method, ranking.k, len(ranking.order))
        return self.served[name]

    def stop(self) -> None:
        for task in self.tasks:
            task.cancel()
        for served in self.served.values():
            served.rescoring.stop()
        for device in self.registry.devices.values():
            if link := device.link:
                device.link = None
                link.batcher.fail_all("the coordinator is stopping")
                link.close(Unavailable("The coordinator is stopping or standing by."))

    def _run(self, *parts: Coroutine[Any, Any, None]) -> None:
        self.tasks += map(asyncio.create_task, parts)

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
                ranking = await asyncio.to_thread(Ranking, record.policy, pool)
            except CoveyError:
                return None
        return await asyncio.to_thread(Generation, record, ranking, self.settings.serving)
