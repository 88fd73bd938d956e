"""What each member, and the ensemble, takes for an input on the devices that have joined."""

from collections.abc import Collection
from statistics import fmean, median
from typing import Any

from covey_server.deployments.generation import Generation
from covey_server.devices.device import Device


def times_of(generation: Generation, devices: Collection[Device]) -> dict[str, Any]:
    """A member that no device holds gets the pool's time for it, scaled to the median device."""
    pool = generation.ranking.pool
    slowness = [device.slowness for device in devices if device.link and device.slowness]
    scale = median(slowness) if slowness else 1.0
    times, measured = {}, []
    for member, cost in zip(pool.members, pool.costs_ms, strict=True):
        batchers = filter(None, (device.batcher_for(member.sha256) for device in devices))
        paces = [1000 * batcher.pace(member.sha256) for batcher in batchers]
        times[member.name] = fmean(paces) if paces else cost * scale
        if paces:
            measured.append(member.name)
    reach = generation.reach_counter.reach
    voters = zip(generation.record.names, generation.record.members, strict=True)
    mean = sum(times[name] * reach.get(member, 1.0) for name, member in voters)
    return {"members_ms": times, "measured": measured, "ensemble_ms": mean}
