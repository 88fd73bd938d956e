"""Reading labelled sounds, which lie in folders as pictures do."""

from pathlib import Path

from covey_core.datasets.labelled import Inputs, Medium, Skipped
from covey_core.datasets.pictures import Dataset, from_folder, unlabelled_in
from covey_core.datasets.splits import Purpose
from covey_core.errors import BadInput
from covey_core.inputs.sound import decoding
from covey_core.inputs.sound.windows import spans_of

_SUFFIXES = (
    *(".wav", ".wave", ".w64", ".aif", ".aiff", ".aifc", ".caf", ".flac", ".ogg", ".oga"),
    *(".opus", ".mp3", ".aac", ".m4a", ".weba", ".webm", ".mka", ".amr", ".3ga"),
)


SOUNDS = Medium(
    "sound",
    "dog/1.wav",
    lambda path: path.suffix.lower() in _SUFFIXES,
    lambda data: spans_of(decoding.decode(data, 16_000), 16_000, 1),
    answer_seconds=3600,  # each of its windows has a deadline of its own
)


def load_sounds(path: Path, purpose: Purpose) -> Dataset:
    return from_folder(_folder(path), purpose, SOUNDS)


def unlabelled_sounds(path: Path) -> tuple[Inputs, list[Skipped]]:
    return unlabelled_in(_folder(path), SOUNDS)


def _folder(path: Path) -> Path:
    decoding.library()
    if not path.is_dir():
        raise BadInput(f"{path} is no folder. Give a folder of sounds, with one folder a class.")
    return path
