"""The coordinator's own copies of the pool versions that it serves or can roll back to.

With these, editing or removing the pool folder disturbs nothing that is being served. A version
that no folder holds goes into a shared database too, for the coordinators that stand by.
"""

import asyncio
import copy
import logging
import shutil
import threading
import time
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

_FRESH_SECONDS = 3600.0


class PoolCopies:
    """The plain methods read or write files, so call them on a thread."""

    def __init__(self, source: Path | None, folder: Path) -> None:
        self.source = source
        self._folder = folder
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = threading.RLock()
        self._guests: set[object] = set()
        self._fresh: dict[str, tuple[float, set[str]]] = {}  # versions that no policy names yet

    def with_source(self, source: Path | None) -> "PoolCopies":
        """For another deployment. The files are shared, so each is kept once."""
        other = copy.copy(self)
        other.source = source
        return other

    @property
    def folder(self) -> Path:
        return self._folder

    def folder_changed(self, seen: str) -> bool:
        return bool(self.source and not self.absence() and Pool.open(self.source).version != seen)

    def lacking(self, manifest: bytes) -> tuple[Pool, list[str]]:
        """A pool that is being uploaded, and the files still to come. With none, it is kept."""
        pool = self.reserve(Pool(self._folder, manifest))
        if names := self.mend(pool.manifest.files()):
            return pool, names
        return self._commit(pool), []

    def reserve(self, pool: Pool) -> Pool:
        """Keep its files for a while, although no policy names it."""
        self._fresh[pool.version] = time.monotonic() + _FRESH_SECONDS, pool.manifest.files()
        return pool

    def release(self, pool: Pool) -> None:
        self._fresh.pop(pool.version, None)

    def is_expected(self, name: str) -> bool:
        return any(name in files for _, files in list(self._fresh.values()))

    def absence(self) -> str | None:
        if self.source is None or (self.source / MANIFEST).is_file():
            return None
        return f"The pool folder {self.source} is gone, so the coordinator's own copy serves."

    def take_up(self) -> Pool:
        """The pool folder as it is now. Each file must be intact there or here."""
        if self.source is None:
            raise BrokenPool("This pool has no folder here: `covey deploy` sent it.")
        original = Pool.open(self.source)
        kept = self.reserve(Pool(self._folder, original.manifest_json))
        with self.writing():
            for name in sorted(kept.manifest.files()):
                if not _intact(self._folder / name):
                    self._copy(original.checked(name), name)
            return self._commit(kept)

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
                if self.source is None or not _intact(self.source / name):
                    raise BrokenPool(name)
                with self.writing():
                    self._copy(self.source / name, name)
                log.warning("The copy of %s was damaged or missing, and is mended.", name)
            except CoveyError:
                left.append(name)
        return left

    def edited(self, pool: Pool, edit: Callable[[PoolEditor], object]) -> Pool:
        """A new version, which lives here and not in the pool folder."""
        self.mend(pool.manifest.files())
        with self.writing():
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

    async def tidy(self, database: Database, serving: Collection[str]) -> None:
        """Remove what no deployment serves, can roll back to or is about to take up."""
        fresh = dict(self._fresh)
        stored = await database.run(lambda store: store.pool_versions())
        for version, (until, _) in fresh.items():
            if time.monotonic() > until:
                self._fresh.pop(version, None)
        files = await asyncio.to_thread(self._keep_only, {*stored, *serving, *fresh})
        if database.lock and files:
            await database.run(lambda store: store.keep_files(files))

    def _keep_only(self, versions: Collection[str]) -> set[str]:
        if self._guests or not self._lock.acquire(timeout=1):
            return set()  # a long edit is under way, and the next change will tidy
        try:
            fresh = dict(self._fresh)
            files = {f"{version}.json" for version in (*versions, *fresh)}
            files.update(*(names for _, names in fresh.values()))
            with self.writing():
                for path in self._folder.glob("*.json"):
                    if path.name in files:
                        files |= self._manifest(path.stem).manifest.files()
                    else:
                        path.unlink()
                remove_unlisted(self._folder, files)
            return files
        finally:
            self._lock.release()

    def _manifest(self, version: str) -> Pool:
        return Pool(self._folder, (self._folder / f"{version}.json").read_bytes())

    @contextmanager
    def left_alone(self) -> Iterator[None]:
        """While another process adds files that no manifest names yet, nothing is tidied."""
        token = object()
        self._guests.add(token)
        try:
            yield
        finally:
            self._guests.remove(token)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._lock, self.explaining():
            yield

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageFailed(
                f"The coordinator cannot write to {self._folder} ({error.strerror}), so nothing "
                "was changed. Free some space there, or check that it may write."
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
        with self.writing():
            (self._folder / name).parent.mkdir(exist_ok=True)
            write_atomically(self._folder / name, data)

    def _commit(self, pool: Pool) -> Pool:
        self.reserve(pool)
        self._write(f"{pool.version}.json", pool.manifest_json)
        return pool


def _intact(path: Path) -> bool:
    try:
        return sha256_file(path) == path.stem
    except OSError:
        return False
