import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_selector.precision import promise


def answers(generator, count, error_at):
    confidences = generator.random(count)
    return confidences, generator.random(count) >= error_at(confidences)


ERRORS = {
    "falling with confidence": lambda c: 0.25 * (1 - c) ** 3,
    "flat, and just too high": lambda c: np.full(len(c), 0.0205),
    "worst among the surest": lambda c: 0.005 + 0.04 * c,
}


@pytest.mark.parametrize("count", [150, 600, 2000])
@pytest.mark.parametrize("error_at", ERRORS.values(), ids=ERRORS)
def test_the_promise_is_broken_for_a_tenth_of_pools_at_most(error_at, count):
    generator, trials, broken = np.random.default_rng(0), 400, 0
    for _ in range(trials):
        threshold = promise(*answers(generator, count, error_at), 0.98).threshold
        broken += threshold is not None and error_at(np.linspace(threshold, 1, 500)).mean() > 0.02
    assert broken / trials <= 0.1 + 2 * np.sqrt(0.1 * 0.9 / trials)


def test_it_accepts_most_of_what_hindsight_would():
    generator, error_at = np.random.default_rng(0), ERRORS["falling with confidence"]
    shares = [promise(*answers(generator, 2000, error_at), 0.98).share for _ in range(50)]
    assert 0.55 < np.mean(shares) < (0.02 * 4 / 0.25) ** (1 / 3)


def test_it_says_how_many_more_labels_it_needs():
    def flawless(count):
        return promise(np.linspace(0.5, 1, count), np.ones(count, bool), 0.99)

    assert flawless(60).threshold is None and flawless(60).more_labels == 230 - 60
    assert flawless(60).reachable == 0.95  # which takes 45, and 0.98 takes 114
    assert flawless(229).threshold is None and flawless(230).share == 1


def test_no_labels_help_members_that_are_too_often_wrong():
    found = promise(np.linspace(0.5, 1, 500), np.arange(500) % 10 != 9, 0.99)
    assert found.threshold is None and found.more_labels is None


@settings(max_examples=60)
@given(st.integers(1, 900), st.integers(1, 200), st.floats(0.5, 0.99), st.integers(0, 99))
def test_the_samples_that_reach_the_threshold_are_right_that_often(count, levels, precision, seed):
    confidences, right = answers(np.random.default_rng(seed), count, lambda c: (1 - c) ** 4)
    confidences = np.round(confidences * levels) / levels
    found = promise(confidences, right, precision)
    if found.threshold is not None:
        sure = confidences >= found.threshold
        assert sure.mean() == found.share and right[sure].mean() >= precision
