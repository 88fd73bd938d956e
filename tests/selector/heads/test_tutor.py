"""A tutor's labels help a weak head, and never flatter its out-of-fold scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey_selector.heads import tutor
from covey_selector.heads.kernel import Problem, Regression, fit_all
from covey_selector.heads.links import SEVERAL_LABELS
from covey_selector.heads.tutor import fit_with_tutor


def seen(count, seed):
    """Things of four classes, through a strong backbone and one that adds much noise."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(4, size=count)
    strong = 3 * np.eye(8)[labels] + generator.normal(size=(count, 8))
    weak = np.hstack([strong, generator.normal(0, 2, (count, 100))])
    return {"strong": strong.astype("f4"), "weak": weak.astype("f4")}, labels


def accuracy(scores, labels):
    return (scores.argmax(axis=1) == labels).mean()


def test_the_best_head_teaches_the_other_and_its_scores_foretell_the_gain():
    (features, labels), (new, truth) = seen(60, 0), seen(1000, 1)
    problem = Problem.of_labels(labels, 4)
    alone = fit_all(features, problem)
    fitted, name = fit_with_tutor(features, seen(500, 2)[0], problem)
    before, after = (
        accuracy(f["weak"].head.probabilities(new["weak"]), truth) for f in (alone, fitted)
    )
    assert name == "strong" and after > before + 0.1
    assert accuracy(fitted["weak"].out_of_fold, labels) == pytest.approx(after, abs=0.1)
    assert np.array_equal(fitted["strong"].out_of_fold, alone["strong"].out_of_fold)


@pytest.mark.parametrize("jitter", [0, 0.1, 0.7])
def test_random_labels_score_no_better_than_chance_however_like_the_unlabelled_inputs(jitter):
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=120)
    features = {name: generator.normal(size=(120, 60)).astype("f4") for name in "ab"}
    unlabelled = {
        name: np.repeat(x, 4, axis=0) + generator.normal(0, jitter, (480, 60)).astype("f4")
        for name, x in features.items()
    }
    fitted, name = fit_with_tutor(features, unlabelled, Problem.of_labels(labels, 2))
    assert accuracy(fitted[name].head.probabilities(unlabelled[name]), labels.repeat(4)) > 0.75
    assert max(accuracy(each.out_of_fold, labels) for each in fitted.values()) < 0.62


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_the_closed_form_equals_fitting_both_again_without_each_group(seed):
    (features, labels), unlabelled = seen(20, seed), seen(40, seed + 1)[0]
    problem = Problem.of_labels(labels, 4, np.arange(20) % 8)
    alone = fit_all(features, problem)
    strong, rows = alone["strong"], np.vstack([features["weak"], unlabelled["weak"]])
    teaching = tutor._teach(strong, features["strong"], problem, unlabelled["strong"])
    solution = next(tutor._solutions(alone["weak"], rows, problem, teaching))

    def refitted(kernel, ridge, x, targets, asked):
        weights = Regression(kernel, x).solve(ridge, targets, np.arange(len(x)))[0]
        return kernel.similarities(asked) @ weights

    for group in range(8):
        out = problem.groups == group
        targets, x = problem.targets[~out], features["strong"][~out]
        said = refitted(strong.head, strong.ridge, x, targets, unlabelled["strong"])
        said = problem.link.taught(strong.gain * said * problem.lifts[1][group])
        x, targets = np.delete(rows, np.flatnonzero(out), axis=0), np.vstack([targets, said])
        expected = refitted(solution.kernel, solution.ridge, x, targets, features["weak"][out])
        assert solution.scores[out] == pytest.approx(expected, abs=1e-3)


def test_a_pupil_is_not_taught_foreign_inputs_nor_made_sure_of_close_calls():
    (features, labels), unlabelled = seen(60, 0), seen(300, 2)[0]
    foreign = np.random.default_rng(3).normal(-3, 1, (20, 108)).astype("f4")
    mixed = {name: np.vstack([x, foreign[:, : x.shape[1]]]) for name, x in unlabelled.items()}
    problem = Problem.of_labels(labels, 4)
    clean, fitted = (fit_with_tutor(features, x, problem)[0] for x in (unlabelled, mixed))
    assert np.array_equal(fitted["weak"].head.weights, clean["weak"].head.weights)
    tutors, pupils = (fitted[n].head.probabilities(unlabelled[n]) for n in ("strong", "weak"))
    close = np.diff(np.sort(tutors)[:, -2:])[:, 0] < 0.2
    assert (
        close.any() and pupils[close].max(axis=1).mean() < 0.7 < pupils[~close].max(axis=1).mean()
    )


def test_several_labels_are_tutored_too():
    (features, labels), (new, truth) = seen(40, 0), seen(500, 1)
    problem = Problem.of_labels(np.eye(4, dtype=bool)[labels], 4, link=SEVERAL_LABELS)
    fits = fit_all(features, problem), fit_with_tutor(features, seen(400, 2)[0], problem)[0]
    before, after = (accuracy(f["weak"].head.probabilities(new["weak"]), truth) for f in fits)
    assert after > before + 0.1
