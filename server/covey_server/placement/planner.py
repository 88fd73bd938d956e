"""Deciding which device holds which member, and which members vote. Pure: values in, values out.

Members are hashes and devices are ids. What a plan promises:

- only members that are ready on live devices vote, and each device votes for one a slot;
- a device holds two members a slot at most, and keeps the one it has until its next is ready;
- a whole ensemble goes on serving until the wanted one can take over whole;
- once every device holds what it was given, planning again changes nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from covey_server.placement import balancing
from covey_server.placement.slots import Room, fill_slots
from covey_server.placement.values import (
    Candidate,
    Chooser,
    CurrentEnsemble,
    Placement,
    Plan,
    load_of,
)


def ordered(
    chooser: Chooser, devices: Sequence[Candidate]
) -> tuple[list[Candidate], tuple[str, ...]]:
    """The devices that can work, and the order of the members that are quick enough on one."""
    members = chooser.costs.keys()
    workers = [d for d in devices if not d.draining and not d.too_slow >= members]
    fast_enough = {m for m in members if any(m not in d.too_slow for d in workers)}
    return workers, chooser.rank(frozenset(fast_enough or members))


def spares(order: Sequence[str], free: Collection[Candidate]) -> list[str]:
    """In the order that they become standbys. A better one is not worth shipping a backbone."""
    near = {m for d in free for m in d.new_heads} | {d.target for d in free if d.has_head}
    return sorted(order, key=lambda member: member not in near)


def plan(
    chooser: Chooser,
    devices: Sequence[Candidate],
    current: CurrentEnsemble | None,
    shared: Placement | None = None,
    room: Room | None = None,
) -> Plan:
    """With the devices to itself, unless `shared` says which members go where."""
    workers, order = ordered(chooser, devices)
    wanted = order[: chooser.k]
    placement = shared or Placement(*_place(chooser, order, workers))
    targets, room = placement.targets, room or Room()
    for device_id, member in targets.items():
        room.hold(device_id, member)
    further = fill_slots(wanted, workers, targets, room)
    given = {d: (member, *further.get(d, ())) for d, member in targets.items()}
    placed = set().union(*given.values())
    unplaced = tuple(member for member in placement.unplaced if member not in placed)

    goal = [member for member in wanted if member in placed]
    routes = _routes(goal, {d.id: d.ready.intersection(given.get(d.id, ())) for d in workers})
    settled = bool(goal) and len(routes) == len(goal) and not unplaced
    carried = False
    if not settled:
        helpers = devices if workers and not unplaced else workers
        routes, carried = _meanwhile(chooser, helpers, targets, current)
        if not routes and any(device.too_slow for device in helpers):
            # While a cheaper member is on its way, late beats never.
            late = [replace(device, too_slow=frozenset()) for device in helpers]
            routes, carried = _meanwhile(chooser, late, targets, current)

    roles: dict[str, set[str]] = defaultdict(set)
    for member, ids in routes.items():
        for device_id in ids:
            roles[device_id].add(member)
    holds = {}
    for device in devices:
        hold = {*given.get(device.id, ()), *roles[device.id]}
        # Among several deployments, a spare is kept only to show that the device has sped up.
        keeps = not shared or (not hold and bool(device.too_slow))
        if keeps and not device.draining and not hold & device.ready:
            hold.update(filter(None, [_best(device.ready, order)]))
        holds[device.id] = frozenset(hold)
    no_room = placement.no_room - placed
    return Plan(targets, holds, routes, carried, wanted, unplaced, settled, no_room, further)


def _place(
    chooser: Chooser, order: Sequence[str], workers: Sequence[Candidate]
) -> tuple[dict[str, str], tuple[str, ...]]:
    """Voters first, then standbys, then replicas; each tier stays put where it can."""
    targets: dict[str, str] = {}
    position = {member: place for place, member in enumerate(order)}

    def free() -> list[Candidate]:
        return [d for d in workers if d.id not in targets]

    def fill(members: Sequence[str]) -> list[str]:
        """Give each a device, and return those for which there was none."""
        left = list(members)
        for has in (
            lambda d, m: m == d.target and m in d.ready,
            lambda d, m: m in d.ready,
            lambda d, m: m == d.target,
            lambda d, m: m in d.new_heads,
            lambda d, m: True,
        ):
            for member in list(left):
                if able := [d for d in free() if d.can_take(member) and has(d, member)]:  # type: ignore[no-untyped-call]
                    targets[min(able, key=lambda d: upheaval(d, member)).id] = member
                    left.remove(member)
        return left

    def upheaval(device: Candidate, member: str) -> tuple[bool, bool, int, float, str]:
        """Least for a device that loses the least useful thing and need download nothing."""
        spare = not device.ready or device.target in targets.values()
        losing = -len(order) - 1 if spare else -position.get(device.target or "", len(order))
        voting = device.role not in (None, member) and not spare
        return voting, member not in device.cached, losing, device.slowness, device.id

    voters = order[: min(chooser.k, len(workers))]
    left = fill(voters)
    for member in list(left):
        # A free device that cannot take it may relieve one that can.
        placed = (d for d in workers if d.id in targets and d.can_take(member))
        pairs = ((d, f) for d in placed for f in free() if f.can_take(targets[d.id]))
        if pair := next(pairs, None):
            targets[pair[1].id], targets[pair[0].id] = targets[pair[0].id], member
            left.remove(member)
    unplaced = tuple(m for m in left if any(m not in d.too_slow for d in free()))
    if unplaced:
        # A change that cannot be finished moves nothing else.
        for device in free():
            if kept := _best((device.ready - device.too_slow) & position.keys(), order):
                targets[device.id] = kept
    voters = [m for m in voters if m not in left]
    rest = spares([m for m in order[chooser.k :] if m not in targets.values()], free())
    fill(rest[: min(chooser.standbys, len(free()))])
    if voters:
        fill(balancing.replicas({m: load_of(chooser, m) for m in voters}, free()))
        costs = {m: chooser.costs[m] for m in voters}
        if chooser.reach:
            largest = max(voters, key=costs.__getitem__)
            balancing.fastest_for(largest, costs[largest], targets, workers)
        else:
            balancing.speed_up(targets, costs, workers)
    return targets, unplaced


def _meanwhile(
    chooser: Chooser,
    devices: Sequence[Candidate],
    targets: Mapping[str, str],
    current: CurrentEnsemble | None,
) -> tuple[dict[str, tuple[str, ...]], bool]:
    """Until the wanted members are ready: the current ensemble, or a choice of the ready ones."""
    kept: dict[str, tuple[str, ...]] = {}
    if current:
        held = {}
        for device in devices:
            usable = device.ready - device.too_slow
            first = (
                device.role if device.role in usable else _best(usable & set(current.members), ())
            )
            held[device.id] = _in_slots(device, first, current.members)
        kept = _routes(current.members, held)
        if len(kept) == current.k:
            return kept, True

    offers: dict[str, list[str]] = {}
    offered: set[str] = set()
    for device in sorted((d for d in devices if not d.draining), key=lambda d: len(d.ready)):
        usable = (device.ready - device.too_slow) & chooser.costs.keys()
        if offer := _best((usable - offered) or usable, [targets.get(device.id, "")]):
            others = sorted(usable, key=lambda member: (member in offered, member))
            offers[device.id] = _in_slots(device, offer, others)
            offered.update(offers[device.id])
    chosen = _routes(chooser.rank(frozenset(offered))[: chooser.k], offers)
    whole = current is not None and len(kept) == len(current.members)
    if len(kept) > len(chosen) or (whole and len(kept) == len(chosen)):
        return kept, True
    return chosen, False


def _in_slots(device: Candidate, first: str | None, others: Sequence[str]) -> list[str]:
    """`first`, and as many of the others as the device has ready and has slots for."""
    usable = device.ready - device.too_slow
    return [m for m in dict.fromkeys([first or "", *others]) if m in usable][: device.slots]


def _routes(
    members: Sequence[str], held: Mapping[str, Collection[str]]
) -> dict[str, tuple[str, ...]]:
    routes = {m: tuple(device for device, its in held.items() if m in its) for m in members}
    return {member: devices for member, devices in routes.items() if devices}


def _best(members: Collection[str], order: Sequence[str]) -> str | None:
    return next((m for m in order if m in members), min(members, default=None))
