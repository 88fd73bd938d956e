import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from covey_export.training.sounds.held_out import hold_out


def spectra(recordings, seed=0):
    """Clips of one recording differ in gain, and by a little noise."""
    generator = np.random.default_rng(seed)
    shapes = generator.normal(size=(recordings.max() + 1, 1, 64))[recordings]
    gains = generator.normal(size=(len(recordings), 1, 1))
    return shapes + gains + generator.normal(0, 0.01, (len(recordings), 8, 64))


@given(st.integers(0, 1000))
def test_clips_of_one_recording_are_held_out_together(seed):
    recordings = np.repeat(np.arange(20), 3)
    labels = recordings // 10
    held = hold_out(spectra(recordings, seed), np.arange(60), labels, seed)
    assert not set(recordings[held]) & set(recordings[~held])
    assert np.bincount(labels[held]).tolist() == [6, 6]


@given(st.lists(st.lists(st.integers(1, 30), min_size=1, max_size=4), min_size=1, max_size=3))
def test_each_class_trains_on_half_or_more_and_is_scored_if_it_has_two_clips(classes):
    sizes = [size for each in classes for size in each]
    recordings, counts = np.repeat(np.arange(len(sizes)), sizes), [sum(each) for each in classes]
    labels = np.repeat(np.arange(len(classes)), counts)
    held = hold_out(spectra(recordings), np.arange(len(labels)), labels, 0)
    for label, count in enumerate(counts):
        assert min(1, count - 1) <= held[labels == label].sum() <= count / 2
