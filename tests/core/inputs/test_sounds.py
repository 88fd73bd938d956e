"""Sound files become the same windows, whatever their format."""

import io
import wave
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from covey_core.errors import CoveyError
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.sound.decoding import decode, to_wav
from covey_core.inputs.sound.windows import spans_of
from covey_core.inputs.specs import SoundSpec
from tests.sounds import RATE, encoded, quiet, tone, wav

SPEC = SoundSpec(RATE, RATE)
KIND = kind_of(SPEC)
FORMATS = [
    (8000, "wav", "pcm_u8", "mono"),
    (44_100, "wav", "pcm_s16le", "stereo"),
    (96_000, "wav", "pcm_s24le", "5.1"),
    (48_000, "wav", "pcm_f32le", "7.1"),
    (22_050, "flac", "flac", "stereo"),
    (48_000, "ogg", "libopus", "stereo"),
    (44_100, "mp3", "mp3", "stereo"),
    (44_100, "ipod", "aac", "stereo"),
    (48_000, "webm", "libopus", "mono"),
]


def prepared(data, *specs):
    return KIND.open(data, specs or [SPEC], 0).prepare()


@pytest.mark.parametrize(("rate", "container", "codec", "layout"), FORMATS)
def test_every_format_gives_the_same_note_and_level(rate, container, codec, layout):
    (found,) = prepared(encoded(tone(440, rate=rate), rate, container, codec, layout))
    assert found.tensor.shape == (1, RATE) and found.tensor.dtype == np.float32
    assert np.abs(np.fft.rfft(found.tensor[0])).argmax() == 440
    assert found.tensor.std() == pytest.approx(0.3 / 2**0.5, rel=0.05)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"", "empty_body"),
        (b"just some words", "not_a_sound"),
        (KIND.display.thumbnail(wav(tone(440)), 8), "not_a_sound"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not_a_sound"),
        (wav(quiet(2)), "silent"),
        (wav(quiet(2) + 0.2), "silent"),
        (wav(tone(440, 0.01)), "too_short"),
        (to_wav(np.zeros(301 * 4000), 4000), "too_long"),
        (to_wav(tone(440), 100), "bad_sound"),
        (encoded(np.full(RATE, np.nan, np.float32), RATE, "wav", "pcm_f32le"), "bad_sound"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, code):
    with pytest.raises(CoveyError) as refusal:
        prepared(data)
    assert refusal.value.code == code


@pytest.mark.parametrize(("rate", "container", "codec", "layout"), FORMATS[1::2])
def test_a_damaged_file_is_read_or_refused(rate, container, codec, layout):
    data, outcomes = encoded(tone(440, 0.3, rate), rate, container, codec, layout), []
    for seed in range(15):
        generator, damaged = np.random.default_rng(seed), np.frombuffer(data, np.uint8).copy()
        damaged[generator.integers(len(data) if seed % 2 else 60, size=seed % 4)] = 255
        with suppress(CoveyError):
            outcomes.append(prepared(damaged[: len(data) // (1 + seed % 3)].tobytes())[0].tensor)
    assert outcomes and all(np.isfinite(tensor).all() for tensor in outcomes)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(50, 20_000), st.sampled_from([1, 2.5]))
def test_windows_cover_a_sound_and_overlap_by_about_half(count, seconds):
    spans = spans_of(np.resize([0.5, -0.5], count), 1000, seconds)
    assert spans[0].start == 0 and spans[-1].end >= count / 1000 / 1.05 - 1e-9
    assert all(b - a == pytest.approx(min(seconds, count / 1000)) for a, b in spans)
    assert (np.diff([span.start for span in spans]) <= 0.56 * seconds).all()


def test_silent_windows_are_left_out_and_specs_share_their_spans():
    long, short = prepared(wav(quiet(3), tone(440), quiet(3)), SPEC, SoundSpec(8000, 4000))
    assert long.spans == short.spans == ((2.5, 3.5), (3, 4), (3.5, 4.5))
    assert short.tensor.std(axis=1) == pytest.approx([0.212] * 3, abs=0.005)


def test_a_click_is_repeated_once_a_second():
    (found,) = prepared(wav(tone(440, 0.1)), SoundSpec(RATE, 2 * RATE))
    assert np.flatnonzero(found.tensor.reshape(20, -1).any(axis=1)).tolist() == [0, 10]


def test_previews():
    data = wav(tone(300), tone(4000))
    shades = np.asarray(Image.open(io.BytesIO(KIND.display.thumbnail(data, 64))).convert("L"))
    assert shades[:, 8].argmax() > 48 and shades[:, 56].argmax() < 20
    media_type, played = KIND.display.playable(data)
    assert media_type == "audio/wav" and len(decode(played, RATE)) == pytest.approx(2 * RATE, abs=2)


def test_channels_of_opposite_sign_do_not_cancel():
    note, buffer = tone(440), io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.stack([note, -note], axis=1) * 32768).astype("<i2").tobytes())
    assert decode(buffer.getvalue(), RATE) == pytest.approx(note, abs=1e-3)


@pytest.mark.parametrize(("gain", "peak"), [(1, 0.3), (4, 1.2), (32767, 1)])
def test_integers_saved_as_floats_are_scaled(gain, peak):
    samples = decode(encoded(tone(440) * gain, RATE, "wav", "pcm_f32le"), RATE)
    assert samples == pytest.approx(tone(440) / 0.3 * peak, abs=1e-3)
