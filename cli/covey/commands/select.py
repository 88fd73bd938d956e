"""`covey select`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from covey.options import PATH, SEED, K, option, report, say
from covey.remote import Remote, remote_options
from covey_core.errors import BadInput, CoveyError, Unavailable
from covey_core.text import table

if TYPE_CHECKING:
    from covey.commands.scores import Source
    from covey_selector.search.choice import Size


@click.command()
@click.argument("source", type=PATH)
@option("--k", type=K, help="The ensemble's size; auto, the default, lets the method choose.")
@option(
    "--method",
    help="cascade, soft-margin, log-margin, brier, accuracy, diversity, mdm, pareto, cheapest or "
    "random. By default the pool's own; else soft-margin, or pareto for tables.",
)
@option(
    "--tolerance",
    type=click.FloatRange(0, 1),
    help="With --k auto, the accuracy to give up for a smaller ensemble (0.002). "
    "For pareto, the loss (0). For cheapest, the accuracy (0.01). "
    "For cascade, with any k, the accuracy (0.005).",
)
@option("--seed", type=SEED, default=0, help="For random, pareto and the cross-validation.")
@remote_options
def select(
    remote: Remote,
    source: Path,
    k: "Size | None",
    method: str | None,
    tolerance: float | None,
    seed: int,
    as_json: bool,
) -> None:
    """Choose k members, and say whether they beat the best single one.

    SOURCE is a scored pool, or an .npz with probabilities (M×N×C), labels and optionally names.
    If a coordinator serves the pool, the times shown are those of its devices.
    """
    from covey.commands.scores import open_source
    from covey_tasks.choosing import Choice

    if tolerance is not None and not tolerance >= 0:
        raise BadInput("--tolerance must be a number from 0 to 1.")
    scores = open_source(source)
    task, count = scores.task, len(scores.scored.labels)
    method = method or scores.suggested.method
    usual = scores.suggested.k if method == scores.suggested.method else "auto"
    size = k or (usual if usual == "auto" else min(usual, len(scores.names)))
    choice = Choice(method, size, seed, tolerance)
    task.selector.check_choice(len(scores.names), choice)
    chosen = task.selector.select(scores.scored, choice)
    account = task.reports.account(scores.scored, scores.names, choice, chosen)
    lines = list(account.lines)
    front = [([scores.names[i] for i in point.members], point.loss) for point in chosen.front]
    value = {
        "method": method,
        "order": chosen.members,
        "members": [scores.names[i] for i in chosen.members],
        "k": chosen.k,
        "samples": count,
        **account.value,
        "warnings": account.warnings,
    }
    if front:
        value["front"] = [{"k": len(m), "members": m, "loss": loss} for m, loss in front]
        rows = [(len(m), f"{loss:.4f}", " ".join(m)) for m, loss in front]
        lines += ["", "The Pareto front:", table(["size", "loss", "members"], rows)]
    if scores.scored.costs_ms:
        on_devices = _device_times(remote, scores)
        times = on_devices or scores.scored.costs_ms
        timed = task.reports.against_time(scores.scored, scores.names, chosen, times)
        value["against_time"] = {**timed.value, "on_devices": bool(on_devices)}
        where = "the devices" if on_devices else "one core of the machine that made the pool"
        lines += ["", f"What each costs, on {where}:", *timed.lines]
    heading = f"{method} chose {chosen.k} of {len(scores.names)} on {count:,} samples."
    report(as_json, value, "\n".join([heading, *lines]), account.warnings)


def _device_times(remote: Remote, source: "Source") -> list[float] | None:
    """Each member's time on the devices, if a coordinator that was named or runs here has them."""
    if not remote.is_known():
        return None
    task = json.loads(json.dumps(source.task.record()))
    try:
        with remote.client(timeout=3) as client:
            for name in [remote.pool] if remote.pool else [pool.name for pool in client.pools()]:
                client.pool = name
                with suppress(Unavailable):
                    ensemble = client.request("GET", "/v1/ensemble", params={"times": True})
                    times = ensemble.get("times", {}).get("members_ms", {})
                    if ensemble["task"] == task and times.keys() == set(source.names):
                        return [times[member] for member in source.names]
    except (CoveyError, ModuleNotFoundError) as error:
        if remote.url:
            say(f"Warning: The devices' times are not shown. {error}")
    return None
