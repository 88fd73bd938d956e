"""The importer for sounds: a model takes a waveform, or patches of log-mel features."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import onnx

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import SoundSpec
from covey_export.importing.intake import Destination, Request, dims_of, element_of
from covey_export.onnx import log_mel
from covey_export.onnx.building import Builder
from covey_export.onnx.graphs import FLOATS, metadata_of
from covey_export.onnx.log_mel import RATE, YAMNET, Mel

_PATCH_FRAMES = 96
_USUAL_SECONDS = 2.0


@dataclass(frozen=True)
class SoundIntake:
    """`shape` is that of the model's own input, with -1 for the batch."""

    spec: SoundSpec
    shape: tuple[int, ...]
    element: int
    mel: Mel | None = None
    why: str = ""

    def __str__(self) -> str:
        form = f"{self.mel.bands} log-mel bands" if self.mel else "a waveform"
        return f"it is fed {kind_of(self.spec).describe(self.spec)} as {form} ({self.why})"

    def trial(self) -> Array:
        return kind_of(self.spec).blank(3, self.spec)

    def build(self, builder: Builder, x: str) -> tuple[str, dict[str, str]]:
        x = log_mel.log_mel(builder, x, self.mel) if self.mel else x
        return builder.reshape(x, self.shape), {}


class SoundImporter:
    takes = "sounds (float, N×samples, or N×frames×64 log-mel bands)"
    lone_logit = gives_features = True

    def fits(self, dims: Sequence[int | None], element: int) -> bool:
        sides = _sides(dims)
        is_waveform = len(sides) == 1 and (sides[0] or RATE) >= 400
        return element in FLOATS and (is_waveform or (len(sides) == 2 and bool(sides[1])))

    def intakes(
        self, path: Path, model: onnx.ModelProto, request: Request, pool: Destination
    ) -> Iterator[SoundIntake]:
        """A model that takes any length gets the pool's."""
        if request.columns or request.target or request.size or request.preset or request.feed:
            raise BadInput("It takes sounds. Leave out the options for pictures and rows.")
        dims, metadata = dims_of(model), metadata_of(model)
        first, *bands = _sides(dims)
        mel = None
        try:
            rate, why = _rate(metadata, request.sample_rate)
            if bands:
                if request.sample_rate not in (None, RATE):
                    raise BadInput(f"Its features are made at {RATE} Hz. Leave out --sample-rate.")
                mel, rate, why = YAMNET, RATE, "assumed to be YAMNet's"
                if "log_mel" in metadata:
                    mel, why = msgspec.json.decode(metadata["log_mel"], type=Mel), "as it declares"
                first = first or _PATCH_FRAMES
            seconds = pool.spec.seconds if isinstance(pool.spec, SoundSpec) else _USUAL_SECONDS
            first = first or math.ceil(seconds * rate)
            samples = mel.frame + (first - 1) * mel.hop if mel else first
            spec = msgspec.convert({"kind": "sound", "rate": rate, "samples": samples}, SoundSpec)
        except msgspec.DecodeError as error:
            raise BadInput(f"Its length, `sample_rate` or `log_mel` is wrong: {error}") from error
        if mel and bands != [mel.bands]:
            raise BadInput(
                f"It takes patches of {first}×{bands[0]}, but its features have {mel.bands} bands "
                f"({why}). State them in its metadata as `log_mel`: see docs/sounds.md."
            )
        shape = (-1, *(side or first for side in dims[1:]))
        yield SoundIntake(spec, shape, element_of(model), mel, why)


def declares_sound(model: onnx.ModelProto) -> bool:
    return bool({"sample_rate", "log_mel"} & set(metadata_of(model)))


def _rate(metadata: Mapping[str, str], given: int | None) -> tuple[int, str]:
    """Samples a second, and how that is known."""
    if "sample_rate" in metadata:
        rate = msgspec.convert(metadata["sample_rate"], int, strict=False)
        if given not in (None, rate):
            raise BadInput(f"It declares a rate of {rate} Hz. Leave out --sample-rate.")
        return rate, "as it declares"
    if given:
        return given, "as --sample-rate says"
    return RATE, "assumed; --sample-rate sets another"


def _sides(dims: Sequence[int | None]) -> list[int | None]:
    """Those of one input. A lone side is a waveform's, without a batch."""
    return [side for side in dims[1:] or dims if side != 1]
