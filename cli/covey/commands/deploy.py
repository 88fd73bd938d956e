"""`covey deploy` and `covey undeploy`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from covey.options import PATH, Command, json_option, option, report
from covey.remote import Remote, remote_options
from covey.views import rollout_text

if TYPE_CHECKING:
    from covey.client import Client

LONGEST_SECONDS = 3600.0


def rollout_options(command: Command) -> Command:
    dry_run = option("--dry-run", is_flag=True, help="Only compare it with what serves.")
    return dry_run(option("--force", is_flag=True, help="Serve it even if clearly worse.")(command))


@click.command()
@click.argument("folder", metavar="POOL", type=PATH)
@rollout_options
@json_option
@remote_options
def deploy(remote: Remote, folder: Path, dry_run: bool, force: bool, as_json: bool) -> None:
    """Send a pool to the coordinator, which compares it with the one that it would replace.

    With --pool NAME it replaces that one, or is added under that name. Without, it replaces the
    one named like its folder, or else the default one. `covey rollback` undoes a replacement.
    """
    from covey_core.pool import Pool
    from covey_core.pool_routes import check_pool_name, name_from

    pool, client = Pool.open(folder), remote.client(admin=True, timeout=LONGEST_SECONDS)
    names, own = [served.name for served in client.pools()], name_from(folder.absolute().name)
    name = check_pool_name(remote.pool or (own if own in names else names[0]))
    body = {"manifest": pool.manifest_json.decode(), "dry_run": dry_run, "force": force}
    result, sent = client.request("PUT", _path(name), json=body), 0
    if result["state"] == "incomplete":
        sent = _upload(client, {file: pool.checked(file) for file in result["missing"]})
        result = client.request("PUT", _path(name), json=body)
    if result["state"] == "incomplete":
        raise click.ClickException("The coordinator has lost files that were sent. Try again.")
    verb = "replaces" if name in names else "is added as"
    heading = f"{folder} {verb} the pool {name}; {sent / 1e6:,.1f} MB were sent."
    value = {"name": name, "uploaded_bytes": sent, **result}
    report(as_json, value, f"{'Dry run: ' * dry_run}{heading}\n{rollout_text(result)}")


@click.command()
@click.argument("name")
@json_option
@remote_options
def undeploy(remote: Remote, name: str, as_json: bool) -> None:
    """Stop serving a pool. One that `covey serve` is given returns at its next start."""
    removed = remote.client(admin=True).request("DELETE", _path(name))
    report(as_json, removed, f"The pool {removed['name']} is no longer served.")


def _path(name: str) -> str:
    return f"/v1/admin/pools/{quote(name, safe='').replace('.', '%2E')}"


def _upload(client: "Client", files: dict[str, Path]) -> int:
    total = sum(path.stat().st_size for path in files.values())

    def chunks(path: Path, bar: Any) -> Iterator[bytes]:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                yield chunk
                bar.update(len(chunk))

    with click.progressbar(length=total, label="Sending", file=sys.stderr) as bar:
        for name, path in files.items():
            client.request("PUT", f"/v1/admin/files/{name}", content=chunks(path, bar))
    return total
