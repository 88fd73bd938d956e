"""Evening out one deployment's work: which members get replicas, and which the quick devices."""

from collections import Counter
from collections.abc import Mapping, Sequence

from covey_server.placement.values import Candidate

_WORTH_A_SWAP_MS = 2.0
_WORTH_A_SWAP = 1 / 3
_WORTH_A_DOUBTFUL_SWAP = 3 / 4
_CLEARLY_FASTER = 0.6  # of another device's time


def replicas(loads: Mapping[str, float], free: Sequence[Candidate]) -> list[str]:
    """One more device at a time for the voter whose devices have the most work each."""
    lightest = max(min(loads.values()), 1e-6)
    weight = {m: max(1, int(load / lightest)) for m, load in loads.items()}
    held = Counter(min(d.new_heads, default=d.target) for d in free)
    added: Counter[str] = Counter()
    members = []
    for _ in free:
        member = max(loads, key=lambda m: (weight[m] / (1 + added[m]), held[m] > added[m]))
        added[member] += 1
        members.append(member)
    return members


def speed_up(
    targets: dict[str, str], costs: Mapping[str, float], workers: Sequence[Candidate]
) -> None:
    """Swap two devices' members where that clearly shortens the slower one's work."""
    placed = [d for d in workers if d.id in targets]

    def work(device: Candidate, member: str) -> float:
        return costs.get(member, 0.0) * device.slowness

    def share(slow: Candidate, other: Candidate) -> float:
        """Unlike members, such as int8 and float, make equal devices look unequal. So shipping
        a backbone, or swapping back, must promise more than such an error."""
        back = targets[slow.id] in other.cached and targets[other.id] in slow.cached
        doubtful = back or any(d.has_head or d.new_heads for d in (slow, other))
        return _WORTH_A_DOUBTFUL_SWAP if doubtful else _WORTH_A_SWAP

    while placed:
        slow = max(placed, key=lambda d: work(d, targets[d.id]))
        heavy = targets[slow.id]
        now = work(slow, heavy)
        swaps = [
            (after, d.id)
            for d in placed
            if d.can_take(heavy) and slow.can_take(targets[d.id]) and d.ready
            if now - (after := max(work(d, heavy), work(slow, targets[d.id]))) >= _WORTH_A_SWAP_MS
            and now - after >= share(slow, d) * now
        ]
        if not swaps:
            return
        other = min(swaps)[1]
        targets[slow.id], targets[other] = targets[other], heavy


def fastest_for(
    largest: str, cost: float, targets: dict[str, str], workers: Sequence[Candidate]
) -> None:
    """Move a cascade's largest member to clearly faster devices, by swapping members.

    A large member can make any device look slow. So a device must also beat those that held the
    member before, whose times are by now for a small one too.
    """
    placed = [d for d in workers if d.id in targets]
    holders = [d for d in placed if targets[d.id] == largest]
    for holder in sorted(holders, key=lambda d: -d.slowness):
        others = [d for d in placed if targets[d.id] != largest and d.ready and d not in holders]
        able = [d for d in others if d.can_take(largest) and holder.can_take(targets[d.id])]
        if not able:
            continue
        fastest = min(able, key=lambda d: (d.slowness, d.id))
        earlier = [d.slowness for d in others if largest in d.cached and d is not fastest]
        share = 1 - _WORTH_A_DOUBTFUL_SWAP if largest in fastest.cached else _CLEARLY_FASTER
        is_faster = fastest.slowness <= share * min([holder.slowness, *earlier])
        if is_faster and cost * (holder.slowness - fastest.slowness) >= _WORTH_A_SWAP_MS:
            targets[holder.id], targets[fastest.id] = targets[fastest.id], largest
