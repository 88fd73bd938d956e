"""Sharing devices among pools, on values alone."""

from collections import Counter
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from covey_server.placement.sharing import Demand, Memory, plan_fleet
from covey_server.placement.values import Candidate, CurrentEnsemble
from tests.server.placement.test_planner import Chooser

PLENTY = Memory({}, {})


def settle(choosers, devices, memory, seen=None):
    """Devices load what they are told to, until the plans stop changing."""
    seen = seen or {name: Demand(chooser, devices) for name, chooser in choosers.items()}
    for _ in range(12):
        plans, before = plan_fleet(seen, memory), dict(seen)
        for name, plan in plans.items():
            roles = {device: member for member, ids in plan.routes.items() for device in ids}
            loaded = [
                replace(
                    d, ready=plan.holds[d.id], target=plan.targets.get(d.id), role=roles.get(d.id)
                )
                for d in seen[name].devices
            ]
            serving = CurrentEnsemble(tuple(plan.routes), choosers[name].k) if plan.routes else None
            seen[name] = Demand(choosers[name], loaded, serving)
        for device in devices:
            held = {member for plan in plans.values() for member in plan.holds.get(device.id, ())}
            assert sum(memory.sizes.get(m, 0) for m in held) <= memory.capacities.get(
                device.id, 1e9
            )
        if seen == before:
            return plans, seen
    raise AssertionError("the plans never settle")


def test_heavy_members_of_different_pools_get_devices_of_their_own():
    choosers = {
        m: Chooser(1, 0, m, {m: cost}) for m, cost in zip("abcd", (900, 800, 5, 5), strict=True)
    }
    plans, _ = settle(choosers, [Candidate(f"d{i}") for i in range(3)], PLENTY)
    load = Counter(device for plan in plans.values() for device in plan.targets)
    assert [load[next(iter(plans[name].targets))] for name in "abcd"] == [1, 1, 2, 2]


def test_a_standby_never_keeps_another_pools_voter_out():
    choosers = {"x": Chooser(1, 2, "abc"), "y": Chooser(2, 0, "de")}
    memory = Memory({f"d{i}": 10 for i in range(3)}, dict.fromkeys("abcde", 10))
    plans, _ = settle(choosers, [Candidate(f"d{i}") for i in range(3)], memory)
    assert [set(plan.routes) for plan in plans.values()] == [{"a"}, {"d", "e"}]


@given(st.permutations("ABC"), st.integers(1, 3), st.booleans())
def test_a_new_head_goes_where_its_backbone_runs(order, k, alone):
    choosers = {"x": Chooser(k, 3 - k, "abc")} | ({} if alone else {"y": Chooser(1, 0, "z")})
    before, seen = settle(choosers, [Candidate(f"d{i}") for i in range(3)], PLENTY)
    choosers["x"] = Chooser(k, 3 - k, "".join(sorted(order, key=lambda m: m not in "ABC"[:k])))
    devices = [replace(d, new_heads=frozenset(d.target.upper())) for d in seen["x"].devices]
    seen["x"] = replace(seen["x"], chooser=choosers["x"], devices=devices)
    expected = {device: member.upper() for device, member in before["x"].targets.items()}
    assert plan_fleet(seen, PLENTY)["x"].targets == expected


@given(st.permutations("ABCDE"), st.booleans())
def test_after_retraining_only_a_voter_is_worth_a_new_backbone(order, alone):
    choosers = {"x": Chooser(1, 2, "abcde")} | ({} if alone else {"y": Chooser(1, 0, "z")})
    before, seen = settle(choosers, [Candidate(f"d{i}") for i in range(3)], PLENTY)
    devices = [replace(d, new_heads=frozenset(d.target.upper())) for d in seen["x"].devices]
    seen["x"] = replace(seen["x"], chooser=Chooser(1, 2, "".join(order)), devices=devices)
    targets = plan_fleet(seen, PLENTY)["x"].targets
    shipped = {m for d, m in targets.items() if m != before["x"].targets[d].upper()}
    assert shipped == {order[0]} - set("ABC")

    loaded = [Candidate(d, frozenset(m), target=m, has_head=True) for d, m in targets.items()]
    seen["x"] = replace(seen["x"], devices=loaded)
    assert plan_fleet(seen, PLENTY)["x"].targets == targets


@st.composite
def fleets(draw):
    members, small = "abcdefghij", st.integers(1, 4)
    costs = {member: draw(st.sampled_from([0.1, 5, 40, 900])) for member in members}
    orders = st.lists(st.sampled_from(members), min_size=4, max_size=5, unique=True)
    choosers = {
        f"p{i}": Chooser(draw(small), draw(small) - 1, "".join(draw(orders)), costs)
        for i in range(draw(small))
    }
    devices = [Candidate(f"d{i}", slowness=draw(small)) for i in range(draw(st.integers(1, 7)))]
    capacities = {device.id: draw(st.sampled_from([2, 5, 9, 100])) for device in devices}
    return choosers, devices, Memory(capacities, {member: draw(small) for member in members})


@given(fleets(), st.integers(0, 6))
def test_plans_fit_memory_and_come_to_rest_also_after_a_loss(fleet, lost):
    choosers, devices, memory = fleet
    plans, seen = settle(choosers, devices, memory)
    assert plan_fleet(seen, memory) == plans
    for name, plan in plans.items():
        wanted = min(choosers[name].k, len(devices))
        assert len(plan.routes) == wanted or plan.no_room
    left = {
        n: replace(d, devices=[x for x in d.devices if x.id != f"d{lost}"]) for n, d in seen.items()
    }
    settle(choosers, devices, memory, left)
