"""The coordinator's own copies of the pool versions that it serves or can roll back to.

With these, editing or removing the pool folder disturbs nothing that is being served. A version
that no folder holds goes into a shared database too, for the coordinators that stand by.
"""

import asyncio
import logging
import shutil
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from covey_core.errors import BrokenPool, CoveyError, StorageFailed
from covey_core.files import replace_durably, sha256_file, write_atomically
from covey_core.pool import MANIFEST, Pool
from covey_core.pool.editor import PoolEditor
from covey_core.pool.transactions import remove_unlisted
from covey_server.storage.database import Database
from covey_tasks import task_of

log = logging.getLogger("covey.store")


class PoolCopies:
    """The plain methods read or write files, so call them on a thread."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.source = source
        self._folder = folder
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = threading.RLock()

    def absence(self) -> str | None:
        if (self.source / MANIFEST).is_file():
            return None
        return f"The pool folder {self.source} is gone, so the coordinator's own copy serves."

    def folder_version(self) -> str:
        return Pool.open(self.source).version

    def take_up(self) -> Pool:
        """The pool folder as it is now. Each file must be intact there or here."""
        original = Pool.open(self.source)
        copy = Pool(self._folder, original.manifest_json)
        with self._writing():
            for name in sorted(copy.manifest.files()):
                if not _intact(self._folder / name):
                    self._copy(original.checked(name), name)
            return self._commit(copy)

    def get(self, version: str) -> Pool:
        path = self._folder / f"{version}.json"
        pool = Pool(self._folder, path.read_bytes()) if path.exists() else None
        if pool is None or pool.version != version:
            raise BrokenPool(f"This coordinator holds no copy of pool version {version}.")
        for name in self.mend(pool.manifest.files()):
            pool.checked(name)
        return pool

    def mend(self, names: Collection[str]) -> list[str]:
        """Copy those that have rotted here from the pool folder again. Gives the ones left."""
        left = []
        for name in sorted(name for name in names if not _intact(self._folder / name)):
            try:
                if not _intact(self.source / name):
                    raise BrokenPool(name)
                with self._writing():
                    self._copy(self.source / name, name)
                log.warning("The copy of %s was damaged or missing, and is mended.", name)
            except CoveyError:
                left.append(name)
        return left

    def edited(self, pool: Pool, edit: Callable[[PoolEditor], object]) -> Pool:
        """A new version, which lives here and not in the pool folder."""
        self.mend(pool.manifest.files())
        with self._writing():
            editor = PoolEditor.of(pool, task_of(pool.task))
            edit(editor)
            return self._commit(Pool(self._folder, editor.manifest_json()))

    async def share(self, database: Database, pool: Pool, source: str) -> None:
        """Store what the version has beyond the folder's version `source`."""
        if database.lock is None or pool.version == source:
            return
        names = pool.manifest.files() | {f"{pool.version}.json"}
        with suppress(OSError):
            names -= self._manifest(source).manifest.files()
        for name in sorted(names - await database.run(lambda store: store.file_names())):
            data = await asyncio.to_thread((self._folder / name).read_bytes)
            await database.run(lambda store, n=name, d=data: store.add_file(n, d))  # type: ignore[misc]

    async def fetch(self, database: Database, version: str) -> Pool:
        """`get`, after taking from a shared database what is lacking here."""

        async def bring(name: str) -> None:
            if data := await database.run(lambda store: store.file(name)):
                await asyncio.to_thread(self._write, name, data)

        with suppress(BrokenPool):
            return await asyncio.to_thread(self.get, version)
        if database.lock:
            await bring(f"{version}.json")
            with suppress(OSError):
                for name in await asyncio.to_thread(
                    self.mend, self._manifest(version).manifest.files()
                ):
                    await bring(name)
        return await asyncio.to_thread(self.get, version)

    async def keep_only(self, database: Database, versions: Collection[str]) -> None:
        files = await asyncio.to_thread(self._keep_only, versions)
        if database.lock:
            await database.run(lambda store: store.keep_files(files))

    def _keep_only(self, versions: Collection[str]) -> set[str]:
        with self._writing():
            files = {f"{version}.json" for version in versions}
            for path in self._folder.glob("*.json"):
                if path.stem in versions:
                    files |= self._manifest(path.stem).manifest.files()
                else:
                    path.unlink()
            remove_unlisted(self._folder, files)
            return files

    def _manifest(self, version: str) -> Pool:
        return Pool(self._folder, (self._folder / f"{version}.json").read_bytes())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except OSError as error:
                raise StorageFailed(
                    f"The coordinator cannot write to {self._folder} ({error.strerror}), so "
                    "nothing was changed. Free some space there, or check that it may write."
                ) from error

    def _copy(self, source: Path, name: str) -> None:
        target = self._folder / name
        target.parent.mkdir(exist_ok=True)
        partial = target.with_suffix(".part")
        try:
            shutil.copyfile(source, partial)
            replace_durably(partial, target)
        finally:
            partial.unlink(missing_ok=True)

    def _write(self, name: str, data: bytes) -> None:
        with self._writing():
            (self._folder / name).parent.mkdir(exist_ok=True)
            write_atomically(self._folder / name, data)

    def _commit(self, pool: Pool) -> Pool:
        self._write(f"{pool.version}.json", pool.manifest_json)
        return pool


def _intact(path: Path) -> bool:
    try:
        return sha256_file(path) == path.stem
    except OSError:
        return False
