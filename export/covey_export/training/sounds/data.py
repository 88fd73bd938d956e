"""What a folder of sounds says before training: that it is one, and how long a window should be."""

from pathlib import Path

import numpy as np

from covey_core.datasets.labelled import Inputs
from covey_core.datasets.sounds import seems_a_sound
from covey_core.files import files_under
from covey_core.inputs.picture.file_names import seems_a_picture
from covey_core.inputs.sound.decoding import decode
from covey_core.inputs.specs import SoundSpec
from covey_export.onnx.log_mel import RATE

_SECONDS = (1.0, 5.0)
_LOOKED_AT = 50


def holds_sounds(folder: Path) -> bool:
    """More of them than of pictures, which may be their covers or spectrograms."""
    files = list(files_under(folder)) if folder.is_dir() else []
    sounds = sum(map(seems_a_sound, files))
    return sounds > 0 and sounds >= sum(map(seems_a_picture, files))


def window_for(inputs: Inputs) -> SoundSpec:
    """The clips' median length, to half a second, from 1 to 5 s."""
    rows = np.random.default_rng(0).permutation(len(inputs))[:_LOOKED_AT].tolist()
    seconds = np.median([len(decode(inputs[row], RATE)) / RATE for row in rows])
    return SoundSpec(RATE, round(RATE * float(np.clip(round(2 * seconds) / 2, *_SECONDS))))
