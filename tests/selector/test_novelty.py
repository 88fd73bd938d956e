"""Distances to known features, and their rate of false alarms."""

import numpy as np
import pytest

from covey_selector.novelty import Cosine, Whitened, alarm_threshold, remember


def drawn(generator, count, width, faint=0.02):
    """Four strong directions, as classes make, and faint others."""
    spread = np.where(np.arange(width) < 4, 1, faint)
    return (3 + spread * generator.normal(size=(count, width))).astype(np.float32)


@pytest.mark.parametrize(("width", "kind"), [(150, Whitened), (300, Cosine)])
@pytest.mark.parametrize("copies", [1, 2])
def test_new_familiar_inputs_raise_the_stated_share_of_alarms(width, kind, copies):
    generator, rates = np.random.default_rng(0), []
    for _ in range(6):
        known, groups = (
            drawn(generator, 700, width).repeat(copies, 0),
            np.arange(700).repeat(copies),
        )
        memory, _ = remember(known, groups, known[:0])
        assert isinstance(memory.known, kind)
        new = memory.distance(drawn(generator, 500, width))
        rates.append((new > alarm_threshold(memory.familiar, 0.05)).mean())
    assert np.mean(rates) == pytest.approx(0.05, abs=0.02)


def test_narrow_features_show_what_is_strange_in_their_faint_directions():
    generator = np.random.default_rng(0)
    known, strange = drawn(generator, 800, 32), drawn(generator, 200, 32, faint=0.05)
    memory, _ = remember(known, np.arange(800), known[:0])
    assert (memory.distance(strange) > alarm_threshold(memory.familiar, 0.05)).mean() > 0.95
    angles = Cosine(known)
    usual = np.quantile(angles.nearest(drawn(generator, 200, 32)), 0.95)
    assert (angles.nearest(strange) > usual).mean() < 0.3


def test_features_that_never_vary_give_finite_distances():
    known = np.ones((500, 8), np.float32)
    memory, _ = remember(known, np.arange(500), known[:0])
    near, far = memory.distance(np.float32([8 * [1], 8 * [2]]))
    assert near == 0 and 100 < far < np.inf
