import pytest

from covey_core.errors import Conflict
from harness.coverage import TASKS, simulate


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_coverage_holds_for_whoever_answers_only_because_it_is_recomputed(task):
    shares = {case: found.mean() for case, found in simulate(task, 0.9, trials=300).items()}
    assert shares.pop("control") < 0.87
    assert shares == pytest.approx(dict.fromkeys(shares, 0.9), abs=0.02)


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_more_coverage_than_the_samples_can_promise_is_refused(task):
    with pytest.raises(Conflict, match="needs 99 calibration samples, and the pool has 39"):
        simulate(task, 0.99, trials=1)
