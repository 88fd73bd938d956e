"""Heads and their out-of-fold scores, on made-up features."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_selector.heads import kernel
from tests.selector.heads.fitting import fit_heads


def clusters(count, classes=4, width=16, noise=1.0, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.integers(classes, size=count)
    centres = np.random.default_rng(99).normal(size=(classes, width))
    return (centres[labels] + noise * generator.normal(size=(count, width))).astype("f4"), labels


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(6, 40), st.integers(2, 12))
def test_the_closed_form_equals_fitting_again_without_each_group(seed, count, most_groups):
    features, labels = clusters(count, seed=seed)
    groups, targets = (
        np.random.default_rng(seed).integers(most_groups, size=count),
        np.eye(4)[labels],
    )
    groups[:2] = most_groups, most_groups + 1
    head = kernel.kernel_of(features, np.ones(16, bool), 4, True, 1.5)
    whole = kernel.Regression(head, features)
    for group in np.unique(groups):
        out = groups == group
        again = kernel.Regression(head, features[~out])
        for ridge in kernel.RIDGES:
            weights = again.solve(ridge, targets[~out], groups[~out])[0]
            found = whole.solve(ridge, targets, groups)[1]
            assert found[out] == pytest.approx(head.similarities(features[out]) @ weights, abs=1e-3)


def test_out_of_fold_scores_foretell_accuracy_and_confidence_on_new_rows():
    (features, labels), (new, truth) = clusters(400, noise=2), clusters(4000, noise=2, seed=1)
    fitted = fit_heads({"a": features}, labels, 4)["a"]
    found = fitted.head.probabilities(new)
    accuracy = (found.argmax(1) == truth).mean()
    assert 0.6 < accuracy < 0.95
    assert (fitted.out_of_fold.argmax(1) == labels).mean() == pytest.approx(accuracy, abs=0.05)
    assert found.max(1).mean() == pytest.approx(accuracy, abs=0.05)


def test_random_labels_score_no_better_than_chance_out_of_fold():
    generator = np.random.default_rng(0)
    features, labels = generator.normal(size=(200, 300)), generator.integers(2, size=200)
    fitted = fit_heads({"a": features}, labels, 2)["a"]
    assert (fitted.head.probabilities(features).argmax(1) == labels).mean() > 0.95
    assert (fitted.out_of_fold.argmax(1) == labels).mean() < 0.6


def test_a_head_learns_classes_that_no_plane_separates():
    features = np.random.default_rng(0).normal(size=(200, 2))
    labels = (features.prod(axis=1) > 0).astype(int)
    scores = fit_heads({"a": features}, labels, 2)["a"].out_of_fold
    assert (scores.argmax(1) == labels).mean() > 0.9


def test_rows_outside_tuning_do_not_set_the_temperature():
    features, labels = clusters(300, noise=0.3)
    tuning = np.arange(300) >= 60
    labels[~tuning] = np.random.default_rng(1).integers(4, size=60)
    heads = [fit_heads({"a": features}, labels, 4, tuning=t)["a"] for t in (tuning, None)]
    apart, together = (head.out_of_fold.max(1).mean() for head in heads)
    assert apart > 0.97 > 0.9 > together


def test_more_rows_than_a_head_has_room_for_all_train_and_a_rare_class_keeps_landmarks(monkeypatch):
    monkeypatch.setattr(kernel, "_MOST_LANDMARKS", 64)
    features, labels = clusters(3000, noise=0.5)
    rows = np.r_[np.flatnonzero(labels > 0), np.flatnonzero(labels == 0)[:8]]
    fitted = fit_heads({"a": features[rows]}, labels[rows], 4)["a"]
    assert len(fitted.head.landmarks) == 64 and len(fitted.out_of_fold) == len(rows)
    assert (fitted.head.probabilities(features[labels == 0]).argmax(1) == 0).mean() > 0.9


def test_further_heads_on_the_same_features_differ():
    features, labels = clusters(100)
    scores = [f.out_of_fold for f in fit_heads(dict.fromkeys("abc", features), labels, 4).values()]
    assert all(np.abs(scores[i] - scores[i - 1]).max() > 0.1 for i in range(3))
    assert all((each.argmax(1) == labels).mean() > 0.7 for each in scores)


@pytest.mark.parametrize("value", [0, 1])
def test_features_that_never_vary_still_give_probabilities(value):
    features = np.full((6, 5), value, "f4")
    fitted = fit_heads({"a": features}, np.arange(6) % 2, 3)["a"]
    for found in (fitted.out_of_fold, fitted.head.probabilities(features)):
        assert found.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_rare_class_is_found_more_often_than_plain_ridge_finds_it(monkeypatch):
    features, labels = clusters(1200, noise=1.5)
    rows = np.r_[np.flatnonzero(labels > 0)[:300], np.flatnonzero(labels == 0)[:8]]
    recalls = []
    for rarity in (kernel._RARITY, 0):
        monkeypatch.setattr(kernel, "_RARITY", rarity)
        head = fit_heads({"a": features[rows]}, labels[rows], 4)["a"].head
        recalls.append((head.probabilities(features[labels == 0]).argmax(1) == 0).mean())
    assert recalls[0] > recalls[1] + 0.1
