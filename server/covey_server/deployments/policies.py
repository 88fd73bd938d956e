"""Changing a deployment's policy by reselection and rollback. Stored first, then applied."""

import asyncio
import shlex
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from covey_core.errors import BadInput, Conflict, CoveyError, TimedOut
from covey_core.pool import Pool
from covey_core.pool.manifest import member_file
from covey_server.deployments.deployment import Deployment
from covey_server.deployments.ranking import Ranking, kinds_of
from covey_server.deployments.startup import moved_to, rolled_back_notice
from covey_server.deployments.writer import Writer
from covey_server.placement.candidates import strict_candidates
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import PoolCopies
from covey_server.storage.records import Change, Launch, Policy
from covey_server.storage.store import Store

_SETTLE_SECONDS = 900.0


@dataclass(frozen=True)
class Expected:
    """What the admin saw when asking. A change is refused if that no longer holds."""

    generation: int | None = None
    policy: int | None = None


class Policies:
    """`stack` holds the policies that can be rolled back to, and last the one in force.

    `of_other_kinds` are the versions among them that take or give something else than this one.
    """

    def __init__(
        self,
        deployment: Deployment,
        database: Database,
        copies: PoolCopies,
        launch: Launch,
        stack: list[Policy],
        of_other_kinds: Collection[str],
    ) -> None:
        self.deployment = deployment
        self.writer = Writer(deployment, database)
        self.copies = copies
        self.changing = asyncio.Lock()
        self.stack = stack
        self._database = database
        self._launch = launch
        self._of_other_kinds = of_other_kinds
        self._rolled_back_from: int | None = None

    @property
    def earlier(self) -> Policy | None:
        """The policy that a rollback would restore, if it can."""
        if len(self.stack) < 2 or self.stack[-2].pool in self._of_other_kinds:
            return None
        return self.stack[-2]

    def require(self, expected: Expected) -> None:
        deployment = self.deployment
        number = deployment.generation.record.number if deployment.generation else 0
        policy = deployment.ranking.policy.id
        if expected.generation not in (None, number) or expected.policy not in (None, policy):
            raise _stale()

    async def preview(self, change: Change, take_up: bool = False) -> dict[str, Any]:
        """What a reselection would choose, with nothing changed."""
        async with self.changing:
            ranking, _ = await asyncio.to_thread(self._propose, change, None, take_up)
        self.copies.release(ranking.pool)
        wanted, devices = ranking.wanted, self.deployment.registry.devices.values()
        ready = {m for m in wanted if any(device.batcher_for(m) for device in devices)}
        return {
            "method": ranking.policy.method,
            "k": ranking.k,
            "members": [{"name": ranking.members[m].name, "ready": m in ready} for m in wanted],
            **await asyncio.to_thread(ranking.summary, wanted),
        }

    async def ranking_on(self, pool: Pool) -> Ranking:
        """What `apply` would make of this pool."""
        return (await asyncio.to_thread(self._propose, Change(), pool, False))[0]

    async def reselect(self, change: Change, expected: Expected, take_up: bool) -> dict[str, Any]:
        """Returns the new ensemble once it serves. A changed pool folder is taken up."""
        async with self.changing:
            self.require(expected)
            ranking = await self.apply(change, take_up=take_up)
        return await self.served(ranking)

    async def apply(
        self, change: Change, given: Pool | None = None, take_up: bool = False, reason: str = ""
    ) -> Ranking:
        """Call this while holding `changing`. A `given` pool takes the place of the one served."""
        deployment = self.deployment
        ranking, seen = await asyncio.to_thread(self._propose, change, given, take_up)
        policy, launch = ranking.policy, replace(self._launch, source=seen)
        self._require_devices(ranking, change, given is not None)
        await self._require_files(ranking)
        await self.copies.share(self._database, ranking.pool, policy.source)
        deployment.require_served()
        before = deployment.ranking

        def store_policy(store: Store) -> list[Policy]:
            if before.pool.is_untaught:  # which is nothing to roll back to
                store.drop_policy(deployment.name, before.policy.id)
            return store.push_policy(deployment.name, policy, launch)

        self.stack = await self._database.run(store_policy)
        self._launch = launch
        self.copies.release(ranking.pool)
        self._adopt(ranking, reason or f"reselected on {policy.method}, k = {ranking.k}")
        with suppress(CoveyError):  # the change itself is stored
            await self.copies.tidy(self._database, [deployment.serving.pool.version])
        return ranking

    async def rollback(self, expected: Expected) -> dict[str, Any]:
        """Return to the policy before this one. Each further call goes one further back."""
        deployment = self.deployment
        async with self.changing:
            self.require(expected)
            if expected.policy is None and expected.generation == (self._rolled_back_from or -1):
                raise _stale()  # a repeat, while the first is still being shipped
            if len(self.stack) < 2:
                raise Conflict("There is no earlier policy to roll back to.", "no_rollback")
            earlier, last = self.stack[-2:]
            pool = deployment.ranking.pool
            if pool.version != earlier.pool:
                pool = await self.copies.fetch(self._database, earlier.pool)
            if kinds_of(pool) != kinds_of(deployment.ranking.pool):
                raise Conflict(
                    "The earlier pool has another kind of input or output, so it cannot take over "
                    "under traffic. To go back to it, start `covey serve` on it.",
                    "no_rollback",
                )
            ranking = await asyncio.to_thread(Ranking, earlier, pool, deployment.name)
            self._require_devices(ranking, Change())
            await self._require_files(ranking)
            deployment.require_served()
            await self._database.run(lambda store: store.drop_policy(deployment.name, last.id))
            self.stack, self._rolled_back_from = self.stack[:-1], expected.generation
            self._adopt(ranking, "rolled back")
        return await self.served(ranking)

    async def served(self, ranking: Ranking) -> dict[str, Any]:
        deployment = self.deployment
        deadline = time.monotonic() + _SETTLE_SECONDS
        while time.monotonic() < deadline:
            await deployment.registry.changed(0.2)
            deployment.require_served()
            if deployment.ranking is not ranking:
                raise Conflict("A later change of policy replaced this one.", "superseded")
            if deployment.plan and deployment.planned_for is ranking and deployment.plan.settled:
                view = deployment.ensemble()
                with suppress(CoveyError):  # the policy is stored, and the rest will follow
                    await self.writer.save()
                return view
            if failure := deployment.failure():
                raise Conflict(f"{failure} {self._way_back()}", "shipping_failed")
        raise TimedOut(
            "The policy is stored, but its members are not ready yet. See `covey status`."
        )

    def _way_back(self) -> str:
        deployment, name = self.deployment, shlex.quote(self.deployment.title)
        now = "The old members go on serving" if deployment.can_answer() else "The change is stored"
        if self.earlier:
            command = "rollback" if deployment.is_default else f"rollback --pool {name}"
        elif deployment.is_default and self.copies.source:
            return f"{now}, and covey will retry."
        else:
            command = f"undeploy {name}"
        return f"{now}, and covey will retry; `covey {command}` withdraws the change."

    def _adopt(self, ranking: Ranking, reason: str) -> None:
        self.deployment.adopt(ranking, reason)
        rolled_back = rolled_back_notice(ranking.policy, self._launch, self.deployment.title)
        self.deployment.notice = self.copies.absence() or rolled_back

    def _propose(self, change: Change, given: Pool | None, take_up: bool) -> tuple[Ranking, str]:
        """Also gives the folder's version. One that was seen before is taken up only if asked:
        it may have been rolled back."""
        current, seen = self.deployment.ranking, self._launch.source
        pool, policy = given or current.pool, current.policy
        if given:
            policy = replace(moved_to(policy, current.pool, given), source=policy.source)
        elif take_up or self.copies.folder_changed(seen):
            folder = self.copies.take_up()
            if kinds_of(folder) != kinds_of(pool):
                raise BadInput(
                    "The pool now has another kind of input or output. Start `covey serve` again "
                    "to serve it."
                )
            seen = folder.version
            if take_up or seen != policy.source:
                pool, policy = folder, moved_to(policy, pool, folder)
        policy = replace(policy, **change.given())
        if policy == current.policy:
            return current, seen
        return Ranking(replace(policy, id=policy.id + 1), pool, current.owner), seen

    async def _require_files(self, ranking: Ranking) -> None:
        """Mend the copies of voters that are yet to be shipped, or name one that is past that."""
        links = [d.link for d in self.deployment.registry.devices.values() if d.link]
        coming = set(ranking.wanted).difference(*(link.ready for link in links))
        files = {member_file(file) for member in coming for file in ranking.members[member].models}
        for name in await asyncio.to_thread(self.copies.mend, files):
            await asyncio.to_thread(ranking.pool.checked, name)

    def _require_devices(
        self, ranking: Ranking, change: Change, idle_is_fine: bool = False
    ) -> None:
        deployment = self.deployment
        devices, needs = deployment.registry.devices.values(), deployment.needs(ranking)
        able = [c for c in strict_candidates(devices, needs, time.monotonic()) if not c.draining]
        if not able and not (idle_is_fine and deployment.generation is None):
            raise deployment.not_ready()
        if able and change.max_latency_ms and all(c.too_slow >= ranking.costs.keys() for c in able):
            raise Conflict(
                f"Every device was measured slower than {change.max_latency_ms:g} ms, so nothing "
                "was changed. Raise the budget; `covey status` shows each one's latency.",
                "budget_too_low",
            )


def _stale() -> Conflict:
    return Conflict(
        "The ensemble has changed since you looked, so nothing was done. Look again.", "stale"
    )
