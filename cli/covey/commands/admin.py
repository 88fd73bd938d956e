"""`covey reselect`, `covey rollback` and `covey device`."""

import sys
import time
from typing import TYPE_CHECKING, Any

import click

from covey.commands.progress import scoring_bar
from covey.options import json_option, option, policy_options, report, say
from covey.remote import Remote, admin_path, remote_options
from covey.views import ensemble_text

if TYPE_CHECKING:
    from covey.client import Client

_SHIPPING_SECONDS = 1000.0


@click.command()
@policy_options
@option("--data", help="First score the pool on these labelled pictures, which are uploaded.")
@option("--take-up", is_flag=True, help="Serve the pool folder, even if it was rolled back.")
@option("--dry-run", is_flag=True, help="Only show what would be chosen.")
@json_option
@remote_options
def reselect(
    remote: Remote, data: str | None, take_up: bool, dry_run: bool, as_json: bool, **policy: Any
) -> None:
    """Choose the ensemble again, under live traffic. A changed pool folder is taken up."""
    client = remote.client(admin=True, timeout=_SHIPPING_SECONDS)
    change = {name: value for name, value in policy.items() if value is not None}
    if data and take_up:
        raise click.UsageError("Give --take-up first, and then --data.")
    change |= {"take_up": True} if take_up else {}
    if data and dry_run:
        raise click.UsageError(
            "--dry-run cannot upload. Try `covey pool score` on a copy of the pool."
        )
    if data:
        ensemble = _reselect_on(client, data, change)
    else:
        ensemble = client.request(
            "POST", f"/v1/admin/{'preview' if dry_run else 'reselect'}", json=change
        )
    report(as_json, ensemble, ensemble_text(ensemble))


def _reselect_on(client: "Client", data: str, change: dict[str, Any]) -> Any:
    from covey_core.inputs.kinds import kind_of, spec_of
    from covey_export.named_sets import locate
    from covey_tasks import task_of

    ensemble = client.ensemble()
    task, spec = task_of(ensemble.task), spec_of(ensemble.input)
    kind = kind_of(spec)
    kind.requests.check_upload()
    found = task.data.read_data(locate(data, test=True), spec, choosing=True)
    labels = task.data.read_labels(found.labels)
    if labels.ndim > 1:
        raise click.ClickException(
            "--data uploads one class a file, and these labels are more. Use `covey pool score`, "
            "then `covey deploy`."
        )
    for note in (*found.notes, *found.skipped):
        say(str(note))
    sent = (kind.samples.as_sent(item, spec) for item in found.inputs)
    # Fields carry the label's number: a form's field name cannot hold every character.
    files = [
        (f"#{label}", (f"{row}", kind.samples.compact(item)))
        for row, (item, label) in enumerate(zip(sent, labels, strict=True))
        if isinstance(item, bytes)
    ]
    job = client.request("POST", "/v1/admin/samples", params=change, files=files)
    with scoring_bar(job["total"]) as bar:
        while job["state"] in ("scoring", "shipping"):
            time.sleep(0.25)
            job = client.request("GET", "/v1/admin/samples")
            bar.total = job["total"]
            bar.update(job["done"] - bar.n)
    for warning in job["warnings"]:
        say(f"Warning: {warning}")
    if job["state"] == "failed":
        raise click.ClickException(job["error"])
    return job["ensemble"]


@click.command()
@json_option
@remote_options
def rollback(remote: Remote, as_json: bool) -> None:
    """Return to the ensemble before the last reselection."""
    client = remote.client(admin=True, timeout=_SHIPPING_SECONDS)
    ensemble = client.request("POST", "/v1/admin/rollback")
    report(as_json, ensemble, ensemble_text(ensemble))


@click.group()
def device() -> None:
    """Drain, resume or remove a device, given its name or id."""


def _call(remote: Remote, method: str, *parts: str, **body: bool) -> Any:
    client = remote.client(admin=True, timeout=_SHIPPING_SECONDS)
    return client.request(method, admin_path("devices", *parts), json=body or None)


@device.command()
@click.argument("key", metavar="DEVICE")
@json_option
@remote_options
def drain(remote: Remote, key: str, as_json: bool) -> None:
    """Move a device's work to others, so it can be unplugged. Asks first if they cannot take it."""
    warnings = _call(remote, "POST", key, "drain", dry_run=True).get("warnings", [])
    for warning in warnings:
        say(f"Warning: {warning}")
    if warnings and sys.stdin.isatty():
        click.confirm(f"Drain {key} all the same?", abort=True, err=True)
    found = _call(remote, "POST", key, "drain")
    report(as_json, found, f"{found['name']}: {found['state']}")


@device.command()
@click.argument("key", metavar="DEVICE")
@json_option
@remote_options
def resume(remote: Remote, key: str, as_json: bool) -> None:
    """Put a drained device back to work."""
    found = _call(remote, "POST", key, "resume")
    report(as_json, found, f"{found['name']}: {found['state']}")


@device.command()
@click.argument("key", metavar="DEVICE")
@json_option
@remote_options
def remove(remote: Remote, key: str, as_json: bool) -> None:
    """Revoke a device's credential, and forget it."""
    found = _call(remote, "DELETE", key)
    report(as_json, found, f"{found['name']}: removed")
