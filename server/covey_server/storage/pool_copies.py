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
from dataclasses import dataclass, field
from pathlib import Path

from covey_core.errors import BrokenPool, CoveyError, NotFound, StorageFailed
from covey_core.files import replace_durably, sha256_file, write_atomically
from covey_core.pool import MANIFEST, Pool
from covey_core.pool.editor import PoolEditor
from covey_core.pool.transactions import remove_unlisted
from covey_server.storage.database import Database
from covey_tasks import task_of

log = logging.getLogger("covey.store")

_RESERVED_SECONDS = 3600.0
_UNFINISHED = ("tmp*", ".*.tmp", "*/.*.tmp", "*/*.part")


@dataclass
class _Shared:
    """What all deployments' views of the folder have in common."""

    reserved: dict[Pool, float] = field(default_factory=dict)  # until when; no policy names them
    other_writers: int = 0
    releases: int = 0
    tidied: int = 0  # the count of releases at the last tidying
    started: float = field(default_factory=time.time)


class PoolCopies:
    """The plain methods read or write files, so call them on a thread."""

    def __init__(self, source: Path | None, folder: Path) -> None:
        self.source = source
        self.folder = folder
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = threading.RLock()
        self._shared = _Shared()

    def with_source(self, source: Path | None) -> "PoolCopies":
        """For another deployment. The files are shared, so each is kept once."""
        other = copy.copy(self)
        other.source = source
        return other

    def folder_changed(self, seen: str) -> bool:
        return bool(self.source and not self.absence() and Pool.open(self.source).version != seen)

    def admit(self, pool: Pool) -> list[str]:
        """Reserve a pool of this folder, and give the files that it lacks. With none, keep it."""
        with self._lock:  # no tidying is halfway through its files
            self._reserve(pool)
        missing = self.mend(pool.manifest.files())
        if not missing:
            self._commit(pool)
        return missing

    def _reserve(self, pool: Pool) -> None:
        """Keep its files until it is released, or for an hour, although no policy names it."""
        self._shared.reserved[pool] = time.monotonic() + _RESERVED_SECONDS

    def release(self, pool: Pool) -> None:
        if self._shared.reserved.pop(pool, None):
            self._shared.releases += 1

    def holds(self, pool: Pool) -> bool:
        return pool in self._shared.reserved

    def require_expected(self, name: str) -> None:
        if not any(name in pool.manifest.files() for pool in list(self._shared.reserved)):
            raise NotFound(
                "No pool that is being deployed has this file: its manifest was not sent first, "
                "or an undeploy has cancelled it."
            )

    def among(self, versions: Collection[str]) -> list[Pool]:
        """Those of these versions whose manifests are here."""
        found = []
        for version in versions:
            with suppress(OSError, BrokenPool):
                found.append(self._manifest(version))
        return found

    def absence(self) -> str | None:
        if self.source is None or (self.source / MANIFEST).is_file():
            return None
        return f"The pool folder {self.source} is gone, so the coordinator's own copy serves."

    def take_up(self) -> Pool:
        """The pool folder as it is now. Each file must be intact there or here."""
        if self.source is None:
            raise BrokenPool("This pool has no folder here: `covey deploy` sent it.")
        original = Pool.open(self.source)
        kept = Pool(self.folder, original.manifest_json)
        with self.writing():
            for name in sorted(kept.manifest.files()):
                if not _intact(self.folder / name):
                    self._copy(original.checked(name), name)
            return self._commit(kept)

    def get(self, version: str) -> Pool:
        pool = self._manifest(version) if (self.folder / f"{version}.json").exists() else None
        if pool is None or pool.version != version:
            raise BrokenPool(f"This coordinator holds no copy of pool version {version}.")
        for name in self.mend(pool.manifest.files()):
            pool.checked(name)
        return pool

    def mend(self, names: Collection[str]) -> list[str]:
        """Copy those that have rotted here from the pool folder again. Gives the ones left."""
        left = []
        for name in sorted(name for name in names if not _intact(self.folder / name)):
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
            return self._commit(Pool(self.folder, editor.manifest_json()))

    async def share(self, database: Database, pool: Pool, source: str) -> None:
        """Store what the version has beyond the folder's version `source`."""
        if database.lock is None or pool.version == source:
            return
        names = pool.manifest.files() | {f"{pool.version}.json"}
        with suppress(OSError):
            names -= self._manifest(source).manifest.files()
        for name in sorted(names - await database.run(lambda store: store.file_names())):
            data = await asyncio.to_thread((self.folder / name).read_bytes)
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

    def is_untidy(self) -> bool:
        for pool, until in list(self._shared.reserved.items()):
            if time.monotonic() > until:
                self.release(pool)
        return self._shared.tidied != self._shared.releases

    async def tidy(self, database: Database, serving: Collection[str]) -> None:
        """Remove what no deployment serves, can roll back to or is about to take up."""
        releases = self._shared.releases
        stored = await database.run(lambda store: store.pool_versions())
        files = await asyncio.to_thread(self._keep_only, {*stored, *serving}, releases)
        if database.lock and files is not None:
            await database.run(lambda store: store.keep_files(files))

    def _keep_only(self, versions: Collection[str], releases: int) -> set[str] | None:
        """Gives the files that stay; or None, if now is no time to tidy."""
        shared = self._shared
        if shared.other_writers or not self._lock.acquire(timeout=1):
            return None
        try:
            reserved = list(shared.reserved)
            if shared.releases != releases:
                return None  # one may have been stored after `versions` was read
            shared.tidied = releases
            files = {f"{version}.json" for version in (*versions, *(p.version for p in reserved))}
            files.update(*(pool.manifest.files() for pool in reserved))
            with self.explaining():
                for path in self.folder.glob("*.json"):
                    if path.name in files:
                        files |= self._manifest(path.stem).manifest.files()
                    else:
                        path.unlink()
                remove_unlisted(self.folder, files)
                self._remove_unfinished(max(shared.started, time.time() - _RESERVED_SECONDS))
            return files
        finally:
            self._lock.release()

    def _remove_unfinished(self, before: float) -> None:
        """What a process that was killed left half done."""
        for path in (path for pattern in _UNFINISHED for path in self.folder.glob(pattern)):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime >= before:
                    continue
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()

    def _manifest(self, version: str) -> Pool:
        return Pool(self.folder, (self.folder / f"{version}.json").read_bytes())

    @contextmanager
    def left_alone(self) -> Iterator[None]:
        """While another process adds files that no manifest names yet, nothing is tidied."""
        self._shared.other_writers += 1
        try:
            yield
        finally:
            self._shared.other_writers -= 1
            self._shared.releases += 1  # whatever it wrote may be left over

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
                f"The coordinator cannot write to {self.folder} ({error.strerror}), so nothing "
                "was changed. Free some space there, or check that it may write."
            ) from error

    def _copy(self, source: Path, name: str) -> None:
        target = self.folder / name
        target.parent.mkdir(exist_ok=True)
        partial = target.with_suffix(".part")
        try:
            shutil.copyfile(source, partial)
            replace_durably(partial, target)
        finally:
            partial.unlink(missing_ok=True)

    def _write(self, name: str, data: bytes) -> None:
        with self.writing():
            (self.folder / name).parent.mkdir(exist_ok=True)
            write_atomically(self.folder / name, data)

    def _commit(self, pool: Pool) -> Pool:
        self._reserve(pool)
        if not any(kept.version == pool.version for kept in self.among([pool.version])):
            self._write(f"{pool.version}.json", pool.manifest_json)
        return pool


def _intact(path: Path) -> bool:
    try:
        return sha256_file(path) == path.stem
    except OSError:
        return False
