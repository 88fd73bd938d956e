"""The inputs that are too large for the database, each in a file named after its answer.

A file and its row cannot change in one step. So the files that are about to come or go are noted
first, and after a crash those without a row are removed. All of this blocks: call it on a thread.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path


class InputFiles:
    def __init__(self, state: Path, deployment: str) -> None:
        self._folder = state / "history" / hashlib.sha256(deployment.encode()).hexdigest()[:12]
        self._note = self._folder / "unsettled"

    def path(self, number: int) -> Path:
        return self._folder / f"{number % 251:02x}" / str(number)

    def store(self, inputs: Mapping[int, bytes]) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self.unsettle(inputs)
        for number, data in inputs.items():
            self.path(number).parent.mkdir(exist_ok=True)
            self.path(number).write_bytes(data)

    def make_durable(self, number: int) -> None:
        with suppress(OSError), self.path(number).open("rb+") as file:
            os.fsync(file.fileno())

    def unsettle(self, numbers: Iterable[int]) -> None:
        with suppress(OSError):  # deleting must work on a full disk
            self._note.write_text(" ".join(map(str, numbers)))

    def unsettled(self) -> list[int]:
        with suppress(OSError, ValueError):
            return list(map(int, self._note.read_text().split()))
        return []

    def remove(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            with suppress(OSError):
                self.path(number).unlink()

    def settle(self, without_rows: Iterable[int] = ()) -> None:
        self.remove(without_rows)
        with suppress(OSError):
            self._note.unlink()
