"""The folder of checkpoints beside a pool that is being trained."""

import hashlib
import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from covey_core.arrays import Array
from covey_core.errors import Conflict
from covey_core.files import write_atomically
from covey_core.locks import locked
from covey_export.training.pictures.fitting import FEATURES, LABELS, PICTURES

_RUN_FORMAT = 2
_STAMP, _LOCK = "run", "lock"


def is_older_run(out: Path) -> bool:
    """Whether the run to resume is of format 1, which held out a share of every class."""
    stamp = _folder_of(out) / _STAMP
    return stamp.is_file() and stamp.read_bytes().startswith(b"1 ") and _has_begun(stamp.parent)


@contextmanager
def work_folder(
    out: Path, pictures: Array, labels: Array, settings: str, say: Callable[[str], None]
) -> Iterator[Path]:
    """Only the same run may resume it, one at a time. It is removed once the block succeeds."""
    folder = _folder_of(out)
    if folder.exists() and not (folder / _STAMP).exists() and any(folder.iterdir()):
        raise Conflict(f"{folder} is in the way: covey keeps checkpoints there. Move it first.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _STAMP).touch()
    with locked(
        folder / _LOCK, Conflict(f"Another command is training {out}. Wait for it to end.")
    ):
        _resume_or_fill(folder, pictures, labels, settings, say)
        yield folder
    shutil.rmtree(folder)


def _folder_of(out: Path) -> Path:
    return out.resolve().with_name(out.resolve().name + ".training")


def _has_begun(folder: Path) -> bool:
    return any(folder.glob("*.pt")) or any(folder.glob("*.onnx"))


def _resume_or_fill(
    folder: Path, pictures: Array, labels: Array, settings: str, say: Callable[[str], None]
) -> None:
    digest = hashlib.sha256(settings.encode())
    digest.update(pictures.data)
    digest.update(labels.data)
    expected = f"{_RUN_FORMAT} {digest.hexdigest()}\n".encode()
    if (folder / _STAMP).read_bytes() in (expected, b"1" + expected[1:]):
        say(f"Resuming from {folder}.")
        return
    if _has_begun(folder):
        raise Conflict(
            f"{folder} holds an unfinished run with other data or settings. "
            "Repeat that command to resume it, or remove the folder to start afresh."
        )
    write_atomically(folder / _STAMP, b"")
    (folder / FEATURES).unlink(missing_ok=True)
    for name, array in ((PICTURES, pictures), (LABELS, labels)):
        buffer = io.BytesIO()
        np.save(buffer, array)
        write_atomically(folder / name, buffer.getvalue())
    write_atomically(folder / _STAMP, expected)
