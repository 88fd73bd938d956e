"""`covey token`."""

import re
from contextlib import closing
from datetime import datetime
from typing import Any
from urllib.parse import quote

import click

from covey.options import STATE, option, report, say
from covey.remote import Remote, remote_options
from covey_core.text import table

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


@click.command()
@option("--ttl", default="24h", help="How long devices may join with it: 30m, 7d; 0 is for ever.")
@option("--list", "show", is_flag=True, help="List the tokens made so far.")
@option("--revoke", metavar="ID", help="Let no further device join with this token.")
@remote_options
def token(remote: Remote, ttl: str, show: bool, revoke: str | None, as_json: bool) -> None:
    """Make a join token, and the line to paste on a device.

    Standard output holds only the token. One token serves any number of devices.
    """
    if show:
        found = _call(remote, "GET", "listing")
        rows = [(t["id"], t["state"], _when(t["created"]), _when(t["expires"])) for t in found]
        report(as_json, found, table(["id", "state", "made", "expires"], rows))
    elif revoke:
        from covey_core.link.join_token import JoinToken

        token_id = JoinToken.decode(revoke).id if revoke.startswith("covey") else revoke
        revoked = _call(remote, "DELETE", "revoke", token_id)
        report(as_json, revoked, f"Token {token_id} is revoked. Devices that have joined stay.")
    else:
        made = _call(remote, "POST", "issue", _seconds(ttl))
        report(as_json, made, made["token"])
        if not as_json:
            say(f"\nTo install the agent on a device and join, paste there:\n\n{made['install']}\n")
        for warning in made["warnings"]:
            say(f"Warning: {warning}")


def _call(remote: Remote, method: str, function: str, *arguments: Any) -> Any:
    """On the state folder's database, which works while the coordinator is down; else by REST."""
    from covey_core.coordinator_state import read_note

    state = remote.state or STATE
    note = read_note(state)
    if remote.url or (note is None and remote.state is None and remote.admin_token):
        path = f"/{quote(arguments[0], safe='')}" if method == "DELETE" else ""
        body = {"ttl_seconds": arguments[0]} if method == "POST" else None
        return remote.client(admin=True).request(method, f"/v1/admin/tokens{path}", json=body)
    if note is None:
        raise click.ClickException(
            f"No coordinator has run on {state}. Start `covey serve` first, and give the same "
            "--state."
        )

    from covey_server.devices import tokens
    from covey_server.storage.database import Database

    with closing(Database(note.database, state)) as database:
        return database.set_up(lambda store: getattr(tokens, function)(store, *arguments))


def _seconds(ttl: str) -> float:
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhd]?)", ttl.strip().lower())
    if not found:
        raise click.BadParameter(
            "write it as 90s, 30m, 24h or 7d, or 0 for ever.", param_hint="--ttl"
        )
    return float(found[1]) * _SECONDS[found[2]]


def _when(moment: float | None) -> str:
    return "never" if moment is None else f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}"
