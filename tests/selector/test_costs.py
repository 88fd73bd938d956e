from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_selector import soft_vote
from covey_selector.classes.costs import cost_front, select_cheapest
from covey_selector.classes.stopping import cascade_orders, fit_cascade


def scores(members, seed, samples=120):
    generator = np.random.default_rng(seed)
    labels, logits = (
        generator.integers(4, size=samples),
        generator.normal(0, 1, (members, samples, 4)),
    )
    logits[:, np.arange(samples), labels] += generator.uniform(0.5, 3, (members, 1))
    return np.exp(logits) / np.exp(logits).sum(axis=2, keepdims=True), labels


@given(st.lists(st.integers(1, 100), min_size=1, max_size=5), st.integers(0, 99))
def test_the_cheapest_is_the_cheapest_within_a_point(costs, seed):
    p, labels = scores(len(costs), seed)
    subsets = [s for k in range(len(costs)) for s in combinations(range(len(costs)), k + 1)]
    accuracy = {s: (soft_vote(p, s).argmax(axis=1) == labels).mean() for s in subsets}
    good = [s for s in subsets if accuracy[s] >= max(accuracy.values()) - 0.01]
    chosen = tuple(sorted(select_cheapest(p, labels, costs, "auto", None).members))
    assert chosen in good
    assert sum(costs[m] for m in chosen) == min(sum(costs[m] for m in s) for s in good)


def test_a_large_pool_has_a_front_and_an_ensemble_of_every_size():
    p, labels = scores(20, 0)
    front = cost_front(p, labels, range(1, 21))
    assert front[0].members == (0,) and (np.diff([o.accuracy for o in front]) > 0).all()
    assert [select_cheapest(p, labels, range(1, 21), k, None).k for k in (1, 7, 20)] == [1, 7, 20]


@pytest.mark.parametrize(
    ("costs", "orders"),
    [
        ([82, 19, 41], [[1, 2, 0]]),
        ([5, 5.1, 4.9], [[0, 1, 2], [1, 2, 0], [2, 0, 1]]),
        ([80, 10, 11], [[1, 2, 0], [2, 1, 0]]),
    ],
)
def test_a_cascade_starts_with_the_cheapest_and_equals_take_turns(costs, orders):
    assert cascade_orders(costs) == orders


@given(st.integers(0, 99), st.sampled_from([1e-9, 1e-4, 0.002, 0.05]))
def test_no_cascade_is_stricter_than_one_allowed_no_disagreement(seed, share):
    p, _ = scores(4, seed, 400)
    assert (np.array(fit_cascade(p, range(4), 0)) >= fit_cascade(p, range(4), share)).all()
