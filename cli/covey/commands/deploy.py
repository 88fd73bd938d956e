"""`covey deploy` and `covey undeploy`."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covey.options import PATH, Command, option, report, say
from covey.remote import Remote, admin_path, remote_options
from covey.views import rollout_text
from covey_core.text import some

if TYPE_CHECKING:
    from covey.client import Client
    from covey.client.answers import ServedPool
    from covey_core.pool import Pool

LONGEST_SECONDS = 3600.0


def rollout_options(command: Command) -> Command:
    dry_run = option("--dry-run", is_flag=True, help="Only compare it with what serves.")
    return dry_run(option("--force", is_flag=True, help="Serve it even if clearly worse.")(command))


@click.command()
@click.argument("folder", metavar="POOL", type=PATH)
@rollout_options
@option(
    "--keep-labels/--drop-labels",
    default=None,
    help="Whether it first learns the reviewed labels of the pool that it replaces.  [ask]",
)
@remote_options
def deploy(
    remote: Remote,
    folder: Path,
    dry_run: bool,
    force: bool,
    keep_labels: bool | None,
    as_json: bool,
) -> None:
    """Send a pool to the coordinator, which compares it with the one that it would replace.

    With --pool NAME it replaces that one, or is added under that name. Without, it replaces the
    one named like its folder, or else the default one, if there is one.
    `covey rollback` undoes a replacement.
    """
    from covey_core.pool import Pool
    from covey_core.pool_routes import check_pool_name, name_from

    pool, client = Pool.open(folder), remote.client(admin=True, timeout=LONGEST_SECONDS)
    served = {each.name: each for each in client.pools()}
    own = name_from(Path(os.path.abspath(folder)).name)  # noqa: PTH100 (a link keeps its name)
    name = check_pool_name(remote.pool or (own if own in served else next(iter(served), own)))
    unlike = _unlikeness(pool, served[name]) if name in served else None
    if unlike and name not in (remote.pool, own) and not (force or dry_run):
        raise click.ClickException(
            f"{folder} would replace the pool {name}, but {unlike}. To serve it beside that one, "
            f"give --pool {shlex.quote(own)}; to replace that one, --pool {shlex.quote(name)}."
        )
    body = {"manifest": pool.manifest_json.decode(), "dry_run": dry_run, "force": force}
    if keep_labels is None and _would_drop_labels(client, name, pool):
        keep_labels = _ask_about_labels(name, folder)
    if keep_labels:
        body["keep_labels"] = True
    sent = 0
    result = client.request("PUT", admin_path("pools", name), json=body)
    if result["state"] == "incomplete":
        sent = _upload(client, {file: pool.checked(file) for file in result["missing"]})
        if "resume" in result:  # an older coordinator has none
            body["resume"] = result["resume"]
        result = client.request("PUT", admin_path("pools", name), json=body)
    if result["state"] == "incomplete":
        raise click.ClickException("The coordinator has lost files that were sent. Try again.")
    verb = "replaces" if name in served else "is added as"
    heading = f"{folder} {verb} the pool {name}; {_size(sent)} sent."
    for warning in filter(None, (unlike, name in served and _reordering(pool, served[name]))):
        heading += f"\nWarning: {warning}."
    for note in result.get("notes", []):
        heading += f"\n{note}"
    value = {"name": name, "uploaded_bytes": sent, **result}
    prefix = "Dry run: " if dry_run else ""
    report(as_json, value, f"{prefix}{heading}\n{rollout_text(result)}")


@click.command()
@click.argument("name")
@remote_options
def undeploy(remote: Remote, name: str, as_json: bool) -> None:
    """Stop serving a pool. One that `covey serve` is given returns at its next start."""
    removed = remote.admin("DELETE", "pools", name)
    report(as_json, removed, f"The pool {removed['name']} is no longer served.")


def _would_drop_labels(client: "Client", name: str, new: "Pool") -> bool:
    return any(
        old["name"] == name and old.get("reviewed") and old["version"] != new.version
        for old in client.request("GET", "/v1/pools")
    )


def _ask_about_labels(name: str, folder: Path) -> bool:
    say(f"Warning: the pool {name} has learnt from reviewed labels, and {folder} would drop that.")
    if sys.stdin.isatty():
        return click.confirm("Teach it those labels first?", default=True, err=True)
    say("With --keep-labels, it learns them before it serves.")
    return False


def _unlikeness(new: "Pool", old: "ServedPool") -> str | None:
    """What would surprise the callers of the old pool."""
    from covey_tasks import task_of

    had, columns = _columns(new, old)
    if had and (added := [name for key, name in columns.items() if key not in had]):
        return f"its callers must also send the columns {some(added)}"
    was, now = task_of(old.task), task_of(new.task)
    if was.target and now.target and was.target.casefold() != now.target.casefold():
        return (
            f"it predicts {now.target!r}, not {was.target!r}, and would take over any labels that "
            "the history has for that"
        )
    before, after = set(was.vocabulary()), set(now.vocabulary())
    return "the two have no class in common" if before and after and not before & after else None


def _reordering(new: "Pool", old: "ServedPool") -> str | None:
    had, columns = _columns(new, old)
    if had.keys() == columns.keys() and list(had) != list(columns):
        return (
            "its columns are in another order, so callers of /v2 who send bare numbers must now "
            f"send {some(list(columns.values()))}"
        )
    return None


def _columns(new: "Pool", old: "ServedPool") -> list[dict[str, str]]:
    """The old ones, then the new ones, by their names in lower case."""
    from covey_core.inputs.kinds import kind_of, spec_of

    specs = (spec_of(old.input), new.input)
    return [
        {c.name.casefold(): c.name for c in kind_of(spec).display.fields(spec)} for spec in specs
    ]


def _size(count: int) -> str:
    if count >= 100_000:
        return f"{count / 1e6:,.1f} MB were"
    return f"{count / 1e3:.1f} kB were" if count else "no file had to be"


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
