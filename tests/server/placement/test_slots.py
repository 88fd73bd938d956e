from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from covey_server.placement.planner import plan
from covey_server.placement.slots import Room
from covey_server.placement.values import Candidate, CurrentEnsemble
from tests.server.placement.test_planner import Chooser


def settle(chooser, devices, current=None, room=None):
    """Each device loads all that it is given, until nothing changes."""
    for _ in range(10):
        made = plan(chooser, devices, current, room=room and replace(room, held={}))
        current = CurrentEnsemble(tuple(made.routes), chooser.k) if made.routes else None
        after = [replace(d, ready=made.holds[d.id], target=made.targets.get(d.id)) for d in devices]
        if after == devices:
            return made, devices
        devices = after
    raise AssertionError("it never settles")


def test_one_device_serves_a_whole_ensemble():
    made, _ = settle(Chooser(), [Candidate("d", slots=8)])
    assert made.settled and made.routes == dict.fromkeys("abc", ("d",))
    assert made.holds["d"] == set("abc")


def test_a_slot_too_few_leaves_out_the_last_voter_and_so_does_memory():
    assert list(settle(Chooser(), [Candidate("d", slots=2)])[0].routes) == ["a", "b"]
    room = Room({"d": 25}, dict.fromkeys("abc", 10))
    assert list(settle(Chooser(), [Candidate("d", slots=8)], room=room)[0].routes) == ["a", "b"]


def test_the_old_ensemble_serves_whole_until_the_new_one_is_ready():
    _, devices = settle(Chooser(), [Candidate("d", slots=3)])
    made = plan(Chooser(order="hgfedcba"), devices, CurrentEnsemble(tuple("abc"), 3))
    assert made.carried and list(made.routes) == list("abc") and made.holds["d"] == set("abcfgh")


@settings(max_examples=150)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=6), st.integers(1, 6), st.integers(0, 2))
def test_slots_are_never_overfilled_and_voters_are_spread(slots, k, standbys):
    chooser = Chooser(k, standbys)
    made, devices = settle(chooser, [Candidate(f"d{n}", slots=s) for n, s in enumerate(slots)])
    wanted = chooser.order[:k]
    assert all(len(device.ready) <= device.slots for device in devices)
    assert list(made.routes) == list(wanted[: sum(slots)])
    voting = {device for its in made.routes.values() for device in its}
    assert len(voting) >= min(k, len(slots))
    if len(slots) >= k:  # each voter has a device of its own
        assert set(wanted) <= set(made.targets.values())


def test_a_new_voter_gets_a_second_copy_before_old_ones_keep_a_third():
    _, devices = settle(Chooser(3, 0), [Candidate(f"d{n}", slots=3) for n in range(4)])
    made, _ = settle(Chooser(4, 0), devices, CurrentEnsemble(tuple("abc"), 3))
    assert list(made.routes) == list("abcd") and min(map(len, made.routes.values())) >= 2
