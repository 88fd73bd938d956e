"""Sharing devices among deployments, within each device's memory. Pure, like the planner.

Every deployment's voters are placed before any standby, and every standby before any replica, so
a spare never keeps a voter out. What is in place stays, unless moving it clearly evens the work.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from covey_server.placement.balancing import fastest_for
from covey_server.placement.planner import ordered, plan, spares
from covey_server.placement.slots import Room
from covey_server.placement.values import (
    Candidate,
    Chooser,
    CurrentEnsemble,
    Placement,
    Plan,
    load_of,
)

_LEAST_MS = 1.0  # below this, a request's work is its messages, and measured times are noise
_WORTH_A_MOVE = 0.75
_MOST_MOVES = 8  # in one plan


@dataclass(frozen=True)
class Demand:
    """One deployment, and the devices as it sees them."""

    chooser: Chooser
    devices: Sequence[Candidate]
    current: CurrentEnsemble | None = None


@dataclass(frozen=True)
class Memory:
    """In bytes: what all members together may take on each device, and what each member takes."""

    capacities: Mapping[str, int]
    sizes: Mapping[str, int]

    def is_tight(self) -> bool:
        return min(self.capacities.values(), default=1) < 2 * max(self.sizes.values(), default=0)


def plan_fleet(demands: Mapping[str, Demand], memory: Memory) -> dict[str, Plan]:
    if len(demands) == 1 and not memory.is_tight():
        room = Room(memory.capacities, memory.sizes)
        return {
            name: plan(d.chooser, d.devices, d.current, None, room) for name, d in demands.items()
        }
    reserved: dict[str, set[str]] = defaultdict(set)
    while True:
        placements = _Sharing(demands, memory, reserved).placements()
        room = Room(memory.capacities, memory.sizes)
        for placement in placements.values():
            for device, member in placement.targets.items():
                room.hold(device, member)
        plans = {
            n: plan(d.chooser, d.devices, d.current, placements[n], room)
            for n, d in demands.items()
        }
        # A standby that steps in for a lost voter keeps memory that was thought to be free.
        if not _reserve_stand_ins(demands, plans, memory, reserved):
            return plans


def _reserve_stand_ins(
    demands: Mapping[str, Demand],
    plans: Mapping[str, Plan],
    memory: Memory,
    reserved: dict[str, set[str]],
) -> bool:
    found = False
    for name, made in plans.items():
        roles = {(device.id, device.role) for device in demands[name].devices if device.role}
        for member, devices in made.routes.items():
            for device in devices:
                if (device, member) in roles or member in reserved[device]:
                    continue
                held = {m for other in plans.values() for m in other.holds.get(device, ())}
                if sum(memory.sizes.get(m, 0) for m in held) > memory.capacities.get(device, inf):
                    reserved[device].add(member)
                    found = True
    return found


class _Sharing:
    def __init__(
        self, demands: Mapping[str, Demand], memory: Memory, reserved: Mapping[str, set[str]]
    ) -> None:
        self._demands, self._room = demands, Room(memory.capacities, memory.sizes)
        self._orders: dict[str, tuple[str, ...]] = {}
        self._free: dict[str, dict[str, Candidate]] = {}  # by deployment: no member of it yet
        self._holders: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
        self._targets: dict[str, dict[str, str]] = {name: {} for name in demands}
        self._load: dict[str, float] = defaultdict(float)
        self._votes: dict[str, list[tuple[str, str, Candidate]]] = defaultdict(list)  # by device
        for holder, members in reserved.items():
            for member in members:
                self._room.hold(holder, member)
        for name, demand in demands.items():
            workers, self._orders[name] = ordered(demand.chooser, demand.devices)
            self._free[name] = {device.id: device for device in workers}
            for device in demand.devices:
                if device.role:  # it serves until another has taken over
                    self._room.hold(device.id, device.role)
                near = device.ready | device.new_heads
                for member in near | {device.target} if device.target else near:
                    self._holders[name, member].append(device)

    def placements(self) -> dict[str, Placement]:
        sizes = {n: min(d.chooser.k, len(self._free[n])) for n, d in self._demands.items()}
        voters = [(n, m) for n, size in sizes.items() for m in self._orders[n][:size]]
        voters.sort(key=lambda pair: -self._demands[pair[0]].chooser.costs[pair[1]])
        left = self._fill(sorted(voters, key=lambda pair: len(self._holders[pair]) > 1), True)
        for _ in range(_MOST_MOVES):
            if not self._even_out():
                break
        unplaced = [
            (n, m) for n, m in left if any(m not in d.too_slow for d in self._free[n].values())
        ]
        no_room = [pair for pair in unplaced if self._lacks_room(*pair)]
        standbys = []
        for name, demand in self._demands.items():
            rest = spares(self._orders[name][demand.chooser.k :], self._free[name].values())
            standbys += [(name, member) for member in rest[: demand.chooser.standbys]]
        self._fill(standbys, False)
        self._replicate([pair for pair in voters if pair not in left])
        for name in self._demands:
            self._hasten_cascade(name)
        return {
            name: Placement(
                targets,
                tuple(member for n, member in unplaced if n == name),
                frozenset(member for n, member in no_room if n == name),
            )
            for name, targets in self._targets.items()
        }

    def _fill(self, wanted: Sequence[tuple[str, str]], voting: bool) -> list[tuple[str, str]]:
        """First where each already is, then wherever suits. Gives those that found no device."""
        moving = [
            (n, m) for n, m in wanted if not self._give(n, m, self._holders[n, m], voting, True)
        ]
        return [(n, m) for n, m in moving if not self._give(n, m, self._free[n].values(), voting)]

    def _give(
        self,
        name: str,
        member: str,
        among: Iterable[Candidate],
        voting: bool,
        staying: bool = False,
    ) -> bool:
        """A voter that is in place stays even if memory has grown short since."""
        free, cost = self._free[name], self._demands[name].chooser.costs[member]
        able = [
            d
            for d in among
            if d.id in free
            and d.can_take(member)
            and ((staying and voting and member in d.ready) or self._room.fits(d.id, member))
        ]
        if not able:
            return False
        if staying:
            device = min(able, key=lambda d: (d.target != member, self._load[d.id], d.id))
        else:
            device = min(able, key=lambda d: self._cost_of_taking(d, member, cost * voting))
        self._take(name, member, device, voting)
        return True

    def _cost_of_taking(
        self, device: Candidate, member: str, cost: float
    ) -> tuple[float, int, bool, str]:
        load = self._load[device.id] + _work(cost, device)
        return load, len(self._room.held.get(device.id, ())), member not in device.cached, device.id

    def _take(self, name: str, member: str, device: Candidate, voting: bool) -> None:
        self._targets[name][device.id] = member
        del self._free[name][device.id]
        self._room.hold(device.id, member)
        if voting:
            self._load[device.id] += _work(self._demands[name].chooser.costs[member], device)
            self._votes[device.id].append((name, member, device))

    def _even_out(self) -> bool:
        """Move one voter off the busiest device that has one worth moving."""
        busy = [device for device, votes in self._votes.items() if len(votes) > 1]
        for source in sorted(busy, key=lambda d: (-self._load[d], d))[:_MOST_MOVES]:
            for vote in self._votes[source]:
                name, member, old = vote
                cost, now = self._demands[name].chooser.costs[member], self._load[source]
                able = (d for d in self._free[name].values() if d.can_take(member))
                options = [d for d in able if self._room.fits(d.id, member)]
                new = min(
                    options, key=lambda d: self._cost_of_taking(d, member, cost), default=None
                )
                rest = now - _work(cost, old)
                if new and max(rest, self._load[new.id] + _work(cost, new)) <= _WORTH_A_MOVE * now:
                    self._votes[source].remove(vote)
                    self._load[source], self._free[name][source] = rest, old
                    del self._targets[name][source]
                    self._take(name, member, new, True)
                    return True
        return False

    def _replicate(self, voters: Sequence[tuple[str, str]]) -> None:
        """Each device with no voter takes one: that whose devices have the most work each."""
        work = {(n, m): max(load_of(self._demands[n].chooser, m), _LEAST_MS) for n, m in voters}
        copies = dict.fromkeys(voters, 1)
        idle = sorted(
            {device for free in self._free.values() for device in free if not self._load[device]}
        )
        for staying in (True, False):
            for device in (device for device in idle if not self._load[device]):
                seen = {n: free[device] for n, free in self._free.items() if device in free}
                if staying:
                    held = [(n, m or "") for n, d in seen.items() for m in (d.target, *d.new_heads)]
                    wanted = [pair for pair in work if pair in held]
                else:
                    wanted = sorted(work, key=lambda pair: -work[pair] / copies[pair])
                for name, member in wanted:
                    able = name in seen and seen[name].can_take(member)
                    if able and self._room.fits(device, member):
                        self._take(name, member, seen[name], True)
                        copies[name, member] += 1
                        break

    def _lacks_room(self, name: str, member: str) -> bool:
        return any(device.can_take(member) for device in self._free[name].values()) or any(
            not self._room.fits(device, member) for device in self._free[name]
        )

    def _hasten_cascade(self, name: str) -> None:
        chooser, targets = self._demands[name].chooser, self._targets[name]
        voters = set(self._orders[name][: chooser.k]).intersection(targets.values())
        if not (chooser.reach and voters):
            return
        # A device that votes for another pool is not as quick as it looks.
        elsewhere = {d for d, votes in self._votes.items() if any(v[0] != name for v in votes)}
        workers = [
            replace(d, failed=d.failed | {m for m in voters if not self._room.fits(d.id, m)})
            for d in self._demands[name].devices
            if d.id not in elsewhere and targets.get(d.id) in voters
        ]
        largest = max(sorted(voters), key=chooser.costs.__getitem__)
        fastest_for(largest, chooser.costs[largest], targets, workers)
        for device, member in targets.items():
            self._room.hold(device, member)


def _work(cost: float, device: Candidate) -> float:
    return max(cost * device.slowness, _LEAST_MS)
