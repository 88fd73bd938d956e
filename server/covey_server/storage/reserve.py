"""A little of the state folder's disk, held back for when it is full.

Even deleting a row needs room for a moment, and so does starting. Such work borrows the reserve.
"""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

RESERVE_BYTES = 4 << 20


class Reserve:
    def __init__(self, state: Path) -> None:
        self._path = state / "reserve"
        self._lock = threading.RLock()
        self._borrowers = 0

    def is_needed(self) -> bool:
        return shutil.disk_usage(self._path.parent).free < RESERVE_BYTES

    def refill(self) -> None:
        """As far as there is room. Random bytes, since a file system may compress."""
        with self._lock, suppress(OSError):
            if not self._borrowers:
                with self._path.open("ab", buffering=0) as file:
                    file.write(os.urandom(max(0, RESERVE_BYTES - file.tell())))

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with self._lock:
            self._borrowers += 1
            if self.is_needed():
                self._path.unlink(missing_ok=True)
        try:
            yield
        finally:
            with self._lock:
                self._borrowers -= 1
                self.refill()
