"""A recording is heard whole, however short."""

import pytest

from covey.sources.listening import Listener
from covey_core.inputs.specs import SoundSpec
from tests.sounds import RATE, tone, wav


@pytest.mark.parametrize(("seconds", "heard"), [(0.1, 0.1), (5.1, 5)])
def test_only_padding_after_a_window_is_dropped(tmp_path, seconds, heard):
    (file := tmp_path / "a.wav").write_bytes(wav(tone(440, seconds)))
    spec = SoundSpec(rate=RATE, samples=5 * RATE)
    windows = Listener(str(file), None, spec)._read()
    assert [(start, len(samples) / RATE) for start, samples in windows] == [(0, heard)]
