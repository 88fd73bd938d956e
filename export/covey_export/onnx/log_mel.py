"""Log-mel features as ONNX nodes. They are part of a member's file, and training runs them too."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx

from covey_core.arrays import Array
from covey_export.onnx.building import Builder, batch

RATE = 16_000


@dataclass(frozen=True)
class Mel:
    """`frame` and `hop` are in samples. The result is log(max(energy + `offset`, `floor`)).

    `kaldi` takes each frame's mean away, stresses high notes, and has a symmetric window.
    """

    bands: int
    frame: int
    hop: int
    fft: int
    low: float
    high: float
    power: Literal[1, 2] = 2
    offset: float = 0.0
    floor: float = 1e-10
    scale: Literal["htk", "slaney"] = "htk"
    kaldi: bool = False

    def frames(self, samples: int) -> int:
        return 1 + (samples - self.frame) // self.hop


OWN = Mel(64, 512, 320, 512, 50, 7200)
"""It ends below the notes that resamplers and lossy formats treat each in their own way."""

YAMNET = Mel(64, 400, 160, 512, 125, 7500, power=1, offset=0.001)
AST = Mel(128, 400, 160, 512, 20, 8000, floor=1.1920929e-07, kaldi=True)
WHISPER = Mel(80, 400, 160, 400, 0, 8000, scale="slaney")


def log_mel(builder: Builder, samples: str, mel: Mel) -> str:
    """From N×samples to N×frames×bands."""
    by = builder.by
    filters = _filters(mel)
    used = np.flatnonzero(filters.any(axis=1))
    # A runtime multiplies these out as it loads the file, which spares the file a megabyte.
    turns = by("MatMul", builder.floats(used[:, None]), np.arange(mel.frame)[None])
    turns = builder.op("Mod", turns, builder.floats(mel.fft), fmod=1)
    angles = by("Mul", turns, 2 * np.pi / mel.fft)
    waves = builder.op("Concat", builder.op("Cos", angles), builder.op("Sin", angles), axis=0)
    waves = by("Mul", waves, np.hanning(mel.frame + (not mel.kaldi))[: mel.frame])
    if mel.kaldi:
        stress = np.eye(mel.frame) - 0.97 * np.eye(mel.frame, k=-1)
        stress[0, 0] = 0.03
        waves = by("MatMul", waves, stress - stress.mean(axis=1, keepdims=True))
    kernels = builder.reshape(waves, [-1, 1, mel.frame])
    x = builder.op("Conv", builder.reshape(samples, [0, 1, -1]), kernels, strides=[mel.hop])
    x = builder.reshape(builder.op("Mul", x, x), [0, 2, len(used), -1])
    x = builder.op("ReduceSum", x, builder.constant([1]), keepdims=0)
    x = builder.op("Transpose", x if mel.power == 2 else builder.op("Sqrt", x), perm=[0, 2, 1])
    x = by("Add", by("MatMul", x, filters[used]), mel.offset)
    return builder.op("Log", by("Max", x, mel.floor))


def alone(mel: Mel, samples: int) -> onnx.ModelProto:
    builder = Builder()
    found = batch(log_mel(builder, "sound", mel), mel.frames(samples), mel.bands)
    return builder.model(batch("sound", samples), found)


def with_front_end(model: onnx.ModelProto, mel: Mel, samples: int) -> onnx.ModelProto:
    """A model of N×frames×bands becomes one of waveforms."""
    builder = Builder(model.graph)
    builder.include(model, log_mel(builder, "sound", mel))
    return builder.model(batch("sound", samples), *model.graph.output)


def _filters(mel: Mel) -> Array:
    """Triangles, frequencies × bands."""
    hertz = np.arange(mel.fft // 2 + 1) * RATE / mel.fft
    if mel.scale == "htk":
        places = np.log1p(hertz / 700)
        edges = np.linspace(np.log1p(mel.low / 700), np.log1p(mel.high / 700), mel.bands + 2)
        heights = np.ones(mel.bands)
    else:  # linear up to 1 kHz, which is 15 mel; each triangle has the same area
        step = np.log(6.4) / 27
        mels = np.linspace(mel.low * 0.015, 15 + np.log(mel.high / 1000) / step, mel.bands + 2)
        places, edges = hertz, np.where(mels < 15, mels / 0.015, 1000 * np.exp(step * (mels - 15)))
        heights = 2 / (edges[2:] - edges[:-2])
    rising = (places[:, None] - edges[:-2]) / np.diff(edges)[:-1]
    falling = (edges[2:] - places[:, None]) / np.diff(edges)[1:]
    filters: Array = np.maximum(0, np.minimum(rising, falling)) * heights
    return filters
