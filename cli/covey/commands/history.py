"""`covey history`, `covey label` and `covey retrain`."""

import re
import shlex
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from covey.commands.deploy import rollout_options
from covey.options import PATH, option, report, say
from covey.remote import Remote, pages, remote_options
from covey.views import clock_text, rollout_text
from covey_core.names import printable
from covey_core.text import table

if TYPE_CHECKING:
    from covey.client import Client

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Moment(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "time"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        text = str(value).strip()
        if ago := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text.lower()):
            return max(0.0, time.time() - float(ago[1]) * _UNITS[ago[2]])
        if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
            return float(text)
        try:
            return max(0.0, datetime.fromisoformat(re.sub("[zZ]$", "+00:00", text)).timestamp())
        except (ValueError, OverflowError, OSError):
            self.fail("write it as 30m, 2h or 7d ago, or as 2026-05-04 07:30.", param, ctx)


@click.command()
@option("--since", type=Moment(), help="30m, 2h or 7d ago, or a date and time: 2026-05-04 07:30.")
@option("--until", type=Moment())
@option("--label", help="The class that was given, or else answered.")
@option("--unfamiliar", is_flag=True, help="Only those that were called unfamiliar.")
@option("--labelled", is_flag=True, help="Only those that have a label.")
@option("--limit", type=click.IntRange(1), default=50, help="How many to list.")
@option("--export", type=PATH, help="Write the labelled ones into this new folder, to train on.")
# No variable may turn a listing into a deletion.
@option("--delete", envvar=None, is_flag=True, help="Delete them; labelled ones need --labelled.")
@remote_options
def history(
    remote: Remote, limit: int, export: Path | None, delete: bool, as_json: bool, **filters: Any
) -> None:
    """List, export or delete the answers that `covey serve --history` has kept."""
    client = remote.client(admin=True, timeout=600)
    # By identity: a time before 1970 comes as 0, which equals False.
    query = {name: v for name, v in filters.items() if v is not None and v is not False}
    if export and delete:
        raise click.UsageError("Export first, look at the result, and then delete.")
    limited = click.get_current_context().get_parameter_source("limit")
    if delete and limited is ParameterSource.COMMANDLINE:
        raise click.UsageError("--limit does not narrow --delete. Use --since or --until.")
    if delete:
        done = client.request("DELETE", "/v1/admin/history", params=query)
        spared = "" if filters["labelled"] else " Labelled ones go only with --labelled."
        report(as_json, done, f"Deleted {done['deleted']:,} answers.{spared}")
    elif export:
        from covey.history_export import export_labelled

        report(
            as_json, *export_labelled(client, _items(client, {**query, "labelled": True}), export)
        )
    else:
        items = list(islice(_items(client, {**query, "limit": min(limit, 500)}), limit))
        text = table(["id", "time", "answer", "label"], map(_row, items))
        if any(not item["answer"]["votes"] for item in items):
            say("To see the inputs, open Review on the dashboard.")
        report(as_json, {"items": items}, text if items else "No kept answer fits.")


def _items(client: "Client", query: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for number, page in enumerate(pages(client, "/v1/admin/history", {"limit": 500, **query})):
        if number == 0 and (problem := page["history"]["problem"]):
            say(f"Warning: {problem}")
        yield from page["items"]


def _row(item: dict[str, Any]) -> tuple[str, str | None, str, str | None]:
    given = "(none of these)" if item["other"] else item["label"]
    answer = shorten(printable(item["answer"]["summary"]["text"]), 80, placeholder=" …")
    return item["id"], clock_text(item["time"]), answer, given


@click.command(context_settings={"ignore_unknown_options": True})  # a number may be negative
@click.argument("number", metavar="ID")
@click.argument("name", metavar="CLASS", required=False)
@option("--new", is_flag=True, help="CLASS is one that the pool lacks.")
@option("--other", is_flag=True, help="In place of CLASS: it is none of the classes.")
@option("--undo", is_flag=True, help="In place of CLASS: take its label back.")
@remote_options
def label(
    remote: Remote, number: str, name: str | None, new: bool, other: bool, undo: bool, as_json: bool
) -> None:
    """Say what a kept answer should have been: a class, or for intervals the true number."""
    if (name is not None) + other + undo != 1 or (name or "").startswith("--"):
        raise click.UsageError("Give a CLASS, or --other, or --undo.")
    body = [{"id": number, "label": name, "new": new, "other": other}]
    (item,) = remote.client(admin=True).request("POST", "/v1/admin/labels", json=body)["items"]
    _, _, answer, given = _row(item)
    report(as_json, item, f"{item['id']}: {given or 'no label'}. The answer: {answer}.")


@click.command()
@rollout_options
@remote_options
def retrain(remote: Remote, dry_run: bool, force: bool, as_json: bool) -> None:
    """Learn from the labels, and serve the result unless it is clearly worse.

    Answers go on meanwhile, and `covey rollback` undoes it.
    """
    client, said = remote.client(admin=True), ""
    job = client.request("POST", "/v1/admin/retrain", json={"dry_run": dry_run, "force": force})
    try:
        while job["state"] in ("fitting", "comparing", "shipping"):
            if job["state"] != said:
                said = job["state"]
                say(f"{said.capitalize()}…")
            time.sleep(0.25)
            job = client.request("GET", "/v1/admin/retrain")
    except KeyboardInterrupt:
        undo = shlex.join(["covey", "rollback", *(("--pool", remote.pool) if remote.pool else ())])
        result = "" if dry_run else f" If its result comes to serve, `{undo}` undoes that."
        say(f"\nThe retraining goes on at the coordinator.{result}")
        raise
    for note in job["notes"]:
        say(note)
    if "error" in job:
        if as_json:
            report(True, job, "")
        raise click.ClickException(job["error"])
    report(as_json, job, rollout_text(job))
