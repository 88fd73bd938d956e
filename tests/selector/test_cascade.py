import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_selector.classes.cascade import cascade_vote, select_cascade
from covey_selector.classes.voting import member_accuracy


def members(skills, seed=0, count=3000, shared=0.7):
    """Calibrated members, which find the same samples hard to the degree `shared`."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(4, size=count)
    common, own = generator.normal(size=(count, 4)), generator.normal(size=(len(skills), count, 4))
    noise = np.sqrt(shared) * common + np.sqrt(1 - shared) * own
    skill = np.reshape(skills, (-1, 1, 1))
    odds = np.exp(skill * (skill * np.eye(4)[labels] + noise))
    return (odds / odds.sum(axis=2, keepdims=True)).astype(np.float32), labels


def one_by_one(probabilities, thresholds):
    for stage, threshold in enumerate(thresholds or [2] * (len(probabilities) - 1)):
        vote = probabilities[: stage + 1].mean(axis=0)
        second, first = np.sort(vote)[-2:]
        if first - second > threshold:
            return vote.argmax(), stage
    return probabilities.mean(axis=0).argmax(), len(probabilities) - 1


def test_most_inputs_stop_at_the_small_member_and_new_ones_lose_little():
    chosen = select_cascade(*members([3.3, 2.5]), [60, 8], "auto", None)
    assert chosen.members == [1, 0] and chosen.order == (0, 1)
    assert chosen.cascade.settles[0] > 0.5 and chosen.cascade.cost < 40
    new, labels = members([3.3, 2.5], seed=1, count=20_000)
    answers, _ = cascade_vote(new[chosen.members], chosen.cascade.thresholds)
    assert np.mean(answers.argmax(axis=1) == labels) > member_accuracy(new, labels)[0] - 0.01


def test_a_member_that_is_as_good_and_cheaper_serves_alone():
    probabilities, labels = members([3, 3], shared=1)
    assert select_cascade(probabilities, labels, [60, 8], "auto", None).members == [1]


def test_a_plain_vote_wins_where_being_sure_says_nothing():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=2000)
    said = np.where(generator.random((3, 2000)) < 0.8, labels, 1 - labels)
    # Each is as sure of its mistakes, and a third member's vote can overturn two that agree.
    sureness = np.reshape([0.52, 0.52, 0.99], (3, 1, 1))
    said[2] = np.where(generator.random(2000) < 0.93, labels, 1 - labels)
    probabilities = np.where(np.eye(2)[said] == 1, sureness, 1 - sureness)
    chosen = select_cascade(probabilities, labels, [1, 1, 2], 3, None)
    assert chosen.cascade.thresholds == () and chosen.cascade.cost == 4


def test_members_of_one_size_give_their_votes_gain():
    probabilities, labels = members([1.5] * 3, shared=0)
    chosen = select_cascade(probabilities, labels, [8] * 3, "auto", None)
    vote = np.mean(probabilities.mean(axis=0).argmax(axis=1) == labels)
    assert chosen.k == 3 and chosen.cascade.accuracy >= vote - 0.005
    assert vote > member_accuracy(probabilities, labels).max() + 0.1


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.floats(0.5, 4), st.integers(1, 100)), min_size=1, max_size=9),
    st.sampled_from([0, 0.005, 0.05]),
    st.integers(0, 9),
)
def test_a_choice_is_what_asking_one_by_one_gives_and_keeps_its_tolerance(pool, tolerance, k):
    skills, costs = zip(*pool, strict=True)
    probabilities, labels = members(skills, count=120)
    size = k if 0 < k <= len(pool) else "auto"
    chosen = select_cascade(probabilities, labels, costs, size, tolerance)
    cascade, asked = chosen.cascade, probabilities[chosen.members]
    assert sorted(chosen.order) == list(range(len(pool))) and size in (chosen.k, "auto")
    assert sorted(chosen.order[: chosen.k]) == sorted(chosen.members)
    said, stages = np.transpose([one_by_one(asked[:, n], cascade.thresholds) for n in range(120)])
    assert np.mean(said == labels) >= cascade.accuracy
    spent = np.cumsum([costs[member] for member in chosen.members])
    assert spent[stages].mean() == pytest.approx(cascade.cost)
    if size == "auto":
        alone = member_accuracy(probabilities, labels)
        assert cascade.accuracy >= alone.max() - tolerance - 1e-9
