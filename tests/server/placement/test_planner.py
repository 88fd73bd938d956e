"""The planner on values alone: examples, and any sequence of events."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from covey_server.placement.planner import plan
from covey_server.placement.values import Candidate, CurrentEnsemble

MEMBERS = "abcdefgh"


@dataclass
class Chooser:
    k: int = 3
    standbys: int = 2
    order: str = MEMBERS
    weights: dict = field(default_factory=dict)
    reach: dict = field(default_factory=dict)

    @property
    def costs(self):
        return {member: self.weights.get(member, 0.1) for member in self.order}

    def rank(self, candidates):
        return tuple(member for member in self.order if member in candidates)


class World:
    """Devices that do as each plan says, as `Fleet` and the agents do."""

    def __init__(self, chooser, count=0):
        self.chooser, self.serving, self.holds, self.downloads = chooser, None, {}, 0
        self.devices = {f"d{i:02}": Candidate(f"d{i:02}") for i in range(count)}
        self.replan()

    def change(self, name, **changes):
        self.devices[name] = replace(self.devices[name], **changes)

    def replan(self):
        self.given, self.before = dict(self.devices), self.serving
        self.plan = made = plan(self.chooser, list(self.devices.values()), self.serving)
        if made.routes:
            self.serving = CurrentEnsemble(
                tuple(made.routes), self.serving.k if made.carried else self.chooser.k
            )
        roles = {device: member for member, devices in made.routes.items() for device in devices}
        for name, device in self.devices.items():
            ready = device.ready & made.holds[name]
            self.change(name, ready=ready, target=made.targets.get(name), role=roles.get(name))
        return made

    def pending(self):
        return [
            (n, m) for n, d in self.devices.items() for m in sorted(self.plan.holds[n] - d.ready)
        ]

    def load(self, name, member):
        device = self.devices[name]
        self.downloads += member not in device.cached
        self.change(name, ready=device.ready | {member}, cached=device.cached | {member})
        self.replan()

    def settle(self):
        for _ in range(10 * len(self.devices) + 10):
            made = self.replan()
            if self.pending():
                self.load(*self.pending()[0])
            elif self.replan() == made:
                return made
        raise AssertionError("the fleet never settles")

    def holder(self, member):
        return self.plan.routes[member][0]


def settled(chooser, count):
    world = World(chooser, count)
    world.settle()
    world.downloads = 0
    return world


def test_voters_come_first_then_standbys_then_replicas():
    assert Counter(settled(Chooser(), 8).plan.targets.values()) == Counter("aabbccde")
    assert Counter(settled(Chooser(), 4).plan.targets.values()) == Counter("abcd")
    assert list(settled(Chooser(), 2).plan.routes) == ["a", "b"]


def test_a_standby_steps_in_at_once_and_the_lost_member_goes_to_the_last_spare():
    world = settled(Chooser(), 5)
    spare = next(name for name, member in world.plan.targets.items() if member == "e")
    del world.devices[world.holder("a")]
    made = world.replan()
    assert (list(made.routes), made.targets[spare]) == (["b", "c", "d"], "a")
    assert (list(world.settle().routes), world.downloads) == (["a", "b", "c"], 1)


def test_with_exactly_k_devices_the_old_ensemble_serves_until_the_new_is_whole():
    world = settled(Chooser(), 3)
    world.chooser = Chooser(order="hgaebcdf")
    world.replan()
    assert len(world.pending()) == 2
    while world.pending():
        assert list(world.plan.routes) == ["a", "b", "c"]
        world.load(*world.pending()[0])
    assert list(world.plan.routes) == ["h", "g", "a"]


def test_a_member_that_loads_nowhere_leaves_the_old_ensemble_and_moves_nothing_else():
    world = settled(Chooser(), 4)
    world.chooser = Chooser(order="habcdefg")
    for name in world.devices:
        world.change(name, failed=frozenset("h"))
    made = world.settle()
    assert (made.unplaced, list(made.routes), world.downloads) == (("h",), ["a", "b", "c"], 0)


def test_a_draining_device_votes_until_its_member_is_ready_elsewhere():
    world = settled(Chooser(standbys=0), 4)
    leaving = world.holder("c")
    world.change(leaving, draining=True)
    assert world.replan().routes["c"] == (leaving,)
    made = world.settle()
    assert list(made.routes) == ["a", "b", "c"] and made.holds[leaving] == frozenset()


def test_the_heaviest_member_ends_on_the_fastest_device():
    world = settled(Chooser(weights={"a": 5, "b": 50, "c": 5}), 3)
    fast = world.holder("c")
    world.change(fast, slowness=0.2)
    assert world.settle().routes["b"] == (fast,)


@pytest.mark.parametrize(("heads", "most"), [(False, 1), (True, 0)])
def test_equal_devices_do_not_pass_round_a_member_that_makes_each_look_slow(heads, most):
    world, holders = settled(Chooser(k=1, weights={"a": 100}), 2), []
    for _ in range(4):
        holders.append(world.holder("a"))
        for name in world.devices:
            world.change(name, slowness=3 if name == holders[-1] else 1, has_head=heads)
        world.settle()
    assert sum(a != b for a, b in pairwise(holders)) == most
    world.change(holders[-1], slowness=10)
    assert world.settle().routes["a"] != (holders[-1],)


def cascade(reaching_the_large=0.2):
    return Chooser(2, 0, weights={"a": 60, "b": 10}, reach={"b": 1, "a": reaching_the_large})


@pytest.mark.parametrize(("reach", "large"), [(0.05, 2), (0.17, 4), (0.5, 6)])
def test_a_cascades_replicas_follow_each_stages_load(reach, large):
    assert Counter(settled(cascade(reach), 8).plan.targets.values()) == {"a": large, "b": 8 - large}


def test_a_cascades_large_member_goes_to_the_fastest_device():
    world = settled(cascade(0.05), 3)
    _, fast = world.plan.routes["b"]
    for name in world.devices:
        world.change(name, slowness=1 if name == fast else 2, has_head=True)
    assert world.settle().routes["a"] == (fast,)


def test_equal_devices_pass_on_a_cascades_large_member_once_at_most():
    world, holders = settled(cascade(0.01), 5), []
    for _ in range(5):
        holders.append(world.holder("a"))
        for name in world.devices:
            world.change(name, slowness=3 if name == holders[-1] else 1)
        world.settle()
    assert len(set(holders)) == 2 and holders[1:] == holders[1:2] * 4


def test_heavy_members_get_more_replicas():
    made = settled(Chooser(k=2, standbys=0, weights={"a": 10, "b": 30}), 8).plan
    assert Counter(made.targets.values()) == {"a": 2, "b": 6}


def test_a_latency_budget_leaves_out_slow_devices_and_members_too_slow_everywhere():
    world = settled(Chooser(), 4)
    slow = world.holder("b")
    for name in world.devices:
        world.change(name, too_slow=frozenset(MEMBERS if name == slow else "a"))
    made = world.settle()
    assert list(made.routes) == ["b", "c", "d"] and slow not in made.targets


def test_members_that_are_too_slow_everywhere_vote_until_a_cheaper_one_is_ready():
    slow = frozenset(MEMBERS) - {"e"}
    devices = [
        Candidate(f"d{m}", frozenset(m), target=m, role=m, too_slow=slow) for m in ("a", "b", "c")
    ]
    made = plan(Chooser(), devices, CurrentEnsemble(("a", "b", "c"), 3))
    assert list(made.routes) == ["a", "b", "c"] and set(made.targets.values()) == {"e"}
    devices[0] = replace(devices[0], ready=frozenset("ae"), target="e")
    assert list(plan(Chooser(), devices, CurrentEnsemble(("a", "b", "c"), 3)).routes) == ["e"]


class AnyHistory(RuleBasedStateMachine):
    """Joins, losses, loads, failures, drains and reselections, in any order."""

    def __init__(self):
        super().__init__()
        self.world, self.joined = World(Chooser()), 0

    def pick(self, number):
        return sorted(self.world.devices)[number % len(self.world.devices)]

    @rule(
        held=st.frozensets(st.sampled_from(MEMBERS), max_size=2),
        slowness=st.sampled_from([0.2, 1, 1, 6]),
    )
    def join(self, held, slowness):
        self.joined += 1
        name = f"n{self.joined:02}"
        self.world.devices[name] = Candidate(name, ready=held, cached=held, slowness=slowness)
        self.world.replan()

    @precondition(lambda self: self.world.devices)
    @rule(number=st.integers(0, 50), event=st.sampled_from(["lose", "drain", "resume"]))
    def disturb(self, number, event):
        if event == "lose":
            del self.world.devices[self.pick(number)]
        else:
            self.world.change(self.pick(number), draining=event == "drain")
        self.world.replan()

    @precondition(lambda self: self.world.pending())
    @rule(number=st.integers(0, 50), works=st.sampled_from([True, True, True, False]))
    def finish_loading(self, number, works):
        name, member = self.world.pending()[number % len(self.world.pending())]
        if works:
            self.world.load(name, member)
        else:
            self.world.change(name, failed=self.world.devices[name].failed | {member})
            self.world.replan()

    @rule(
        k=st.integers(1, 5),
        standbys=st.integers(0, 3),
        seed=st.integers(0, 99),
        size=st.integers(5, 8),
    )
    def reselect(self, k, standbys, seed, size):
        generator = random.Random(seed)
        weights = {m: generator.choice([5, 5, 40]) for m in MEMBERS} if seed % 2 else {}
        self.world.chooser = Chooser(k, standbys, "".join(generator.sample(MEMBERS, size)), weights)
        self.world.replan()

    @rule()
    def come_to_rest(self):
        self.world.settle()

    @invariant()
    def only_ready_members_vote_and_each_device_once(self):
        routes = self.world.plan.routes
        assert all(m in self.world.given[d].ready for m, devices in routes.items() for d in devices)
        voting = [device for devices in routes.values() for device in devices]
        assert len(voting) == len(set(voting))

    @invariant()
    def a_device_holds_two_at_most_and_keeps_one_that_is_ready(self):
        for name, hold in self.world.plan.holds.items():
            device = self.world.given[name]
            assert len(hold) <= 2 and self.world.plan.targets.get(name) not in device.failed
            assert hold & device.ready or device.draining or not device.ready

    @invariant()
    def a_whole_ensemble_gives_way_only_to_the_wanted_one(self):
        world = self.world
        roles = {d.role for d in world.given.values() if not d.draining} - {None}
        if world.before and len(roles) == world.before.k:
            assert world.plan.settled or tuple(world.plan.routes) == world.before.members

    @invariant()
    def something_serves_if_anything_can(self):
        pool = set(self.world.chooser.order)
        if any(d.ready & pool and not d.draining for d in self.world.given.values()):
            assert self.world.plan.routes

    def teardown(self):
        world = self.world
        for name in world.devices:
            world.change(name, failed=frozenset())
        made, workers = world.settle(), [d for d in world.devices.values() if not d.draining]
        assert tuple(made.routes) == tuple(
            world.chooser.order[: min(world.chooser.k, len(workers))]
        )
        assert all(len(made.holds[device.id]) == 1 for device in workers)
        assert all(not made.holds[d.id] for d in world.devices.values() if d.draining)


TestAnyHistoryKeepsTheInvariantsAndSettles = AnyHistory.TestCase
AnyHistory.TestCase.settings = settings(
    settings.get_profile("covey"), max_examples=200, stateful_step_count=40
)
