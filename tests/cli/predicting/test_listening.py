"""A recording is heard whole, however short, and a stop at any moment ends its events."""

import signal

import pytest

from covey.predicting.hearing import Hearing
from covey.predicting.watching import keep_asking
from covey_cameras.sources.microphone import Listener
from covey_core.inputs.specs import SoundSpec
from covey_tasks import Classes
from tests.parts import web_server
from tests.sounds import RATE, tone, wav


@pytest.mark.parametrize(("seconds", "heard"), [(0.1, 0.1), (5.1, 5)])
def test_only_padding_after_a_window_is_dropped(tmp_path, seconds, heard):
    (file := tmp_path / "a.wav").write_bytes(wav(tone(440, seconds)))
    spec = SoundSpec(rate=RATE, samples=5 * RATE)
    windows = Listener(str(file), None, spec)._read()
    assert [(start, len(samples) / RATE) for start, samples in windows] == [(0, heard)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["asking", "telling", "reporting health"])
def test_a_stop_at_any_moment_ends_the_event(number, moment):
    told, sent, before = [], [], signal.getsignal(number)

    def at(now):
        if now == moment and told and not sent:
            sent.append(number)
            signal.raise_signal(number)

    def ask(_):
        at("asking")
        return {"label": "hum", "confidence": 1, "probabilities": [1], "unfamiliar": False}

    def emit(result):
        told.append(result)
        at("telling")

    with web_server(lambda _: (200, {}, wav(tone(300, 3)))) as host:
        listener = Listener(f"http://{host}/", None, SoundSpec(rate=RATE, samples=RATE))
        with pytest.raises(KeyboardInterrupt):
            keep_asking(
                lambda: Hearing(listener).events(Classes(("hum",)), ask),
                0,
                emit,
                lambda _: at("reporting health"),
            )
    assert [(each["event"], bool(each["end"])) for each in told] == [("hum", False), ("hum", True)]
    assert signal.getsignal(number) is before
