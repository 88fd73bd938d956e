"""`covey evaluate`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from covey.options import PATH, Number, json_option, option, report, say
from covey.remote import Remote, remote_options
from covey_core.errors import BadInput

_PLOTS = (".png", ".svg", ".pdf")


@click.command()
@click.argument("data")
@option("--limit", type=click.IntRange(1), help="Send only a seeded sample of this many.")
@option("--mode", type=click.Choice(["all", "early", "cascade"]), default="all")
@option(
    "--coverage",
    type=Number(0, 1, min_open=True, max_open=True),
    help="Measure label sets or intervals at this coverage.",
)
@option("--connections", type=click.IntRange(1, 64), default=4, help="Requests in flight at once.")
@option("--plot", type=PATH, help="Draw the reliability plot into this .png, .svg or .pdf file.")
@json_option
@remote_options
def evaluate(
    remote: Remote,
    data: str,
    limit: int | None,
    connections: int,
    plot: Path | None,
    as_json: bool,
    **query: Any,
) -> None:
    """Measure the live fleet on labelled data.

    DATA is a folder of class folders, an .npz file, a CSV file with the target column, or
    cifar10, cifar100 or fashion-mnist, of which the test part is used.
    """
    from covey.evaluation.report import as_text, draw, summarise
    from covey.evaluation.sending import load_cases, send
    from covey_core.datasets.pictures import NAMED

    if plot:
        _require("matplotlib", "--plot")
        if plot.suffix.lower() not in _PLOTS or not plot.parent.is_dir():
            raise BadInput(
                f"--plot {plot}: name a {', '.join(_PLOTS)} file in a folder that exists."
            )
    if data.lower() in NAMED and not Path(data).exists():
        _require("torchvision", f"Downloading {data}")
    with remote.client() as client:
        ensemble = client.ensemble()
        cases = load_cases(data, ensemble)
        for reason in cases.skipped:
            say(f"Skipped {reason}")
        outcomes = send(client, cases, limit, connections, query)  # type: ignore[arg-type]
    all_asked = len(ensemble.members) if query["mode"] == "early" else None
    record = summarise(outcomes, cases.task, all_asked) | {"skipped": len(cases.skipped)}
    report(as_json, record, as_text(record))
    if plot:
        draw(record, plot)


def _require(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise BadInput(
            f"{purpose} needs the 'train' extra ({module} is missing). "
            'In a checkout of covey, run: pip install ".[train]"'
        )
