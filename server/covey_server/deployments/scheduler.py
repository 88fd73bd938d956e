"""Planning for every deployment at once, whenever anything has happened to one or to a device."""

import asyncio
import logging

from covey_core.errors import CoveyError
from covey_server.deployments.deployment import Deployment
from covey_server.devices.registry import Registry
from covey_server.placement.planner import Plan
from covey_server.placement.sharing import Memory, plan_fleet

log = logging.getLogger("covey.fleet")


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
