"""Each method against a literal, slow transcription of its definition."""

import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_selector import METHODS, select
from covey_selector.classes.ordering import greedy_order
from covey_selector.classes.voting import accuracy_curve

SEEDED = settings(max_examples=40, derandomize=True, deadline=None)


def vote(p, members, n):
    return [sum(p[m][n][c] for m in members) / len(members) for c in range(len(p[0][0]))]


def is_right(p, y, members, n):
    q = vote(p, members, n)
    return q.index(max(q)) == y[n]


def soft_margin(p, y, chosen, u):
    size = len(chosen) + 1
    return sum((2 * sum(p[m][n][t] for m in [*chosen, u]) - size) / size for n, t in enumerate(y))


def accuracy(p, y, chosen, u):
    return sum(is_right(p, y, [*chosen, u], n) for n in range(len(y)))


def diversity(p, y, chosen, u):
    return sum(not is_right(p, y, chosen, n) and is_right(p, y, [u], n) for n in range(len(y)))


def log_margin(p, y, chosen, u):
    """A product orders candidates as the sum of logarithms does, and is exact."""
    return math.prod(max(vote(p, [*chosen, u], n)[t], Fraction(1, 10**12)) for n, t in enumerate(y))


def brier(p, y, chosen, u):
    return -sum(
        (q - (c == t)) ** 2 for n, t in enumerate(y) for c, q in enumerate(vote(p, [*chosen, u], n))
    )


def mdm(p, y, chosen, u):
    members = [*chosen, u]
    signature = [
        Fraction(sum(1 if is_right(p, y, [m], n) else -1 for m in members), len(members))
        for n in range(len(y))
    ]
    return -sum((value - Fraction(75, 1000)) ** 2 for value in signature)


DEFINITIONS = {
    "soft-margin": soft_margin,
    "accuracy": accuracy,
    "diversity": diversity,
    "log-margin": log_margin,
    "brier": brier,
    "mdm": mdm,
}


def literal_order(probabilities, labels, criterion):
    p = [[[Fraction(x) for x in row] for row in member] for member in probabilities.tolist()]
    y, members = labels.tolist(), range(len(p))
    chosen = [max(members, key=lambda u: (accuracy(p, y, [], u), -u))]
    while left := [u for u in members if u not in chosen]:
        chosen.append(max(left, key=lambda u: (criterion(p, y, chosen, u), -u)))
    return chosen


@st.composite
def tied_scores(draw):
    """Coarse probabilities that floats hold exactly: ties, zeros and duplicates abound."""
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    members, samples = draw(st.integers(1, 6)), draw(st.integers(1, 10))
    classes, grain = draw(st.integers(2, 4)), draw(st.sampled_from([1, 2, 4, 16, 1024]))
    p = generator.multinomial(grain, [1 / classes] * classes, (members, samples)) / grain
    if draw(st.booleans()):
        p = p[generator.integers(members, size=members)]
    dtype = draw(st.sampled_from([np.float16, np.float32, np.float64]))
    return p.astype(dtype), generator.integers(classes, size=samples)


