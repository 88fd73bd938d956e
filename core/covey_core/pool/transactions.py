"""Making and changing a pool's folder so that a crash or an error leaves it as it was.

New files get new names, since a name is a hash; replacing the manifest is the one commit.
"""

import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from covey_core.errors import Conflict
from covey_core.files import replace_durably, write_atomically
from covey_core.locks import locked
from covey_core.pool.editor import PoolEditor, Rules
from covey_core.pool.manifest import POOL_FORMAT, Manifest, data_file, member_file
from covey_core.pool.reading import MANIFEST, Pool


def require_free(folder: Path) -> None:
    """Refuse to make a pool where it would replace anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        what = "already holds a pool" if (folder / MANIFEST).exists() else "is not an empty folder"
        raise Conflict(f"{folder} {what}. Choose another folder, or remove this one first.")


@contextmanager
def new_pool(folder: Path, task: Rules) -> Iterator[PoolEditor]:
    """Build a pool beside `folder`, and move it into place if the block ends without an error."""
    require_free(folder)
    folder = folder.resolve()
    staging = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.tmp")
    staging.mkdir(parents=True)
    try:
        editor = PoolEditor(staging, Manifest(POOL_FORMAT, task.record(), ()), task)
        yield editor
        _commit(editor)
        if folder.exists():
            folder.rmdir()
        replace_durably(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def edit_pool(folder: Path, task_of: Callable[[dict[str, Any]], Rules]) -> Iterator[PoolEditor]:
    """Change a pool, one editor at a time; the change counts if the block ends without an error."""
    Pool.open(folder)
    lock = folder.resolve().with_name(f".{folder.resolve().name}.lock")
    with locked(lock, Conflict(f"Another command is changing {folder}. Wait for it to end.")):
        pool = Pool.open(folder)
        editor = PoolEditor.of(pool, task_of(pool.task))
        try:
            yield editor
            _commit(editor)
        finally:
            remove_unlisted(folder, Pool.open(folder).manifest.files())


def remove_unlisted(folder: Path, keep: set[str]) -> None:
    """Delete the hash-named files that no manifest in use names."""
    for pattern in (member_file("?" * 64), data_file("?" * 64)):
        for path in folder.glob(pattern):
            if path.relative_to(folder).as_posix() not in keep:
                path.unlink()


def _commit(editor: PoolEditor) -> None:
    pool = Pool(editor.folder, editor.manifest_json())
    write_atomically(editor.folder / MANIFEST, pool.manifest_json)
    remove_unlisted(editor.folder, pool.manifest.files())
