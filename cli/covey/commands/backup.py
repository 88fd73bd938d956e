"""`covey backup` and `covey restore`."""

import os
import shlex
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import click

from covey.options import PATH, STATE, json_option, option, report, secret_option
from covey.remote import Remote, remote_options
from covey_core.files import replace_durably


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@remote_options
def backup(remote: Remote, file: Path, as_json: bool) -> None:
    """Save pools, labels, history, cameras, sensors and devices in one file, while serving.

    The file holds secrets: the fleet's key, the admin token, and cameras' passwords.
    """
    if file.exists() and file.stat().st_size and not _is_backup(file):
        raise click.ClickException(f"{file} is no earlier backup, so it stays. Give another name.")
    if not file.absolute().parent.is_dir():
        raise click.ClickException(f"There is no folder {file.parent}.")
    partial = file.with_name(f".{file.name}.part")
    partial.unlink(missing_ok=True)
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as output:
            output.writelines(_chunks(remote))
            output.flush()
            os.fsync(output.fileno())
        if not _is_backup(partial):
            raise click.ClickException("What came is no whole backup. Is the coordinator running?")
        replace_durably(partial, file)
    finally:
        partial.unlink(missing_ok=True)
    size = file.stat().st_size
    text = (
        f"Saved {file} ({size / 1e6:,.1f} MB). Guard it: it holds secrets, such as the fleet's key "
        "and cameras' passwords, and all kept inputs."
    )
    report(as_json, {"file": str(file), "bytes": size, "holds_secrets": True}, text)


def _is_backup(file: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return "covey-backup.json" in archive.namelist()
    return False


def _chunks(remote: Remote) -> Iterator[bytes]:
    """From the state folder itself if no coordinator runs there, as before an upgrade."""
    from covey_core.coordinator_state import read_note

    state = remote.state or STATE
    if not remote.url and (note := read_note(state)):
        from covey_server.coordinator.backup import backup_chunks
        from covey_server.storage.database import Database
        from covey_server.storage.state_lock import StateInUse, sole_use

        with suppress(StateInUse), sole_use(state), closing(Database(note.database, state)) as db:
            yield from backup_chunks(db, state, None)
            return
    yield from remote.client(admin=True, timeout=600).chunks_of("/v1/admin/backup")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@option("--state", type=PATH, default=STATE, help="The state folder to make.")
@secret_option("--database", "Restore into this postgresql:// URL, in place of SQLite.")
@option("--force", is_flag=True, help="Replace the state that is there.")
@json_option
def restore(file: Path, state: Path, database: str | None, force: bool, as_json: bool) -> None:
    """Make a coordinator's state from a backup. At the same address, its devices then return."""
    from covey_server.coordinator import restore as restoring

    contents = restoring.restore(file, state, database, force)
    command = "covey serve" if state == STATE else f"covey serve --state {shlex.quote(str(state))}"
    text = (
        f"Restored the backup of {datetime.fromtimestamp(contents.made):%Y-%m-%d %H:%M}. Start "
        f"`{command}` with {'this --database and ' if database else ''}the flags that it had, "
        "such as --host and --history. It needs no pool's folder."
    )
    report(as_json, {"state": str(state), "made": contents.made}, text)
