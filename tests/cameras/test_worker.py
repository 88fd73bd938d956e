"""What a camera's process cuts out of real sources."""

import io

import av
import numpy as np
import pytest
from PIL import Image

from covey_cameras import regions
from covey_cameras.looks import Look, Want, checked_source
from covey_cameras.worker import Watcher
from covey_core.errors import BadInput, TooLarge, Unavailable
from covey_core.inputs.sound.decoding import decode, to_wav
from harness.fleet import until
from harness.streams import write_video
from tests.parts import web_server

RIGHT = (0.5, 0, 1, 1)


def jpeg(image, **options):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", **options)
    return buffer.getvalue()


def test_a_region_is_cut_from_the_upright_frame_at_full_resolution():
    upright, exif = Image.new("RGB", (1200, 1600), "blue"), Image.Exif()
    upright.paste("red", (600, 0, 1200, 1600))
    exif[0x0112] = 6
    stored = jpeg(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    with web_server(lambda _: (200, {}, stored)) as host:
        seen = Watcher(f"http://{host}/a.jpg").look(
            Look({"a": Want(RIGHT), "b": Want((0, 0, 0.001, 1))})
        )
    cut = Image.open(io.BytesIO(seen.cuts["a"].data))
    assert (seen.size, cut.size) == ((1200, 1600), (600, 1600))
    assert np.asarray(cut)[:, 8:, 0].min() > 240
    assert "only 1×1600 pixels" in seen.cuts["b"].problem


def test_noise_is_no_motion_but_a_small_door_or_a_colour_is():
    def view(seed, door=(100, 100, 100)):
        pixels = np.random.default_rng(seed).normal(100, 12, (720, 1280, 3))
        pixels[300:420, 600:650] += np.subtract(door, 100)
        return regions.sketch(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))

    assert not regions.differ(view(0), view(1))
    assert regions.differ(view(0), view(1, door=(40, 40, 40)))
    assert regions.differ(view(0), view(1, door=(160, 70, 100)))  # as bright as before


def test_a_recording_starts_again_and_a_still_region_is_left_out(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        write_video(container, [0, 0, 0, 16, 16, 16])
    watcher, known, changes = Watcher(str(tmp_path / "a.mp4")), b"", 0
    while changes < 5:
        seen = watcher.look(Look({"a": Want(known=known)}))
        if seen.cuts:
            assert regions.differ(known, seen.cuts["a"].sketch)
            known, changes = seen.cuts["a"].sketch, changes + 1


def test_a_recording_of_sound_gives_its_latest_seconds_and_no_picture(tmp_path):
    tone = 0.5 * np.sin(np.arange(8000) * 2 * np.pi * 440 / 16_000, dtype=np.float32)
    (tmp_path / "a.wav").write_bytes(to_wav(tone, 16_000))
    watcher = Watcher(str(tmp_path / "a.wav"))
    look = Look({"heard": Want(seconds=1.0), "seen": Want()})
    cuts = until(lambda: (cuts := watcher.look(look).cuts)["heard"].data and cuts)
    samples = decode(cuts["heard"].data, 16_000)
    assert len(samples) == 16_000 and abs(np.abs(np.fft.rfft(samples)).argmax() - 440) < 5
    assert "no picture" in cuts["seen"].problem


def test_a_frame_past_the_limit_is_refused():
    large = jpeg(Image.new("L", (4200, 4200)))
    with web_server(lambda _: (200, {}, large)) as host, pytest.raises(TooLarge):
        Watcher(f"http://{host}/").look(Look({}))


@pytest.mark.parametrize(
    "source",
    [
        "file:///a.mp4",
        "ftp://user:secret@127.0.0.1/a",
        "concat:a|b",
        "/dev/zero",
        ".",
        "",
        "mic:file:a",
    ],
)
def test_only_the_listed_kinds_of_source_are_taken(source):
    with pytest.raises(BadInput) as refusal:
        checked_source(source)
    assert "secret" not in str(refusal.value)
    for listed in ("mic", "mic:plughw:CARD=USB,DEV=0", "/dev/video0", "rtsp://127.0.0.1/a"):
        assert checked_source(f" {listed}\n") == listed


def test_a_folder_that_is_not_there_yet_is_an_outage(tmp_path):
    with pytest.raises(Unavailable, match="not there"):
        Watcher(str(tmp_path / "share"))
