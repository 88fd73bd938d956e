"""Putting another pool in a deployment's place, if it has earned that."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from covey_core.errors import Conflict, CoveyError
from covey_core.pool import Pool
from covey_core.retraining import HistoryLabel
from covey_server.deployments.policies import Policies
from covey_server.deployments.ranking import Ranking, kinds_of
from covey_server.feedback import labels, reranking
from covey_server.feedback.comparison import compare
from covey_server.feedback.history import History
from covey_server.storage.records import Change


@dataclass(frozen=True)
class RolloutOptions:
    dry_run: bool = False
    force: bool = False


@dataclass(frozen=True)
class Rollout:
    policies: Policies
    history: History | None

    async def fair_labels(self) -> list[HistoryLabel]:
        if not self.history:
            return []
        rows = await self.history.use(lambda table: labels.labelled_rows(table, only_fair=True))
        return await asyncio.to_thread(labels.with_inputs, self.history, rows)

    async def replace(
        self,
        pool: Pool,
        options: RolloutOptions,
        reason: str,
        tell: Callable[..., Awaitable[None]] | None = None,
        base: str = "",
    ) -> dict[str, Any]:
        """Returns once it serves. `tell` hears of the comparison, and of shipping.

        `base` is the version that it was made from, which must still be the one in force.
        """
        deployment, policies, history = self.policies.deployment, self.policies, self.history
        if kinds_of(pool) != kinds_of(deployment.ranking.pool):
            raise Conflict(
                f"{deployment.title} is {' to '.join(kinds_of(deployment.ranking.pool))}, and this "
                f"pool is {' to '.join(kinds_of(pool))}. Deploy it under another name, with --pool."
            )
        old, new = deployment.serving, await policies.ranking_on(pool)
        fair = await self.fair_labels()
        known = deployment.ranking
        comparison = await asyncio.to_thread(compare, old, new, fair, retrained=bool(base))
        result: dict[str, Any] = {
            "comparison": comparison,
            "members": [new.members[m].name for m in new.order[: new.k]],
        }
        if tell:
            await tell(**result)
        if options.dry_run:
            return {**result, "state": "compared"}
        if comparison["verdict"] == "worse" and not options.force:
            raise Conflict(
                f"{comparison['text']} Nothing was changed; --force serves it all the same.",
                "worse_model",
            )
        async with policies.changing:
            if deployment.ranking.pool.version != (base or known.pool.version):
                raise Conflict("Another pool was put in place meanwhile. Try again.", "superseded")
            ranking = await policies.apply(Change(), pool, reason=reason)
        if tell:
            await tell(state="shipping")
        result |= await wait_until_served(policies, ranking)
        if history:
            with suppress(CoveyError):  # it serves, so a database that is lost now is no failure
                share = deployment.registry.serving.false_alarms
                rows = await history.use(reranking.front_of_queue)
                found = await asyncio.to_thread(reranking.priorities, ranking, rows, share)
                await history.use(lambda table: reranking.reorder(table, found))
        return result


async def wait_until_served(policies: Policies, ranking: Ranking) -> dict[str, Any]:
    """With no device yet, the pool is only stored."""
    if not any(device.at_work for device in policies.deployment.registry.devices.values()):
        return {"state": "stored", "ensemble": None}
    return {"state": "done", "ensemble": await policies.served(ranking)}
