"""Several labels at once: measures against scikit-learn, thresholds, selection and heads."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from covey_selector import labels
from covey_selector.heads.links import SEVERAL_LABELS
from tests.selector.heads.fitting import fit_heads


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_average_precision_and_thresholds_with_ties(seed):
    generator = np.random.default_rng(seed)
    scores, truth = generator.integers(1, 9, (20, 1)) / 10, generator.random((20, 1)) < 0.4
    truth[:2, 0] = True, False
    expected = average_precision_score(truth, scores)
    assert labels.mean_average_precision(scores, truth) == pytest.approx(expected)

    def f1(cut):
        return 2 * (truth & (scores >= cut)).sum() / (truth.sum() + (scores >= cut).sum())

    assert f1(labels.thresholds(scores, truth)) == max(map(f1, scores))


def test_each_class_has_its_own_threshold():
    scores = np.array([[0.3, 0.9, 0.2], [0.1, 0.7, 0.1]])
    truth = np.array([[True, True, False], [False, False, False]])
    assert labels.thresholds(scores, truth) == pytest.approx([0.2, 0.8, 0.5])


@pytest.mark.parametrize("method", ["brier", "pareto"])
def test_selection_joins_members_that_know_different_classes(method):
    truth = np.random.default_rng(0).random((100, 2)) < 0.5
    members = [np.where([1, 0], truth, 0.5), 1.0 - truth, np.where([0, 1], truth, 0.5)]
    assert sorted(labels.select(np.array(members), truth, "auto", method, 0, None).members) == [
        0,
        2,
    ]


def test_a_head_learns_each_label_and_its_scores_are_out_of_fold():
    generator = np.random.default_rng(0)
    marks = generator.random((160, 3)) < 0.4
    features = np.hstack([marks[:, :2], np.ones((160, 1)), generator.normal(0, 0.1, (160, 40))])
    fitted = fit_heads({"a": features[:100]}, marks[:100], 3, link=SEVERAL_LABELS)["a"]
    assert ((fitted.head.probabilities(features[100:]) > 0.5) == marks[100:])[:, :2].mean() > 0.95
    learnt, _, unlearnable = labels.average_precision(fitted.out_of_fold, marks[:100])
    assert learnt > 0.99 and unlearnable < 0.6
