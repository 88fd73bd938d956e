"""Near duplicates, and splits that keep them together."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from covey_selector.heads.groups import extended, near_duplicates, random_groups


@given(st.lists(st.integers(1, 8), min_size=8, max_size=20), st.integers(0, 99))
def test_bursts_of_frames_are_found_in_any_order(sizes, seed):
    generator = np.random.default_rng(seed)
    scenes = generator.permutation(np.repeat(np.arange(len(sizes)), sizes))
    features = generator.normal(size=(len(sizes), 64))[scenes]
    groups = near_duplicates(features + generator.normal(0, 0.1, features.shape), 0 * scenes)
    assert np.array_equal(groups[:, None] == groups, scenes[:, None] == scenes)


def test_a_class_that_always_looks_the_same_is_not_one_group():
    generator, labels = np.random.default_rng(0), np.arange(60) % 2
    features = generator.normal(size=(2, 64))[labels] + generator.normal(0, 0.01, (60, 64))
    assert near_duplicates(features, labels).max() == 59


def test_one_input_in_two_classes_is_one_group():
    features = np.random.default_rng(0).normal(size=(6, 64))
    features[5] = features[0]
    assert near_duplicates(features, np.arange(6) // 3).tolist() == [0, 1, 2, 3, 4, 0]


def test_a_slow_drift_leaves_half_of_its_class_to_learn_from():
    angles = np.linspace(0, 2, 200)
    sizes = np.bincount(near_duplicates(np.c_[np.cos(angles), np.sin(angles)], np.zeros(200, int)))
    assert 50 <= sizes.max() <= 100


@given(st.integers(2, 60))
def test_a_drift_never_takes_a_whole_class(count):
    angles = np.linspace(0, 1, count)
    assert near_duplicates(np.c_[np.cos(angles), np.sin(angles)], np.zeros(count, int)).max() > 0


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.integers(0, 40), st.integers(0, 9))
def test_a_draw_takes_whole_groups_and_never_all(groups, count, seed):
    groups = np.array(groups)
    drawn = random_groups(groups, count, seed)
    assert not set(groups[drawn]) & set(groups[~drawn]) and not drawn.all()
    assert drawn.sum() >= count or len(set(groups[~drawn])) == 1
    assert drawn.sum() < count + np.bincount(groups).max()


def test_a_new_row_joins_an_earlier_group_but_never_merges_two():
    known = np.array([True, True, True, False, False, False])
    found = extended(np.array([4, 4, 9]), known, np.array([0, 0, 0, 0, 1, 1]))
    assert found[:3].tolist() == [0, 0, 1] and found[3] in (0, 1) and found[4:].tolist() == [2, 2]
