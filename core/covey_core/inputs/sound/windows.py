"""Cutting a sound into the windows that members take."""

import math
from collections.abc import Sequence

import numpy as np

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.inputs.base import Span

SILENCE = 1e-3  # a swing of 60 dB below full scale
_FAINT = 1e-2  # 40 dB below the sound's loudest window
_SPARE = 1.05  # lossy formats pad a clip's end


def spans_of(samples: Array, rate: int, seconds: float) -> list[Span]:
    """Windows that overlap by half or more and cover the sound, less those that are silent."""
    size = min(len(samples), round(seconds * rate))
    beyond = len(samples) - size
    count = math.ceil(2 * (len(samples) / size - _SPARE)) + 1
    starts = np.linspace(0, beyond, count).astype(int).tolist()
    swings = [float(np.ptp(samples[start : start + size])) / 2 for start in starts]
    if max(swings) < SILENCE:
        raise BadInput(
            "The sound is silent: it stays 60 dB below full scale. Check the microphone's gain.",
            "silent",
        )
    least = max(SILENCE, _FAINT * max(swings))
    return [
        Span(start / rate, (start + size) / rate)
        for start, swing in zip(starts, swings, strict=True)
        if swing >= least
    ]


def cut(samples: Array, rate: int, spans: Sequence[Span], size: int) -> Array:
    """A row of `size` samples for each span."""
    parts = (samples[round(span.start * rate) : round(span.end * rate)] for span in spans)
    return np.stack([_fitted(part, size, rate) for part in parts])


def _fitted(part: Array, size: int, rate: int) -> Array:
    """A longer part gives its loudest stretch. A shorter one is repeated, at most once a second,
    so that a click does not become a buzz."""
    if len(part) > size:
        energy = np.cumsum(np.square(part, dtype=np.float64))
        start = int((energy[size:] - energy[:-size]).argmax())
        return part[start : start + size]
    return np.resize(np.pad(part, (0, max(0, rate - len(part)))), size)
