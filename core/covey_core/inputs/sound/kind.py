"""The input kind `sound`."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from covey_core.arrays import Array, Outputs
from covey_core.datasets.labelled import Inputs, Labelled, Skipped
from covey_core.datasets.sounds import SOUNDS, load_sounds, unlabelled_sounds
from covey_core.datasets.writing import ClassFolders
from covey_core.errors import BadInput, CoveyError, TooLarge
from covey_core.inputs.base import (
    DataReader,
    Display,
    InputKind,
    Item,
    Join,
    Opened,
    Prepared,
    RequestReader,
    Run,
    SampleCodec,
)
from covey_core.inputs.json_body import DATA_URL, JSON_START, from_base64, json_of, list_of_files
from covey_core.inputs.sound import decoding
from covey_core.inputs.sound.windows import cut, spans_of
from covey_core.inputs.specs import SoundSpec

_AS_JSON = 'a sound as base64 text or a data: URL, such as {"sound": "UklGR…"}'
_COPIES = 6  # of the samples: in parts, joined, and twice over in windows and in their stack
_SHOWN_RATE = 16_000
_PREVIEW_SIDE = 192
_PLAYED_RATE = 22_050
_SUBTYPES = {"mp3": "mpeg", "mov": "mp4", "matroska": "webm"}  # where FFmpeg's name is another


class SoundRequests(RequestReader[SoundSpec]):
    tensor_name = "sound"

    def recognises(self, data: bytes) -> bool:
        try:
            decoding.open_sound(data).close()
        except CoveyError:
            return bool(DATA_URL.match(data))
        return True

    def from_bytes(self, data: bytes) -> Item:
        if JSON_START.match(data):
            return self.from_json(json_of(data, _AS_JSON))
        return self.from_text(data) if DATA_URL.match(data) else data

    def from_json(self, value: Any) -> Item:
        if isinstance(value, dict):
            texts = [text for text in value.values() if isinstance(text, str)]
            value = max(texts, key=len, default=None)
        if not isinstance(value, str):
            raise BadInput(f"This pool takes sounds. Send a file, or in JSON {_AS_JSON}.")
        return self.from_text(value.encode())

    def from_text(self, text: bytes) -> Item:
        return from_base64(text, "sound")

    def from_array(self, values: Array, spec: SoundSpec) -> list[Item]:
        if values.dtype.kind != "f" or values.ndim != 2:
            raise BadInput(
                f"`sound` takes BYTES of shape [N], or FP32 of shape [N, samples] at {spec.rate} "
                f"Hz; this is {values.dtype} of shape {list(values.shape)}."
            )
        if values.shape[1] > decoding.LONGEST_SECONDS * spec.rate:
            raise TooLarge(f"A sound may last {decoding.LONGEST_SECONDS} s.", "too_long")
        return [decoding.to_wav(decoding.checked(row, spec.rate), spec.rate) for row in values]

    def from_list(self, body: bytes) -> object:
        return list_of_files(body, "sound")


class SoundCodec(SampleCodec[SoundSpec]):
    def as_sent(self, sample: bytes | Array, spec: SoundSpec) -> bytes:
        return sample if isinstance(sample, bytes) else decoding.to_wav(sample, spec.rate)


class SoundDisplay(Display[SoundSpec]):
    accept = "audio/*,.wav,.flac,.ogg,.opus,.mp3,.m4a"
    draws = True

    def media_type(self, sent: bytes) -> str:
        with decoding.open_sound(sent) as container:
            form = container.format.name.partition(",")[0]
        return f"audio/{_SUBTYPES.get(form, form)}"

    def thumbnail(self, data: bytes, side: int) -> bytes:
        """A spectrogram: time runs to the right, and notes rise to 8 kHz on a mel scale."""
        samples = decoding.decode(data, _SHOWN_RATE)
        frames = np.lib.stride_tricks.sliding_window_view(samples, 512)
        frames = frames[:: int(np.clip(len(frames) // (2 * side), 1, 2048))]
        energy = np.abs(np.fft.rfft(frames * np.hanning(512))) ** 2
        hertz = 700 * np.expm1(np.linspace(np.log1p(8000 / 700), 0, side))
        decibels = 10 * np.log10(energy[:, np.rint(hertz * 512 / _SHOWN_RATE).astype(int)] + 1e-12)
        shades = ((decibels.T - max(decibels.max(), -20)) / 70 + 1).clip(0, 1)
        grey = Image.fromarray((255 * shades).astype(np.uint8)).resize((side, side))
        buffer = io.BytesIO()
        ImageOps.colorize(grey, "#0b0724", "#fcf3b0", "#b5367a").save(buffer, "PNG")
        return buffer.getvalue()

    def preview(self, data: bytes) -> dict[str, bytes]:
        thumbnail = self.thumbnail(data, _PREVIEW_SIDE)
        return {"thumbnail": thumbnail, "playable": self.playable(data)[1]}

    def playable(self, data: bytes) -> tuple[str, bytes]:
        """WAV is the one format that every browser plays."""
        return "audio/wav", decoding.to_wav(decoding.decode(data, _PLAYED_RATE), _PLAYED_RATE)


class SoundData(DataReader[SoundSpec]):
    medium = SOUNDS

    def read_labelled(
        self, path: Path, spec: SoundSpec, target: str | None, choosing: bool = False
    ) -> Labelled:
        return load_sounds(path, "choosing" if choosing else "measuring").labelled()

    def read_unlabelled(self, path: Path, spec: SoundSpec) -> tuple[Inputs, Sequence[Skipped]]:
        return unlabelled_sounds(path)

    def writer(self, folder: Path, spec: SoundSpec, target: str) -> ClassFolders:
        return ClassFolders(folder)


class Sounds(InputKind[SoundSpec]):
    tag = noun = "sound"
    dtype = "float32"
    timed = True
    requests = SoundRequests()
    samples = SoundCodec()
    display = SoundDisplay()
    data = SoundData()

    def open(self, item: Item, specs: Sequence[SoundSpec], max_pixels: int) -> Opened:
        if not isinstance(item, bytes):
            raise BadInput(f"This pool takes sounds. Send a file, or in JSON {_AS_JSON}.")
        # A header may understate the length, so the worst case is what counts against the budget.
        decoding.open_sound(item).close()
        memory = sum(4 * _COPIES * decoding.LONGEST_SECONDS * spec.rate for spec in specs)
        return Opened(lambda: prepare(item, specs), min(memory, 2000 * len(item)), False)

    def batch(self, inputs: Inputs, spec: SoundSpec) -> Array:
        return np.stack([prepare(data, [spec])[0].tensor[0] for data in inputs])

    def outputs_on(self, inputs: Inputs, spec: Any, run: Run, join: Join) -> Iterator[Outputs]:
        for data in inputs:
            whole = join(run(prepare(data, [spec])[0].batch, 1))
            yield {name: np.array([values]) for name, values in whole.items()}

    def blank(self, count: int, spec: SoundSpec) -> Array:
        """Noise under a tone that throbs."""
        generator, times = np.random.default_rng(0), np.arange(spec.samples) / spec.rate
        notes, beats = generator.uniform((200, 1), (3000, 8), (count, 2)).T[:, :, None]
        tones = 0.3 * np.sin(2 * np.pi * notes * times) * np.sin(np.pi * beats * times)
        sounds: Array = (tones + generator.normal(0, 0.03, tones.shape)).astype(np.float32)
        return sounds

    def window_seconds(self, spec: SoundSpec) -> float:
        return spec.seconds

    def camera_refusal(self, cropped: bool) -> str | None:
        return "takes sounds, which have no region" if cropped else None

    def describe(self, spec: SoundSpec) -> str:
        return f"{spec.seconds:.3g} s at {spec.rate / 1000:g} kHz"


def prepare(data: bytes, specs: Sequence[SoundSpec]) -> list[Prepared]:
    """Every spec gets the same spans, which are as long as the longest of them takes."""
    decoded = {rate: decoding.decode(data, rate) for rate in {spec.rate for spec in specs}}
    longest = max(specs, key=lambda spec: spec.seconds)
    spans = tuple(spans_of(decoded[longest.rate], longest.rate, longest.seconds))
    return [Prepared(cut(decoded[s.rate], s.rate, spans, s.samples), None, spans) for s in specs]
