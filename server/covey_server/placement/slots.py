"""Filling the further slots of devices that may hold several members of a pool.

The planner gives each device one member, which spreads the voters. Further slots then take the
voters that still lack a device, and after those the others, so that a device can answer a whole
request from one copy of its input and no loss takes a voter away.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from covey_server.placement.values import Candidate


@dataclass
class Room:
    """The members that all pools have put on each device, and the bytes that those may take."""

    capacities: Mapping[str, int] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    held: dict[str, set[str]] = field(default_factory=dict)

    def fits(self, device: str, member: str) -> bool:
        held = self.held.get(device, set())
        needed = sum(self.sizes.get(m, 0) for m in (member, *held))
        return member in held or needed <= self.capacities.get(device, inf)

    def hold(self, device: str, member: str) -> None:
        self.held.setdefault(device, set()).add(member)


def fill_slots(
    wanted: Sequence[str], workers: Sequence[Candidate], targets: Mapping[str, str], room: Room
) -> dict[str, tuple[str, ...]]:
    """Each device's members beside its target. Once each has two copies, it stays where ready."""
    given: dict[str, list[str]] = {d.id: [] for d in workers if d.slots > 1 and d.id in targets}
    copies = Counter(targets.values())

    def can_add(device: Candidate, member: str) -> bool:
        return (
            device.id in given
            and len(given[device.id]) + 1 < device.slots
            and member not in (targets[device.id], *given[device.id])
            and device.can_take(member)
            and (member in device.ready or room.fits(device.id, member))
        )

    while options := [(d, m) for m in wanted for d in workers if given and can_add(d, m)]:
        device, member = min(
            options,
            key=lambda pair: (
                min(copies[pair[1]], 2),
                wanted.index(pair[1]) if not copies[pair[1]] else 0,
                pair[1] not in pair[0].ready,
                copies[pair[1]],
                len(given[pair[0].id]),
            ),
        )
        given[device.id].append(member)
        copies[member] += 1
        room.hold(device.id, member)
    return {device: tuple(members) for device, members in given.items() if members}
