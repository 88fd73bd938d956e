"""Tags in an old encoding, as recorders write them, stop no reader on any PyAV."""

from contextlib import closing

import av

from covey_cameras.sources.microphone import Listener
from covey_cameras.sources.stream import Stream
from covey_core.inputs.sound.decoding import decode
from covey_core.inputs.specs import SoundSpec
from harness.streams import SIZE, write_video
from tests.sounds import RATE, encoded, tone


def in_latin_1(data, word):
    assert word in data
    return data.replace(word, b"\xe9" * len(word))


def test_a_sound_is_read(tmp_path):
    data = in_latin_1(encoded(tone(440), RATE, "wav", "pcm_s16le"), b"Lavf")
    assert len(decode(data, RATE)) == RATE
    (tmp_path / "a.wav").write_bytes(data)
    listener = Listener(str(tmp_path / "a.wav"), None, SoundSpec(rate=RATE, samples=RATE))
    assert len(next(listener.windows())[1]) == RATE


def test_a_video_is_read(tmp_path):
    path = tmp_path / "a.mp4"
    with av.open(path, "w") as container:
        container.metadata["title"] = "porch"
        write_video(container, [1, 2])
    path.write_bytes(in_latin_1(path.read_bytes(), b"porch"))
    with closing(Stream(str(path), None)) as stream:
        assert stream.newest().picture.width == SIZE[0]
