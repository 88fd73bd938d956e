"""Runs of windows become events."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_cameras.sound_events import events_in
from covey_tasks import Classes, SeveralLabels


def events(heard):
    """A letter for each window of 2 s, one a second: its class, ? if unfamiliar, . if silent."""
    windows = [
        {"start": at, "end": at + 2, "label": name, "unfamiliar": name == "?", "confidence": 0.9}
        for at, name in enumerate(heard)
        if name != "."
    ]
    found = events_in(Classes(("a", "b")), {"probabilities": [0.9, 0.1], "windows": windows})
    return [(event["event"], event["start"], event["end"]) for event in found]


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        ("aaaa", [("a", 0, 5)]),
        ("aa.aa", [("a", 0, 6)]),
        ("aa..aa", [("a", 0, 3), ("a", 4, 7)]),
        ("aabb", [("a", 0, 3), ("b", 2, 5)]),
        ("?a?", [("a", 1, 3)]),
        ("aa?aa?..", [("a", 0, 6)]),
        ("a??", [("a", 0, 2), ("unfamiliar", 1, 4)]),
        ("?", [("unfamiliar", 0, 2)]),
        ("a..?..a", [("a", 0, 2), ("unfamiliar", 3, 5), ("a", 6, 8)]),
    ],
)
def test_runs(heard, expected):
    assert events(heard) == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("ab?.", max_size=12))
def test_each_window_of_a_known_sound_is_in_exactly_one_event(heard):
    found = events(heard)
    for at, name in enumerate(heard):
        holders = [e for e in found if e[0] == name and e[1] <= at and at + 2 <= e[2]]
        assert len(holders) == (name in "ab")


def test_labels_overlap_and_something_else_is_unfamiliar():
    windows = [
        {
            "start": at,
            "end": at + 2,
            "labels": [*names],
            "probabilities": [0.4] * 2,
            "unfamiliar": 1,
        }
        for at, names in enumerate(["a", "ab", "b", "", ""])
    ]
    found = events_in(SeveralLabels(("a", "b")), {"windows": windows})
    spans = [(event["event"], event["start"], event["end"]) for event in found]
    assert spans == [("a", 0, 3), ("b", 1, 4), ("unfamiliar", 3, 6)]
