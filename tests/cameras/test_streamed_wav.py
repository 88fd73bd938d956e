"""A WAV is heard to its real end, whatever its header says, and its tags are not heard."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey_cameras.sources.microphone import Listener
from covey_core.inputs.sound.decoding import decode
from covey_core.inputs.specs import SoundSpec
from tests.parts import web_server
from tests.sounds import RATE, quiet, tone, wav

WHOLE = wav(tone(300, 1, seed=1), quiet(0.5), tone(2500, 0.5))


def stating(length):
    header = b"RIFF" + struct.pack("<I", min(length + 36, 2**32 - 1)) + WHOLE[8:40]
    return header + struct.pack("<I", length) + WHOLE[44:]


@given(st.integers(0, 2 * RATE - 4).map(lambda n: 2 * n) | st.sampled_from([2**31 - 1, 2**32 - 1]))
def test_any_stated_length_gives_the_whole_sound(length):
    assert (decode(stating(length), RATE) == decode(WHOLE, RATE)).all()


@pytest.mark.parametrize(
    "tags",
    [
        b"LIST" + struct.pack("<I", 401) + b"INFO" + b"x" * 397 + b"\0id3 \2\0\0\0ab",
        b"LIST" + struct.pack("<I", 401) + b"INFO" + b"x" * 397 + b"id3 \2\0\0\0ab",
        b"TAG" + b"x" * 125,
    ],
    ids=["chunks", "unpadded chunks", "ID3"],
)
def test_tags_at_the_end_are_no_sound(tags):
    assert len(decode(WHOLE + tags, RATE)) == 2 * RATE


def test_a_recording_and_a_stream_are_heard_to_their_ends(tmp_path):
    (tmp_path / "a.wav").write_bytes(stating(RATE))
    with web_server(lambda _: (200, {}, stating(RATE))) as host:
        for source in (str(tmp_path / "a.wav"), f"http://{host}/"):
            windows = Listener(source, None, SoundSpec(RATE, RATE))._read()
            assert [len(samples) for _, samples in windows] == [RATE] * 3
