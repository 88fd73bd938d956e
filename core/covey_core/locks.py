"""Keeping other processes out of a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def locked(path: Path, refusal: Exception) -> Iterator[None]:
    """Hold a lock file, or raise `refusal` at once if another process does."""
    try:
        held = FileLock(path, timeout=0).acquire()
    except Timeout as error:
        raise refusal from error
    with held:
        yield
