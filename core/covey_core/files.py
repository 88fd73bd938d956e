"""Listing, reading and hashing files, and writing them whole or not at all."""

import hashlib
import os
import secrets
from pathlib import Path

from covey_core.errors import BadInput, CoveyError
from covey_core.names import is_stray


def files_under(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Linked folders count too, unless they lead back to one that holds them.

    A folder that cannot be listed stands for its files, so that opening it names the cause.
    """
    if folder.resolve() in above:
        return []
    try:
        paths = sorted(path for path in folder.iterdir() if not is_stray(path.name))
    except OSError:
        return [folder]
    files = []
    for path in paths:
        files += files_under(path, (*above, folder.resolve())) if path.is_dir() else [path]
    return files


def read_utf8(path: Path, advice: str, refusal: type[CoveyError] = BadInput) -> str:
    """A user's text file. NULs give away UTF-16, which may otherwise pass for UTF-8."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise refusal(f"{path} is not UTF-8 text (byte {error.start}). {advice}") from error
    if "\0" in text:
        raise refusal(f"{path} is not UTF-8 text. {advice}")
    return text


def sha256_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        replace_durably(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def replace_durably(source: Path, target: Path) -> None:
    """Rename, and make the rename itself survive a power cut where the system can."""
    source.replace(target)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