def noisy_scores(members, samples, classes=4, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.integers(classes, size=samples)
    logits = generator.normal(size=(members, samples, classes)) + generator.normal(
        size=(samples, classes)
    )
    logits[:, np.arange(samples), labels] += generator.uniform(1.2, 1.8, (members, 1))
    p = np.exp(2 * logits)
    return (p / p.sum(axis=2, keepdims=True)).astype(np.float32), labels


def log_loss(p, labels, members):
    true = [sum(float(p[m, n, t]) for m in members) / len(members) for n, t in enumerate(labels)]
    return -sum(math.log(max(value, 1e-12)) for value in true) / len(labels)


def test_every_method_is_checked_here():
    assert set(METHODS) == {*DEFINITIONS, "pareto", "random"}


@pytest.mark.parametrize("method", DEFINITIONS)
@SEEDED
@given(tied_scores())
def test_a_greedy_method_equals_its_definition_with_ties_and_duplicates(method, scores):
    assert list(select(*scores, 1, method).order) == literal_order(*scores, DEFINITIONS[method])


@pytest.mark.parametrize("method", DEFINITIONS)
def test_a_greedy_method_equals_its_definition_on_realistic_scores(method):
    scores = noisy_scores(8, 40)
    expected = literal_order(*scores, DEFINITIONS[method])
    assert list(select(*scores, 3, method).order) == expected
    assert greedy_order(*scores, method, steps=3) == expected[:3]


@pytest.mark.parametrize("method", ["soft-margin", "log-margin", "brier"])
def test_a_tie_between_permuted_members_goes_to_the_lower_index(method):
    """The candidates hold the same values in another order, so only rounding tells them apart."""
    generator = np.random.default_rng(0)
    true = generator.uniform(0.05, 0.95, 300)
    true = np.stack([np.full(300, 0.75), *(generator.permutation(true) for _ in range(8))])
    p = np.stack([true, 1 - true], axis=2)
    assert select(p, np.zeros(300, int), 2, method).members == [0, 1]


def test_random_is_a_seeded_shuffle_that_includes_the_first_member():
    scores = noisy_scores(6, 20)
    orders = [select(*scores, 2, "random", seed=seed).order for seed in range(60)]
    assert all(sorted(order) == list(range(6)) for order in orders)
    assert {order[0] for order in orders} == set(range(6))
    assert select(*scores, 2, "random", seed=7).order == orders[7]


@pytest.mark.parametrize("members", [1, 5, 11])
def test_the_pareto_front_is_that_of_trying_every_subset(members):
    p, labels = noisy_scores(members, 25, seed=members)
    expected = []
    for size in range(1, members + 1):
        best = min(combinations(range(members), size), key=lambda s: log_loss(p, labels, s))
        if not expected or log_loss(p, labels, best) < log_loss(p, labels, expected[-1]):
            expected.append(best)
    chosen = select(p, labels, "auto", "pareto")
    assert [point.members for point in chosen.front] == expected
    assert sorted(chosen.members) == list(expected[-1])
    assert chosen.front[-1].loss == pytest.approx(log_loss(p, labels, expected[-1]))


@SEEDED
@given(tied_scores(), st.integers(1, 6))
def test_pareto_at_a_given_size_is_a_best_subset_of_that_size(scores, k):
    k = min(k, len(scores[0]))
    chosen = select(*scores, k, "pareto")
    lowest = min(log_loss(*scores, s) for s in combinations(range(len(scores[0])), k))
    assert sorted(chosen.order) == list(range(len(scores[0])))
    assert log_loss(*scores, chosen.members) == pytest.approx(lowest)


@pytest.mark.parametrize("tolerance", [0, 0.002, 0.02, 1])
def test_auto_is_the_smallest_size_within_the_tolerance_of_the_best(tolerance):
    scores = noisy_scores(10, 500)
    chosen = select(*scores, "auto", tolerance=tolerance)
    right = [round(500 * value) for value in accuracy_curve(*scores, chosen.order)]
    enough = max(right) - round(500 * tolerance)
    assert right[chosen.k - 1] >= enough
    assert all(count < enough for count in right[: chosen.k - 1])


def test_log_margin_avoids_the_copies_that_soft_margin_takes():
    p, labels = noisy_scores(10, 1000)
    source = np.array([*range(10), *range(10)])
    distinct = {
        method: len(set(source[select(p[source], labels, 4, method).members]))
        for method in ("soft-margin", "log-margin")
    }
    assert distinct == {"soft-margin": 2, "log-margin": 4}


@pytest.mark.parametrize("method", METHODS)
def test_selection_leaves_the_scores_unchanged(method):
    p, labels = noisy_scores(5, 30)
    before = p.copy()
    select(p, labels, "auto", method)
    assert np.array_equal(p, before)


@pytest.mark.parametrize(
    ("k", "method", "cause"),
    [(0, "brier", "k is 0"), (6, "brier", "there are 5 members"), (2, "best", "no method 'best'")],
)
def test_a_bad_choice_is_refused_with_its_cause(k, method, cause):
    with pytest.raises(ValueError, match=cause):
        select(*noisy_scores(5, 10), k, method)
