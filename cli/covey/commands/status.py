"""`covey status`."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from covey.options import Number, option, report
from covey.remote import Remote, remote_options
from covey.views import devices_text, ensemble_text
from covey_core.errors import CoveyError, NotFound, Unauthorized, Unavailable
from covey_core.pool_routes import named

if TYPE_CHECKING:
    from covey.client import Client


@click.command()
@option("--watch", is_flag=True, help="Refresh until Ctrl-C; with --json, one line each time.")
@option("--interval", type=Number(0.1, 3600), default=1.0, help="Seconds between refreshes.")
@remote_options
def status(remote: Remote, watch: bool, interval: float, as_json: bool) -> None:
    """Show each pool's ensemble and, with the admin token, every device."""
    caller, admin = remote.client(), remote.client(admin=True)
    if not watch:
        report(as_json, *_look(remote, caller, admin))
        return
    with suppress(KeyboardInterrupt):
        while True:
            try:
                value, text = _look(remote, caller, admin)
            except CoveyError as error:
                value, text = {"error": str(error), "code": error.code}, str(error)
            if not as_json:
                click.clear()
            report(as_json, value, f"{time.strftime('%H:%M:%S')}\n{text}")
            time.sleep(interval)


def _look(remote: Remote, caller: "Client", admin: "Client") -> tuple[dict[str, Any], str]:
    devices = None
    ensemble, text = _ensemble(caller, "/v1/ensemble")
    try:
        pools = caller.request("GET", "/v1/pools")
    except NotFound:  # an older coordinator, which serves one
        pools = []
    texts = []
    for pool in pools if pools[1:] and not remote.pool else ():
        pool["ensemble"], said = _ensemble(caller, named("/v1/ensemble", pool["name"]))
        texts.append(f"{pool['name']} ({pool['input']['kind']}, {pool['task']['kind']})\n{said}")
    text = "\n\n".join(texts) or text
    try:
        devices = admin.request("GET", "/v1/admin/devices")
        text += f"\n\n{devices_text(devices, len(pools) > 1)}" if devices else ""
    except Unauthorized:
        text += (
            "\n\nTo see the devices, give the right --admin-token, or the coordinator's --state."
        )
    return {"ensemble": ensemble, "devices": devices, "pools": pools}, text


def _ensemble(caller: "Client", path: str) -> tuple[dict[str, Any] | None, str]:
    try:
        ensemble = caller.request("GET", path)
    except Unavailable as error:
        if error.code not in ("no_pool", "no_devices", "no_quorum"):
            raise
        return None, str(error)
    return ensemble, ensemble_text(ensemble)
