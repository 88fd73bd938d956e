"""Making a deployment from its folder, from what is stored of it, or from a pool that was sent."""

import asyncio
import logging
from dataclasses import dataclass

from covey_core.errors import BrokenPool, CoveyError
from covey_core.pool import Pool
from covey_server.deployments.deployment import Deployment
from covey_server.deployments.generation import Generation
from covey_server.deployments.policies import Policies
from covey_server.deployments.ranking import Ranking, kinds_of
from covey_server.deployments.startup import fitted_to, policy_at_start, rolled_back_notice
from covey_server.devices.registry import Registry
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import PoolCopies
from covey_server.storage.records import Change, Launch
from covey_server.storage.store import StoredDeployment

log = logging.getLogger("covey.coordinator")


@dataclass(frozen=True)
class Opener:
    """`flags` are those of `covey serve`. A start may change the policy; a takeover keeps it."""

    database: Database
    registry: Registry
    copies: PoolCopies
    flags: Change
    takeover: bool = False

    async def open(self, key: str, title: str, sent: Pool | None = None) -> Policies:
        stored = await self.database.run(lambda store: store.deployment(key))
        current = stored.policies[-1] if stored.policies else None
        copy = await self._copy(current.pool) if current else None
        folder, notice = (sent, None) if sent else await self._folder(copy)
        launch, last = self._launches(stored.launch, folder, copy, self.takeover and not sent)
        policy, pool = policy_at_start(current, last, launch.flags, folder, copy)
        ranking = await asyncio.to_thread(Ranking, policy, pool, key)
        generation = await self._last_generation(stored, ranking)
        if self.copies.source is None:  # a standby has no folder to take it from either
            await self.copies.share(self.database, pool, "")
        stack = await self.database.run(lambda store: store.push_policy(key, policy, launch))
        kept = await asyncio.to_thread(self.copies.among, {earlier.pool for earlier in stack})
        other_kinds = {each.version for each in kept if kinds_of(each) != kinds_of(pool)}
        if folder:
            self.copies.release(folder)
        deployment = Deployment(
            key, title, self.registry, ranking, stored, generation, self.copies.mend
        )
        deployment.notice = notice or rolled_back_notice(policy, launch, title)
        return Policies(deployment, self.database, self.copies, launch, stack, other_kinds)

    async def _folder(self, copy: Pool | None) -> tuple[Pool | None, str | None]:
        """The pool folder; or, where the copy must serve in its place, why."""
        try:
            return await asyncio.to_thread(self.copies.take_up), None
        except CoveyError as error:
            if copy is None:
                raise
            if self.copies.source is None:
                return None, None
            notice = self.copies.absence() or f"{error} Meanwhile the coordinator's copy serves."
            log.warning("%s", notice)
            return None, notice

    def _launches(
        self, last: Launch | None, folder: Pool | None, copy: Pool | None, carry_on: bool
    ) -> tuple[Launch, Launch | None]:
        """This launch, and the one to compare it with. To carry on, that one shows no change."""
        pool = folder or copy
        assert pool is not None
        is_first_folder = self.copies.source and not self.registry.tenants
        flags = self.flags if is_first_folder else fitted_to(self.flags, pool)
        seen_before = last.source if last else ""
        seen = folder.version if folder else seen_before
        if last and carry_on:
            last = Launch(flags, seen)
            if copy:
                seen = seen_before
        return Launch(flags, seen, uploaded=self.copies.source is None), last

    async def _copy(self, version: str) -> Pool | None:
        try:
            return await self.copies.fetch(self.database, version)
        except BrokenPool as error:
            log.warning("%s", error)
            return None

    async def _last_generation(
        self, stored: StoredDeployment, ranking: Ranking
    ) -> Generation | None:
        """The last ensemble, which may be of an earlier policy if a change was under way."""
        if not stored.generations:
            return None
        record = stored.generations[-1]
        if record.policy != ranking.policy:
            pool = await self._copy(record.policy.pool)
            if pool is None or kinds_of(pool) != kinds_of(ranking.pool):
                return None
            try:
                ranking = await asyncio.to_thread(Ranking, record.policy, pool, ranking.owner)
            except CoveyError:
                return None
        return await asyncio.to_thread(Generation, record, ranking, self.registry.serving)
