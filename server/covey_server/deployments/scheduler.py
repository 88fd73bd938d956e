"""Planning for every deployment at once, whenever anything has happened to one or to a device."""

import asyncio
import logging
from dataclasses import dataclass

from covey_core.errors import CoveyError
from covey_server.deployments.deployment import Deployment
from covey_server.devices.device import Device
from covey_server.devices.registry import Registry
from covey_server.placement.sharing import Memory, plan_fleet
from covey_server.placement.values import Plan

log = logging.getLogger("covey.fleet")


@dataclass(frozen=True)
class Effect:
    """What the loss of a device would do to one pool."""

    text: str
    stops: bool = False


class Scheduler:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.deployments: dict[str, Deployment] = {}

    async def run(self) -> None:
        registry = self._registry
        while True:
            await registry.stale.wait()
            registry.stale.clear()
            asked = {d: demand for d in self.deployments.values() if (demand := d.demand())}
            if asked:
                demands = {deployment.name: demand for deployment, demand in asked.items()}
                plans = await asyncio.to_thread(plan_fleet, demands, self._memory(list(asked)))
                await asyncio.gather(*(self._apply(d, plans[d.name]) for d in asked))
            registry.send_assignments()
            registry.plan_applied()

    async def effects_of_losing(self, device: Device) -> list[Effect]:
        """What would stop, or lose voters, if the other devices had to do without this one."""
        deployments = [d for d in self.deployments.values() if d.can_answer()]
        others = [d for d in self._registry.devices.values() if d is not device]
        demands = {d.name: d.demand_on(others) for d in deployments}
        plans = await asyncio.to_thread(plan_fleet, demands, self._memory(deployments))
        effects = (_effect(deployment, plans[deployment.name]) for deployment in deployments)
        return list(filter(None, effects))

    async def _apply(self, deployment: Deployment, plan: Plan) -> None:
        """A pool that cannot start a generation must not stop the others."""
        try:
            await deployment.apply(plan)
        except Exception as error:
            log.error(
                "%s cannot change: %s",
                deployment.title,
                error,
                exc_info=not isinstance(error, CoveyError),
            )
            deployment.trouble = f"Its ensemble cannot be started: {error}"

    def _memory(self, planned: list[Deployment]) -> Memory:
        registry = self._registry
        sizes = {member: registry.memory_of(member) for d in planned for member in d.catalogue}
        capacities = {}
        for device in registry.devices.values():
            if device.link and device.link.free_memory is not None:
                # What these members take now is theirs to share out again.
                held = sum(sizes.get(member, 0) for member in device.link.ready)
                capacities[device.id] = device.link.free_memory + held
        return Memory(capacities, sizes)


def _effect(deployment: Deployment, plan: Plan) -> Effect | None:
    before = deployment.generation.voters_ready() if deployment.generation else 0
    after = max(len(plan.routes), len(plan.placed.intersection(plan.wanted)))
    if after >= min(before, deployment.ranking.k):
        return None
    cause = "no other device is free to take over"
    if plan.no_room:
        names = sorted(deployment.ranking.members[member].name for member in plan.no_room)
        cause = f"no other device has the memory for {', '.join(names)}"
    if after < deployment.quorum:
        return Effect(f"The pool {deployment.title} stops answering: {cause}.", stops=True)
    return Effect(
        f"The pool {deployment.title} has {after} of {deployment.ranking.k} voters left: {cause}."
    )
