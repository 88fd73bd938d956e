"""`covey reselect`, `covey rollback` and `covey device`."""

import sys
import time
from typing import Any

import click

from covey.commands.progress import scoring_bar
from covey.options import option, policy_options, report, say
from covey.remote import Remote, remote_options
from covey.views import ensemble_text

_SHIPPING_SECONDS = 1000.0


@click.command()
@policy_options
@option("--data", help="First score the pool on these labelled pictures, which are uploaded.")
@option("--take-up", is_flag=True, help="Serve the pool folder, even if it was rolled back.")
@option("--dry-run", is_flag=True, help="Only show what would be chosen.")
@remote_options
def reselect(
    remote: Remote, data: str | None, take_up: bool, dry_run: bool, as_json: bool, **policy: Any
) -> None:
    """Choose the ensemble again, under live traffic. A changed pool folder is taken up."""
    change = {name: value for name, value in policy.items() if value is not None}
    if data and take_up:
        raise click.UsageError("Give --take-up first, and then --data.")
    change |= {"take_up": True} if take_up else {}
    if data and dry_run:
        raise click.UsageError(
            "--dry-run cannot upload. Try `covey pool score` on a copy of the pool."
        )
    if data:
        ensemble = _reselect_on(remote, data, change)
    else:
        route = "preview" if dry_run else "reselect"
        ensemble = remote.admin("POST", route, timeout=_SHIPPING_SECONDS, **change)
    report(as_json, ensemble, ensemble_text(ensemble))


def _reselect_on(remote: Remote, data: str, change: dict[str, Any]) -> Any:
    from covey_core.inputs.kinds import kind_of, spec_of
    from covey_export.named_sets import locate
    from covey_tasks import task_of

    client = remote.client(admin=True, timeout=_SHIPPING_SECONDS)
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
@remote_options
def rollback(remote: Remote, as_json: bool) -> None:
    """Return to the ensemble before the last reselection."""
    ensemble = remote.admin("POST", "rollback", timeout=_SHIPPING_SECONDS)
    report(as_json, ensemble, ensemble_text(ensemble))


@click.group()
def device() -> None:
    """Drain, resume or remove a device, given its name or id."""


@device.command()
@click.argument("key", metavar="DEVICE")
@remote_options
def drain(remote: Remote, key: str, as_json: bool) -> None:
    """Move a device's work to others, so it can be unplugged. Asks first if they cannot take it."""
    warnings = remote.admin("POST", "devices", key, "drain", dry_run=True).get("warnings", [])
    for warning in warnings:
        say(f"Warning: {warning}")
    if warnings and sys.stdin.isatty():
        click.confirm(f"Drain {key} all the same?", abort=True, err=True)
    found = remote.admin("POST", "devices", key, "drain", timeout=_SHIPPING_SECONDS)
    report(as_json, found, f"{found['name']}: {found['state']}")


@device.command()
@click.argument("key", metavar="DEVICE")
@remote_options
def resume(remote: Remote, key: str, as_json: bool) -> None:
    """Put a drained device back to work."""
    found = remote.admin("POST", "devices", key, "resume", timeout=_SHIPPING_SECONDS)
    report(as_json, found, f"{found['name']}: {found['state']}")


@device.command()
@click.argument("key", metavar="DEVICE")
@remote_options
def remove(remote: Remote, key: str, as_json: bool) -> None:
    """Revoke a device's credential, and forget it."""
    found = remote.admin("DELETE", "devices", key)
    report(as_json, found, f"{found['name']}: removed")
