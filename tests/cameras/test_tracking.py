"""One arrival and one departure for each object, and one name."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_cameras.naming import MOST_LOOKS, Name, Naming, gap_after
from covey_cameras.tracking import Sighting, Tracker

FRAME = (0, 0, 1000, 600)


def thing(x, label="car", confidence=0.9, y=300, size=100):
    return Sighting(label, confidence, (x, y, x + size, y + size))


def story(frames, rate=1.0, region=FRAME, tracker=None):
    """What happens, as (seconds, what, the left edge of its box)."""
    tracker, told = tracker or Tracker({"car", "truck"}), []
    for number, found in enumerate(frames):
        changes = tracker.see(number / rate, found, region)
        for what in ("left", "arrived"):
            told += [(number / rate, what, track.seen.box[0]) for track in getattr(changes, what)]
    return told


def kinds(told):
    return [what for _, what, _ in told]


def test_an_object_arrives_at_its_third_sighting_and_leaves_after_the_hold():
    assert story([[thing(0)]] * 4 + [[]] * 4) == [(2, "arrived", 0), (6, "left", 0)]


@pytest.mark.parametrize(
    "frames",
    [[[thing(0)]] * 2, [[thing(0, confidence=0.4)]] * 9, [[thing(0, "dog")]] * 9],
    ids=["a glimpse", "faint", "another label"],
)
def test_what_makes_no_event(frames):
    assert story([*frames, *[[]] * 5]) == []


@given(st.sampled_from([1, 2, 5]), st.integers(0, 10**6), st.floats(-90, 90))
def test_jitter_faint_frames_and_missed_ones_make_no_second_event(rate, seed, speed):
    generator, frames = np.random.default_rng(seed), []
    for number in range(8 * rate):
        x = (800 if speed < 0 else 50) + speed * number / rate + generator.normal(0, 3)
        is_missed = number > 3 and frames[-1] and generator.random() < 0.3
        is_faint = number > 3 and generator.random() < 0.3
        frames.append([] if is_missed else [thing(x, confidence=0.3 if is_faint else 0.9)])
    assert kinds(story(frames + [[]] * 4 * rate, rate)) == ["arrived", "left"]


def test_a_parked_car_outlasts_a_detector_that_loses_it_and_one_that_calls_it_a_truck():
    parked = [[thing(0)]] * 200 + [[]] * 15 + [[thing(0, "truck")]] * 9
    both = [[thing(0), thing(2, "truck", 0.8)]] * 9
    leaving = [[thing(x)] for x in (20, 60, 130, 220)] + [[]] * 3
    assert story(parked + both + leaving) == [(2, "arrived", 0), (239, "left", 220)]


def test_a_passer_by_that_hides_an_object_does_not_end_its_visit():
    bus = [[thing(x, "bus", y=200, size=300)] for x in range(-190, 0, 30)]
    assert kinds(story([[thing(0)]] * 4 + bus + [[thing(0)]] * 4)) == ["arrived"]


def test_what_always_lay_behind_it_does_not_hide_it():
    bench = thing(-50, "bench", y=200, size=300)
    assert story([[thing(0), bench]] * 4 + [[bench]] * 4)[-1] == (6, "left", 0)


def test_a_car_that_drives_past_a_parked_one_is_its_own_object():
    passing = [[thing(400), thing(x, y=340)] for x in range(0, 900, 100)]
    told = story([[thing(400)]] * 10 + passing + [[thing(400)]] * 4)
    assert [(what, x) for _, what, x in told] == [("arrived", 400), ("arrived", 200), ("left", 800)]


def test_only_what_stands_in_the_region_counts_and_its_edge_makes_no_flicker():
    region = (0, 0, 450, 600)
    assert story([[thing(420)]] * 9, region=region) == []
    wavering = [[thing(398)]] * 3 + [[thing(405)]] * 9 + [[thing(398)]] * 3
    assert kinds(story(wavering, region=region)) == ["arrived"]


def test_an_outage_is_no_absence_and_a_restart_no_arrival():
    tracker = Tracker({"car"})
    tracker.recall(thing(0))
    tracker.see(0, [thing(700)], FRAME)
    tracker.pause()
    changes = [tracker.see(100 + n / 2, [] if n < 3 else [thing(700)], FRAME) for n in range(9)]
    assert all(not change.arrived and not change.left for change in changes)


@pytest.mark.parametrize(
    ("looks", "name"),
    [("aa", None), ("aaa", "a"), ("aaabb", "a"), ("aaabbb", None), ("aaa???", None), ("??", None)],
)
def test_a_name_needs_three_looks_and_three_fifths_of_all(looks, name):
    naming = Naming()
    for look in looks:
        naming.add(None if look == "?" else Name(look, 0.9))
    assert naming.name == (name and (name, pytest.approx(0.9)))


def test_a_long_visits_looks_span_most_of_a_minute():
    assert 40 < sum(map(gap_after, range(1, MOST_LOOKS))) < 60
