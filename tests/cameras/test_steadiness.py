"""An hour of a sensor's life, in a millisecond."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from covey_cameras.steadiness import PATIENCE_SECONDS, USUAL_HOLD, Steadiness


def live(looks, hold=USUAL_HOLD, last=None):
    """One letter a look, two a second: `?` is unusable, `!` an outage. Gives states and changes."""
    steadiness, states, changes = Steadiness(hold, last), "", []
    for number, look in enumerate(looks):
        if look == "?":
            steadiness.doubt(number / 2, "unfamiliar")
        elif look == "!":
            steadiness.lose("offline")
        elif steadiness.see(number / 2, look):
            changes.append((number, look))
        states += steadiness.state or "-"
        assert (steadiness.state is None) == bool(steadiness.problem)
    return states, changes


def test_a_new_answer_must_hold_and_a_hand_in_the_way_does_not():
    assert live("aaaabbbab???aabbbb") == ("---aaaaaaaaaaaaaab", [(3, "a"), (17, "b")])


def test_an_unusable_look_changes_nothing_and_only_a_run_of_them_breaks_a_new_answer():
    assert live("ab?b?b", last="a")[0] == "aaaaab"
    assert live("ab???bbbb", last="a")[0] == "aaaaaaaab"


def test_with_no_hold_every_answer_counts():
    assert live("aba", hold=0)[0] == "aba"


def test_an_outage_is_unavailable_at_once_and_its_end_repeats_no_event():
    assert live("aa!!aa!bbbb", last="a") == ("aa--aa----b", [(10, "b")])


def test_a_state_that_nothing_confirms_becomes_unavailable_after_the_stated_time():
    looks = round(2 * (PATIENCE_SECONDS + USUAL_HOLD))
    for doubts in ("?" * 200, "bc" * 100):
        states, changes = live(f"a{doubts}a", last="a")
        assert states == "a" * (1 + looks) + "-" * (200 - looks) + "a" and not changes


@given(st.text("aaabbc!", max_size=200), st.sampled_from([0, 0.5, 1.5, 4]))
def test_changes_are_just_the_runs_that_last(looks, hold):
    expected, start = [], 0
    for look, run in itertools.groupby(looks):
        length = len(list(run))
        if look.isalpha() and length > 2 * hold and not (expected and expected[-1][1] == look):
            expected.append((start + round(2 * hold), look))
        start += length
    assert live(looks, hold)[1] == expected
