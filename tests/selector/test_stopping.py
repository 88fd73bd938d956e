import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from covey_core.pool import Pool
from covey_selector.classes.stopping import fit_cascade, is_decided, lead
from harness.fleet import DEMO


@given(st.integers(0, 10_000), st.integers(1, 9), st.sampled_from([0.02, 0.3, 3]))
def test_early_exit_never_changes_the_label(seed, k, concentration):
    for votes in np.random.default_rng(seed).dirichlet([concentration] * 3, (30, k)):
        totals = votes.cumsum(axis=0)
        for answered, total in enumerate(totals, 1):
            assert not is_decided(total, k - answered) or total.argmax() == totals[-1].argmax()


def test_early_exit_stops_as_soon_as_it_may():
    assert is_decided(np.array([2.9, 0.1]), 2) and not is_decided(np.array([2.5, 0.5]), 2)


def run_cascade(probabilities, thresholds):
    """Runs a sample, and the share of labels that differ from the full vote's."""
    runs = differ = 0
    for votes in probabilities.transpose(1, 0, 2).astype(float):
        asked = 1
        while asked < len(votes) and lead(votes[:asked].mean(axis=0)) <= thresholds[asked - 1]:
            asked += 1
        runs += asked
        differ += votes[:asked].sum(axis=0).argmax() != votes.sum(axis=0).argmax()
    return runs / probabilities.shape[1], differ / probabilities.shape[1]


def test_a_cascade_keeps_its_disagreement_on_samples_it_was_not_fitted_on():
    pool = Pool.open(DEMO / "pool")
    thresholds = fit_cascade(pool.selection.outputs, range(5), 0.01)
    runs, differ = run_cascade(pool.calibration.outputs[:5], thresholds)
    assert runs < 1.5 and differ <= 0.015


def test_a_cascade_allowed_no_disagreement_stops_only_when_certain():
    scores = np.random.default_rng(0).dirichlet([0.2] * 3, (5, 400))
    assert run_cascade(scores[:, 200:], fit_cascade(scores[:, :3], range(5), 0.002))[1] == 0
