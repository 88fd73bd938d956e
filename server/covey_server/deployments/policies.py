"""Changing the policy: at start, by reselection and by rollback. Stored first, then applied."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from covey_core.errors import BadInput, BrokenPool, Conflict, TimedOut, Unavailable
from covey_core.pool import Pool
from covey_server.deployments.deployment import Fleet
from covey_server.deployments.ranking import Choice, first_policy
from covey_server.deployments.writer import Keeper
from covey_server.placement.shipments import Entry, entries
from covey_server.storage.database import Database
from covey_server.storage.pool_copies import Pools
from covey_server.storage.records import Change, Launch, Policy
from covey_server.storage.schema import POLICIES, SETTINGS
from covey_server.storage.store import Store

log = logging.getLogger("covey.policy")

ROLLBACK_DEPTH = 20
_SETTLE_SECONDS = 900.0


@dataclass(frozen=True)
class Prepared:
    choice: Choice
    catalogue: dict[str, Entry]


def prepare(policy: Policy, pool: Pool) -> Prepared:
    choice = Choice(policy, pool)
    return Prepared(choice, entries(choice))


def policy_at_start(
    stored: Policy | None, last: Launch | None, flags: Change, folder: Pool, pools: Pools
) -> Prepared:
    """The stored policy stands, but for flags, or a pool folder, that differ from the last start's.

    So a service that restarts with its old flags does not undo a reselection.
    """
    if stored is None or last is None:
        return prepare(replace(first_policy(folder), **flags.given()), folder)
    before = last.flags.given()
    changes = {name: value for name, value in flags.given().items() if before.get(name) != value}
    pool = folder
    if folder.version == last.source and stored.pool != folder.version:
        try:
            pool = pools.get(stored.pool)
        except BrokenPool as error:
            log.warning("%s Serving %s instead.", error, pools.source)
    if pool.version != stored.pool:
        changes |= {"pool": folder.version, "source": folder.version}
    policy = replace(stored, **changes)
    return prepare(stored if policy == stored else replace(policy, id=stored.id + 1), pool)


def push(store: Store, policy: Policy, launch: Launch) -> None:
    store.put(POLICIES, policy.id, policy)
    store.keep_last(POLICIES, ROLLBACK_DEPTH + 1)
    store.put(SETTINGS, "launch", launch)


class Policies:
    def __init__(
        self, fleet: Fleet, database: Database, keeper: Keeper, pools: Pools, flags: Change
    ) -> None:
        self.pools = pools
        self.changing = asyncio.Lock()
        self._fleet = fleet
        self._database = database
        self._keeper = keeper
        self._flags = flags

    async def preview(self, change: Change) -> dict[str, Any]:
        """What a reselection would choose, with nothing changed."""
        async with self.changing:
            choice = (await asyncio.to_thread(self._propose, change, None)).choice
        wanted = choice.order[: choice.k]
        ready = {m for candidate in self._fleet.candidates(choice) for m in candidate.ready}
        return {
            "method": choice.policy.method,
            "k": choice.k,
            "members": [{"name": choice.members[m].name, "ready": m in ready} for m in wanted],
            **await asyncio.to_thread(choice.summary, wanted),
        }

    async def reselect(self, change: Change) -> dict[str, Any]:
        """Returns the new ensemble once it serves. A changed pool folder is taken up."""
        async with self.changing:
            choice = await self.apply(change)
        return await self.served(choice)

    async def apply(self, change: Change, rescored: Pool | None = None) -> Choice:
        """Call this while holding `changing`."""
        fleet = self._fleet
        prepared = await asyncio.to_thread(self._propose, change, rescored)
        policy = prepared.choice.policy
        self._require_devices(prepared.choice)
        if policy == fleet.choice.policy:
            prepared = Prepared(fleet.choice, prepared.catalogue)
        await self._database.run(
            lambda store: push(store, policy, Launch(self._flags, policy.source))
        )
        what = "uploaded samples" if rescored else f"{policy.method}, k = {prepared.choice.k}"
        fleet.adopt(prepared.choice, prepared.catalogue, f"reselected on {what}")
        with suppress(Unavailable):  # the change itself is stored
            await self._tidy()
        return prepared.choice

    async def rollback(self) -> dict[str, Any]:
        """Return to the policy before this one. Each further call goes one further back."""
        async with self.changing:
            stack = await self._database.run(lambda store: store.all(POLICIES, Policy))
            if len(stack) < 2:
                raise Conflict("There is no earlier policy to roll back to.", "no_rollback")
            pool = self._fleet.choice.pool
            if pool.version != stack[-2].pool:
                pool = await asyncio.to_thread(self.pools.get, stack[-2].pool)
            prepared = await asyncio.to_thread(prepare, stack[-2], pool)
            self._require_devices(prepared.choice)
            await self._database.run(lambda store: store.delete(POLICIES, stack[-1].id))
            self._fleet.adopt(prepared.choice, prepared.catalogue, "rolled back")
        return await self.served(prepared.choice)

    async def served(self, choice: Choice) -> dict[str, Any]:
        fleet, deadline = self._fleet, time.monotonic() + _SETTLE_SECONDS
        while time.monotonic() < deadline:
            await fleet.changed(0.2)
            if fleet.choice is not choice:
                raise Conflict("A later change of policy replaced this one.", "superseded")
            plan = fleet.plan if fleet.planned_for is choice else None
            if plan and plan.settled:
                view = fleet.ensemble()
                with suppress(Unavailable):  # the policy is stored, and the rest will follow
                    await self._keeper.save()
                return view
            if plan and plan.unplaced:
                causes = [f"On {d.name}, {d.error}." for d in fleet.devices.values() if d.error]
                raise Conflict(
                    f"No device could load {', '.join(fleet.names[m] for m in plan.unplaced)}. "
                    f"{' '.join(causes[:3])} The old members go on serving, and covey will retry; "
                    "`covey rollback` withdraws the change.",
                    "shipping_failed",
                )
        raise TimedOut(
            "The policy is stored, but its members are not ready yet. See `covey status`."
        )

    def _propose(self, change: Change, rescored: Pool | None) -> Prepared:
        current = self._fleet.choice
        pool, source = rescored or current.pool, current.policy.source
        if not rescored and Pool.open(self.pools.source).version != source:
            pool = self.pools.take_up()
            source = pool.version
            if _kinds(pool) != _kinds(current.pool):
                raise BadInput(
                    "The pool now has another kind of input or output. Serve it from a new "
                    "state folder."
                )
        policy = replace(current.policy, pool=pool.version, source=source, **change.given())
        return prepare(
            policy if policy == current.policy else replace(policy, id=policy.id + 1), pool
        )

    def _require_devices(self, choice: Choice) -> None:
        candidates = [c for c in self._fleet.candidates(choice) if not c.draining]
        if not candidates:
            raise self._fleet.not_ready()
        if all(c.too_slow >= choice.costs.keys() for c in candidates):
            raise Conflict(
                f"Every device was measured slower than {choice.policy.max_latency_ms:g} ms, so "
                "nothing was changed. Raise the budget; `covey status` shows each one's latency.",
                "budget_too_low",
            )

    async def _tidy(self) -> None:
        stack = await self._database.run(lambda store: store.all(POLICIES, Policy))
        serving = [self._fleet.generation.choice.policy] if self._fleet.generation else []
        await asyncio.to_thread(self.pools.keep_only, {policy.pool for policy in stack + serving})


def _kinds(pool: Pool) -> tuple[type, type]:
    return type(pool.task), type(pool.members[0].input)
