"""Finding the pictures in a folder, and telling when a new one has been written to its end.

It polls, since a network share, where cameras often write, gives no notice of changes.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from covey_core.errors import Unavailable
from covey_core.files import files_under
from covey_core.inputs.kinds import INPUT_KINDS

_LOOKS_BEFORE_DAMAGED = 10

Stamp = tuple[int, int, int]


def pictures_in(folder: Path) -> dict[str, Stamp]:
    """Each picture or sound at any depth, with its time of change, size and inode."""
    found = {}
    for path in files_under(folder):
        with suppress(OSError):  # gone since the listing
            facts = path.stat() if path.exists() else path.lstat()
            stamp = (facts.st_mtime_ns, facts.st_size, facts.st_ino)
            if _is_picture(path, stamp):
                found[str(path)] = stamp
    return found


@lru_cache(maxsize=100_000)
def _is_picture(path: Path, _stamp: Stamp) -> bool:
    """A folder that cannot be listed may hold pictures, so it gets an error in their place."""
    media = (kind.data.medium for kind in INPUT_KINDS.values() if kind.data.medium)
    return any(medium.seems_one(path) for medium in media) or path.is_dir()


@dataclass
class _Seen:
    stamp: Stamp
    looks: int = 0  # since it last changed
    due: int | None = 1  # after so many looks; None once it is done with


class WatchedFolder:
    def __init__(self, path: Path, new_only: bool) -> None:
        self._path = path
        there = pictures_in(path) if new_only else {}
        self._seen = {name: _Seen(stamp, due=None) for name, stamp in there.items()}

    def look(self) -> list[str]:
        """The pictures that have stopped changing and are not done with, oldest first."""
        found = pictures_in(self._path)
        if not self._path.is_dir():
            raise Unavailable(f"The folder {self._path} is gone.", "folder_unavailable")
        before, self._seen = self._seen, {}
        for name, stamp in found.items():
            seen = before.get(name)
            if seen and seen.stamp == stamp:
                seen.looks += 1
            else:
                seen = _Seen(stamp)
            self._seen[name] = seen
        due = [(s.stamp[0], n) for n, s in self._seen.items() if s.due and s.looks >= s.due]
        return [name for _, name in sorted(due)]

    def postpone(self, name: str) -> bool:
        """Wait longer for a file that is no picture yet, unless that has been tried."""
        seen = self._seen[name]
        if seen.looks >= _LOOKS_BEFORE_DAMAGED and seen.due == _LOOKS_BEFORE_DAMAGED:
            return False
        seen.due = _LOOKS_BEFORE_DAMAGED
        return True

    def done(self, name: str) -> None:
        self._seen[name].due = None
