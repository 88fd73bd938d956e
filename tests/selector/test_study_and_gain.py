"""The study's protocol, the gain over one member, and the duplicate warnings."""

from pathlib import Path

import numpy as np
import pytest

from covey_export.study.score_files import read_scores
from covey_selector import METHODS, select, soft_vote
from covey_selector.classes.duplicates import duplicate_warnings
from covey_selector.classes.gain import cross_validated_gain
from covey_selector.classes.study import halves, run_study, student_quantile
from tests.selector.test_methods import noisy_scores


def choosing(k, method):
    return lambda probabilities, labels: select(probabilities, labels, k, method).members


SCORES = Path(__file__).resolve().parents[3] / "shared" / "data" / "scores"


def real_scores(name):
    if not SCORES.is_dir():
        pytest.skip("the shared score files are not beside the checkout")
    return read_scores(SCORES / f"fashion_mlp_{name}.npz")


@pytest.mark.parametrize(
    ("freedom", "tabled"), [(1, 12.706), (4, 2.776), (49, 2.010), (9999, 1.960)]
)
def test_students_quantile_matches_the_tables(freedom, tabled):
    assert student_quantile(0.975, freedom) == pytest.approx(tabled, abs=1e-3)


def test_halves_divide_every_class_evenly():
    labels = np.repeat([0, 1, 2, 3], [10, 7, 1, 3])
    first, second = halves(labels, np.random.default_rng(0))
    assert sorted([*first, *second]) == list(range(21))
    counts = [np.bincount(labels[rows], minlength=4) for rows in (first, second)]
    assert np.abs(counts[0] - counts[1]).max() == 1


def test_the_study_selects_on_one_half_and_measures_on_the_other():
    p, labels = noisy_scores(5, 201)
    study = run_study(p, labels, repeats=2, seed=3)
    generator = np.random.default_rng(3)
    seen, unseen = halves(labels, generator)
    seed = int(generator.integers(2**31))

    def held_out(members):
        return (soft_vote(p[:, unseen], members).argmax(axis=1) == labels[unseen]).mean()

    assert (study.sizes, study.selected_on, study.measured_on) == ((2, 3, 4, 5), 101, 100)
    for method in METHODS:
        for k in study.sizes:
            members = select(p[:, seen], labels[seen], k, method, seed=seed).members
            assert study.accuracy(method, k)[0] == held_out(members)
    assert study.best_single[0] == held_out(select(p[:, seen], labels[seen], 1).members)
    assert study.whole_pool[0] == held_out(range(5))


def test_a_paired_interval_carries_the_correction_for_shared_samples():
    study = run_study(*noisy_scores(3, 100), repeats=5, methods=["random"])
    found = study.difference(np.arange(1.0, 6), np.zeros(5))
    reach = 2.7764 * (2.5 * (1 / 5 + 1)) ** 0.5
    assert (found.low, found.mean, found.high) == pytest.approx((3 - reach, 3, 3 + reach), abs=1e-3)


def test_the_study_reproduces_independently_computed_figures():
    scores = real_scores("unlike")
    expected = {"soft-margin": (89.76, 89.59), "log-margin": (89.82, 89.61)}
    study = run_study(scores.probabilities, scores.labels, methods=list(expected))
    for method, figures in expected.items():
        found = [100 * study.accuracy(method, k).mean() for k in (3, 5)]
        assert found == pytest.approx(figures, abs=0.1)
    assert 100 * study.best_single.mean() == pytest.approx(89.12, abs=0.1)


def test_the_gains_interval_covers_the_true_gain():
    p, labels = noisy_scores(8, 20_000)
    right, covered = p.argmax(axis=2) == labels, []
    for rows in np.arange(len(labels)).reshape(-1, 250):
        gain = cross_validated_gain(p[:, rows], labels[rows], choosing(3, "soft-margin"))
        members = select(p[:, rows], labels[rows], 3).members
        true = (soft_vote(p, members).argmax(axis=1) == labels).mean() - right[members[0]].mean()
        covered.append(gain.low <= true <= gain.high)
    assert np.mean(covered) >= 0.92


def test_choosing_among_guessers_shows_no_gain():
    generator = np.random.default_rng(0)
    p, labels = generator.dirichlet([1, 1], (30, 400)), generator.integers(2, size=400)
    gain = cross_validated_gain(p, labels, choosing(5, "accuracy"))
    assert gain.low < 0 < gain.high
    assert gain.ensemble == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("members", "samples", "verdict"),
    [
        ([0, 1, 2, 3], 3000, "ensemble_helps"),
        ([0, 0, 0, 0], 3000, "one_is_enough"),
        ([0, 0, 0, 0], 20, "too_few_samples"),
        ([0, 1, 2, 3], 2, "too_few_samples"),
    ],
)
def test_the_verdict_follows_the_evidence(members, samples, verdict):
    p, labels = noisy_scores(4, samples)
    assert cross_validated_gain(p[members], labels, choosing(3, "soft-margin")).verdict == verdict


def test_duplicates_and_near_duplicates_are_named_in_groups():
    p, _ = noisy_scores(3, 3000)
    p = p[[0, 1, 0, 2, 0, 1]]
    p[5] *= np.random.default_rng(0).uniform(0.97, 1.03, p.shape[1:])
    same, near = duplicate_warnings(p, list("abcdef"))
    assert same.startswith("a, c and e are duplicates")
    assert near.startswith("b and f are near duplicates")


def test_one_differing_sample_makes_a_near_duplicate():
    p = noisy_scores(1, 5000)[0][[0, 0]]
    p[1, 1] = p[1, 1, ::-1]
    assert "near duplicates" in duplicate_warnings(p, ["a", "b"])[0]


@pytest.mark.parametrize("name", ["seeds", "unlike"])
def test_members_trained_apart_are_not_called_duplicates(name):
    scores = real_scores(name)
    assert duplicate_warnings(scores.probabilities, scores.names) == []
