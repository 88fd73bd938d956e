"""Sharing devices among pools, on values alone."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_server.placement.sharing import Demand, Memory, plan_fleet
from covey_server.placement.values import Candidate, CurrentEnsemble
from tests.server.placement.test_planner import Chooser, cascade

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


@pytest.mark.parametrize(("room", "moves"), [(30, True), (15, False)])
def test_a_cascades_large_member_moves_to_a_faster_device_that_has_room(room, moves):
    choosers, devices = {"x": cascade(0.05)}, [Candidate("d0"), Candidate("d1")]
    memory = Memory({"d0": 30, "d1": room}, {"a": 20, "b": 5})
    plans, seen = settle(choosers, devices, memory)
    assert plans["x"].routes["a"] == ("d0",)
    timed = [replace(d, slowness=3 if d.id == "d0" else 1) for d in seen["x"].devices]
    plans, _ = settle(choosers, devices, memory, {"x": replace(seen["x"], devices=timed)})
    assert plans["x"].routes["a"] == ("d1" if moves else "d0",)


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
    reach = st.sampled_from([{}, dict.fromkeys(members, 0.3)])
    choosers = {
        f"p{i}": Chooser(draw(small), draw(small) - 1, "".join(draw(orders)), costs, draw(reach))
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


def test_a_voter_that_fits_nowhere_is_named_even_if_a_replica_takes_its_place():
    choosers = {"x": Chooser(2, 0, "abc"), "y": Chooser(1, 0, "abc")}
    memory = Memory({"d0": 2, "d1": 2}, {"a": 3, "b": 1, "c": 1})
    plans, _ = settle(choosers, [Candidate("d0"), Candidate("d1")], memory)
    assert plans["x"].no_room == plans["y"].no_room == {"a"}
