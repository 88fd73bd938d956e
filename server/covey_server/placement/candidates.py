"""The devices as the planner sees them, for one deployment."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from covey_server.devices.device import Device
from covey_server.placement.values import Candidate


@dataclass(frozen=True)
class Needs:
    """What a deployment asks of devices. `known` adds members of earlier policies to `costs`."""

    deployment: str
    costs: Mapping[str, float]
    protocols: Mapping[str, int]
    known: Collection[str]
    budget_ms: float  # the admin's; 0 if there is none
    deadline_ms: float
    quorum: int
    backbones: Mapping[str, str]  # of those known members that are heads


def candidates(devices: Iterable[Device], needs: Needs, now: float) -> list[Candidate]:
    """Slow devices are left out only while enough others are quick: late beats never."""
    found = strict_candidates(devices, needs, now)
    quick = [c for c in found if not c.draining and not c.too_slow >= needs.costs.keys()]
    if sum(c.slots for c in quick) >= needs.quorum:
        return found
    return [replace(c, too_slow=frozenset()) for c in found]


def strict_candidates(devices: Iterable[Device], needs: Needs, now: float) -> list[Candidate]:
    found = []
    for device in devices:
        link, post = device.link, device.posts[needs.deployment]
        if link is None or link.leaving or device.aside:
            continue
        failed = device.barred(now)
        if now < device.load_retry.until and not needs.costs.keys().isdisjoint(device.failures):
            failed |= needs.costs.keys() - link.assigned
        unfit = frozenset(too_new(device, needs))
        outgoing = {needs.backbones.get(m) for m in link.ready if m not in needs.costs}
        found.append(
            Candidate(
                id=device.id,
                ready=link.ready.intersection(needs.known) - unfit,
                cached=link.cached,
                target=post.target,
                role=post.role,
                failed=frozenset(failed - link.ready) | unfit,
                too_slow=too_slow(device, needs),
                slowness=device.slowness or 1.0,
                draining=device.record.drained,
                new_heads=frozenset(
                    m for m in needs.costs if needs.backbones.get(m, "") in outgoing
                ),
                slots=link.slots,
                has_head=post.target in needs.backbones,
            )
        )
    return found


def too_slow(device: Device, needs: Needs) -> frozenset[str]:
    """The members whose round trip and inference here would break the budget or the deadline."""
    if device.slowness is None:
        return frozenset()
    room = needs.deadline_ms
    if needs.budget_ms:
        room = min(room, needs.budget_ms - 1000 * min(device.trips, default=0))
    return frozenset(
        member for member, cost in needs.costs.items() if cost * device.slowness > room
    )


def too_new(device: Device, needs: Needs) -> list[str]:
    """The members that the device's agent cannot run."""
    spoken = device.link.protocol if device.link else 0
    return [member for member, needed in needs.protocols.items() if needed > spoken]
