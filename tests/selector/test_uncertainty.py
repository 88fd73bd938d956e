import math

import numpy as np
import pytest

from covey_selector import conformal
from covey_selector.classes import uncertainty
from covey_selector.novelty import alarm_threshold


def test_the_quantile_has_the_conformal_rank_or_is_refused():
    for count in range(1, 220):
        for percent in (50, 80, 90, 95, 99):
            rank = -(-(count + 1) * percent // 100)
            found = conformal.quantile(np.arange(1, count + 1), percent / 100)
            assert found == (rank if rank <= count else None)
            assert (found is not None) == (count >= conformal.samples_needed(percent / 100))


def test_a_label_set_is_ranked_and_never_empty():
    vote = np.array([0.2, 0.5, 0.3])
    assert conformal.label_set(vote, 0.75) == [1, 2]
    assert conformal.label_set(vote, 0.0) == [1]


def test_disagreement_tells_conflict_from_shared_doubt():
    conflict, doubt = np.eye(2, dtype=np.float16), np.full((2, 2), 0.5)
    assert uncertainty.doubts(conflict)[2] == pytest.approx(math.log(2))
    assert uncertainty.doubts(doubt)[2] == 0
    assert uncertainty.entropy(doubt[0]) == pytest.approx(math.log(2))
    assert str(uncertainty.entropy(conflict[0])) == "0.0"


@pytest.mark.parametrize("count", [25, 99])
def test_false_alarms_on_new_samples_keep_to_the_stated_rate(count):
    draws = np.random.default_rng(0).random((4000, count))
    rate = np.mean([1 - alarm_threshold(row, 0.05) for row in draws])
    assert 0.05 - 1 / count < rate < 0.051


def test_the_temperature_undoes_overconfidence():
    generator = np.random.default_rng(0)
    truth = generator.dirichlet(np.ones(4), 20_000)
    labels = (generator.random((len(truth), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    sharp = uncertainty.tempered(truth, 0.5)
    right = truth.argmax(axis=1) == labels
    assert uncertainty.fit_temperature(sharp, labels) == pytest.approx(2, rel=0.05)
    assert uncertainty.calibration_error(truth.max(axis=1), right) < 0.015
    assert uncertainty.calibration_error(sharp.max(axis=1), right) > 0.1


def test_calibration_error_weighs_bins_by_their_counts():
    confidence, right = np.array([1.0, 1.0, 1.0, 0.5]), np.array([True, True, False, True])
    assert uncertainty.calibration_error(confidence, right) == pytest.approx((1 + 0.5) / 4)
