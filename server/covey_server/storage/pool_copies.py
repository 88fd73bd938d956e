"""The coordinator's own copies of the pool versions that it serves or can roll back to.

With these, editing or removing the pool folder disturbs nothing that is being served.
"""

import shutil
import threading
from collections.abc import Collection
from pathlib import Path

from covey_core.errors import BrokenPool
from covey_core.files import write_atomically
from covey_core.pool import Pool
from covey_core.pool.editor import PoolEditor, remove_unlisted
from covey_core.pool.samples import Samples
from covey_core.pool.scoring import Progress


class Pools:
    """Every method reads or writes files, so call them on a thread."""

    def __init__(self, source: Path, state: Path) -> None:
        self.source = source
        self._folder = state / "pools"
        self._folder.mkdir(exist_ok=True)
        self._writing = threading.Lock()

    def take_up(self) -> Pool:
        """Check the pool folder as it is now, and copy what is new or has rotted here."""
        original = Pool.open(self.source)
        original.verify()
        copy = Pool(self._folder, original.manifest_json)
        with self._writing:
            for name in copy.manifest.files():
                try:
                    copy.checked(name)
                except BrokenPool:
                    (self._folder / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(self.source / name, self._folder / name)
            return self._commit(copy)

    def get(self, version: str) -> Pool:
        path = self._folder / f"{version}.json"
        if not path.exists():
            raise BrokenPool(f"This coordinator holds no copy of pool version {version}.")
        pool = Pool(self._folder, path.read_bytes())
        pool.verify()
        return pool

    def rescored(self, pool: Pool, samples: Samples, progress: Progress) -> Pool:
        """The same members, scored on other samples."""
        with self._writing:
            editor = PoolEditor.of(pool)
            editor.set_samples(samples, progress)
            return self._commit(Pool(self._folder, editor.manifest_json()))

    def keep_only(self, versions: Collection[str]) -> None:
        with self._writing:
            files: set[str] = set()
            for path in self._folder.glob("*.json"):
                if path.stem in versions:
                    files |= Pool(self._folder, path.read_bytes()).manifest.files()
                else:
                    path.unlink()
            remove_unlisted(self._folder, files)

    def _commit(self, pool: Pool) -> Pool:
        write_atomically(self._folder / f"{pool.version}.json", pool.manifest_json)
        return pool
