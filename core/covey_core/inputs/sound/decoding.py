"""Between a sound file's bytes and mono float samples, through FFmpeg's libraries."""

import io
import re
import wave
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from covey_core.arrays import Array
from covey_core.errors import BadInput, TooLarge, Unavailable, Unsupported

LONGEST_SECONDS = 300
SHORTEST_SECONDS = 0.05
_RATES = range(4000, 384_001)
_OVERSHOOT = 4  # lossy formats pass full scale a little; more is integers saved as floats
_MOST_CHUNKS = 100
_CANCELLED = 0.1  # of the first channel's peak
# A playlist would have FFmpeg open whatever it names, so only these containers are tried.
CONTAINERS = "wav,w64,aiff,caf,flac,ogg,mp3,aac,mov,matroska,amr"


def library() -> Any:
    try:
        import av
    except ImportError as error:
        raise Unavailable(
            "Reading sounds needs the 'sound' extra. "
            'In a checkout of covey, run: pip install ".[sound]"'
        ) from error
    return av


def open_media(file: Any, **arguments: Any) -> Any:
    """`av.open`, whatever the encoding of the file's tags."""
    av = library()
    if int(av.__version__.partition(".")[0]) < 19:  # later ones never fail on a tag
        arguments["metadata_errors"] = "replace"
    return av.open(file, **arguments)


def open_sound(data: bytes) -> Any:
    """A PyAV container with a sound track. Only its header has been read."""
    av = library()
    if not data:
        raise BadInput("The sound is empty: it has no bytes.", "empty_body")
    try:
        options = {"format_whitelist": CONTAINERS}
        if data.startswith(b"RIFF"):  # its header says all; searching its samples takes longer
            options["probesize"] = "32"
            options |= wav_options(io.BytesIO(data))
        container = open_media(io.BytesIO(data), options=options)
    except (av.FFmpegError, ValueError, OSError) as error:
        raise _not_a_sound() from error
    if not container.streams.audio or container.streams.audio[0].codec_context is None:
        container.close()
        raise _not_a_sound()
    return container


def wav_options(file: BinaryIO) -> dict[str, str]:
    """A recorder that streams a WAV writes its length first, and may then go on for longer.

    So what follows that length is sound too, unless it is tags.
    """
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if file.read(12)[::8] != b"RW":  # RIFF, a length, WAVE
        return {}
    is_past_sound = False
    for _ in range(_MOST_CHUNKS):
        head = file.read(8)
        if len(head) < 8 or head.startswith((b"ID3", b"TAG")):
            break
        length = int.from_bytes(head[4:], "little")
        is_chunk = re.fullmatch(rb"[\w ]{4}", head[:4]) and file.tell() + length <= size
        if is_past_sound and (not is_chunk or head.startswith(b"RIFF")):
            return {"ignore_length": "1"}
        is_past_sound |= head.startswith(b"data")
        file.seek(length, io.SEEK_CUR)
        if length % 2 and file.read(1).strip(b"\0"):  # some writers leave out the padding
            file.seek(-1, io.SEEK_CUR)
    return {}


def decode(data: bytes, rate: int) -> Array:
    """Float32 samples at this rate: the mean of the first sound track's channels."""
    parts, count = [], 0
    with open_sound(data) as container:
        try:
            for part in mono(container.decode(audio=0), rate):
                parts.append(part)
                if (count := count + len(part)) > (LONGEST_SECONDS + 0.5) * rate:
                    raise TooLarge(
                        f"The sound is longer than {LONGEST_SECONDS} s. Cut it into shorter clips, "
                        "or give the file to `covey predict --watch`.",
                        "too_long",
                    )
        except (library().FFmpegError, ValueError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise BadInput(
                f"The sound is damaged after {count / rate:.1f} s ({cause}). Save it again.",
                "bad_sound",
            ) from error
    samples = checked(np.concatenate([np.empty(0, np.float32), *parts]), rate)
    peak = np.abs(samples).max()
    return samples / peak if peak > _OVERSHOOT else samples


def checked(samples: Array, rate: int) -> Array:
    if len(samples) < SHORTEST_SECONDS * rate:
        raise BadInput(
            f"The sound lasts {len(samples) / rate:.3f} s; it needs {SHORTEST_SECONDS} s or more.",
            "too_short",
        )
    if not np.abs(samples).max() < 1e6:
        raise BadInput("The sound has NaN or huge samples. They run from -1 to 1.", "bad_sound")
    return samples


def mono(frames: Iterable[Any], rate: int) -> Iterator[Array]:
    """PyAV's frames as they come. Their rate and channels may change on the way."""
    resampler, form = None, None
    for frame in frames:
        if form != (now := (frame.sample_rate, frame.layout.name, frame.format.name)):
            if frame.sample_rate not in _RATES:
                raise BadInput(
                    f"The sound has {frame.sample_rate} samples a second; covey reads "
                    f"{_RATES[0]:,} to {_RATES[-1]:,}. Resample it.",
                    "bad_sound",
                )
            yield from _mixed(resampler, None)
            resampler, form = library().AudioResampler("flt", rate=rate), now
        frame.pts = None
        yield from _mixed(resampler, frame)
    yield from _mixed(resampler, None)


def to_wav(samples: Array, rate: int) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        scaled = samples * (32768 / max(1.0, float(np.abs(samples).max(initial=0))))
        file.writeframes(np.rint(scaled).clip(-32768, 32767).astype("<i2").tobytes())
    return buffer.getvalue()


def _mixed(resampler: Any, frame: Any) -> Iterator[Array]:
    for part in resampler.resample(frame) if resampler else ():
        channels = part.to_ndarray().reshape(part.samples, -1)
        mean, first = channels.mean(axis=1, dtype=np.float32), channels[:, 0]
        # A balanced microphone in a stereo socket gives two channels of opposite sign.
        cancel = channels.shape[1] == 2 and np.abs(mean).max() < _CANCELLED * np.abs(first).max()
        yield first if cancel else mean


def _not_a_sound() -> Unsupported:
    return Unsupported(
        "This is no sound that covey reads. Send a whole WAV, FLAC, Ogg, MP3, M4A or WebM file.",
        "not_a_sound",
    )
