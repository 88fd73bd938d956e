"""`covey export`."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from covey.options import PATH, report
from covey.remote import Remote, local_option, remote_options
from covey_core.errors import BadInput, Conflict

if TYPE_CHECKING:
    from covey_core.pool import Pool
    from covey_core.pool.manifest import Suggestion

_OTHER_FORMATS = (
    ".tflite",
    ".pt",
    ".pth",
    ".h5",
    ".pb",
    ".mlmodel",
    ".engine",
    ".ort",
    ".zip",
    ".tar",
)


@dataclass(frozen=True)
class _Source:
    """`fetch` writes one of the pool's files to a path."""

    manifest: bytes
    policy: "Suggestion | None"
    voters: list[str]
    fetch: Callable[[str, Path], object]


@click.command()
@click.argument("out", type=PATH)
@local_option
@remote_options
def export(remote: Remote, out: Path, local: Path | None, as_json: bool) -> None:
    """Write the served pool as a folder, or its voters as one model if OUT ends in .onnx.

    It holds the retrained heads and the labels that they learnt, and `covey serve` takes the
    folder. The model needs nothing but onnxruntime.
    """
    from covey_core.files import write_atomically

    if out.suffix.lower() in _OTHER_FORMATS:
        raise BadInput(
            f"covey writes no {out.suffix} file. Name a folder, or a file ending in .onnx."
        )
    if out.suffix.lower() != ".onnx":
        source = _local(local) if local else _served(remote)
        pool = _write_pool(source, out)
        text = f"{out} holds {len(pool.members)} members. Serve it with `covey serve`."
        report(as_json, {"pool": str(out), "version": pool.version, "members": pool.names}, text)
        return
    from covey_export.onnx.single_file import single_file

    if out.exists():
        raise Conflict(f"{out} exists. Choose another name, or remove that file first.")
    source = _local(local) if local else _served(remote)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        data = single_file(_write_pool(source, Path(scratch, "pool")), source.voters)
    write_atomically(out, data)
    text = f"{out} holds the vote of {', '.join(source.voters)}, in {len(data) / 1e6:,.1f} MB."
    report(as_json, {"file": str(out), "size": len(data), "members": source.voters}, text)


def _served(remote: Remote) -> _Source:
    from covey_core.pool.manifest import Suggestion

    client = remote.client(admin=True, timeout=600)

    def fetch(name: str, path: Path) -> None:
        path.write_bytes(client.download(f"/v1/admin/export/{name}")[0])

    found = client.request("GET", "/v1/admin/export")
    policy = msgspec.convert(found["policy"], Suggestion)
    return _Source(found["manifest"].encode(), policy, found["voters"], fetch)


def _local(folder: Path) -> _Source:
    from covey_core.pool import Pool
    from covey_server.deployments.ranking import Ranking
    from covey_server.deployments.startup import first_policy

    pool = Pool.open(folder)
    ranking = Ranking(first_policy(pool), pool, "")
    voters = [ranking.members[member].name for member in ranking.wanted]

    def fetch(name: str, path: Path) -> None:
        shutil.copyfile(pool.checked(name), path)

    return _Source(pool.manifest_json, pool.manifest.suggested, voters, fetch)


def _write_pool(source: _Source, out: Path) -> "Pool":
    from covey_core.pool import Pool
    from covey_core.pool.manifest import POOL_FORMAT
    from covey_core.pool.transactions import new_pool
    from covey_tasks import task_of

    with new_pool(out, task_of(Pool(out, source.manifest).task)) as editor:
        pool = Pool(editor.folder, source.manifest)
        for name in sorted(pool.manifest.files()):
            (path := editor.folder / name).parent.mkdir(exist_ok=True)
            source.fetch(name, path)
            pool.checked(name)
        editor.manifest = msgspec.structs.replace(pool.manifest, format=POOL_FORMAT)
        editor.suggest(source.policy)
        editor.adopt_history_labels()
    return Pool.open(out)
