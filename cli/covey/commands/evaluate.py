"""`covey evaluate`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from covey.options import PATH, Number, option, report, say
from covey.remote import Remote, client_for, local_option, remote_options
from covey_core.errors import BadInput, Conflict, CoveyError

_PLOTS = (".png", ".svg", ".pdf")
_SHEETS = (".png", ".jpg", ".jpeg")


@click.command()
@click.argument("data")
@option("--limit", type=click.IntRange(1), help="Send only a seeded sample of this many.")
@option("--mode", type=click.Choice(["all", "early", "cascade"]), help="By default, as served.")
@option(
    "--coverage",
    type=Number(0, 1, min_open=True, max_open=True),
    help="Measure label sets or intervals at this coverage.",
)
@option("--connections", type=click.IntRange(1, 64), default=4, help="Requests in flight at once.")
@option("--plot", type=PATH, help="Draw the reliability plot into this .png, .svg or .pdf file.")
@option("--foreign", help="Also send this unlike data, and say how much of it is caught.")
@option("--sheet", type=PATH, help="Draw the worst mistakes into this .png or .jpg file.")
@local_option
@remote_options
def evaluate(
    remote: Remote,
    data: str,
    limit: int | None,
    connections: int,
    plot: Path | None,
    foreign: str | None,
    sheet: Path | None,
    local: Path | None,
    as_json: bool,
    **query: Any,
) -> None:
    """Measure the live fleet on labelled data.

    DATA is a folder of class folders, an .npz file, a CSV file with the target column, or
    cifar10, cifar100 or fashion-mnist, of which the test part is used. Detectors take COCO JSON,
    YOLO text or Pascal VOC. It waits for a busy fleet, and fails if any input stays unanswered.
    """
    from covey.evaluation import drawing, overlap
    from covey.evaluation import report as reports
    from covey.evaluation.sending import Outcome, send
    from covey_core.datasets.labelled import Inputs
    from covey_core.inputs.kinds import kind_of, spec_of
    from covey_export.named_sets import locate
    from covey_tasks import task_of

    if plot:
        if find_spec("matplotlib") is None:
            raise BadInput(
                "--plot needs the 'pool' extra (matplotlib is missing). "
                'In a checkout of covey, run: pip install ".[pool]"'
            )
        _require_place("--plot", plot, _PLOTS)
    if sheet:
        _require_place("--sheet", sheet, _SHEETS)
    with client_for(remote, local) as client:
        ensemble = client.ensemble()
        if not ensemble.members:
            raise Conflict("The pool has no labels yet, so there is nothing to measure.")
        task, spec = task_of(ensemble.task), spec_of(ensemble.input)
        kind = kind_of(spec)
        if sheet and not kind.display.draws:
            raise BadInput(f"--sheet cannot draw {kind.noun}s. The report lists the wrong ones.")
        if foreign and not task.voting.tells_unfamiliar:
            raise BadInput(f"--foreign measures `unfamiliar`, which the task {task.kind} lacks.")
        found = task.data.read_data(locate(data, test=True), spec)
        query |= {**task.evaluation.query, "keep": False}  # or a retraining could learn the test
        labels = task.data.read_labels(found.labels)
        unlike, left = (
            kind.data.read_unlabelled(locate(foreign, test=True), spec) if foreign else ([], ())
        )
        for note in (*found.notes, *found.skipped, *left):
            say(str(note))

        def sent(inputs: Inputs) -> list[Outcome]:
            def item(index: int) -> bytes | dict[str, object]:
                return kind.samples.as_sent(inputs[index], spec)

            return send(client, item, len(inputs), limit, connections, query)  # type: ignore[arg-type]

        outcomes, strangers = sent(found.inputs), sent(unlike) if foreign else None
        flattering = overlap.warning(client, kind, found.inputs, [o.index for o in outcomes])
    all_asked = len(ensemble.members) if (query["mode"] or ensemble.mode) == "early" else None
    measured = reports.summarise(outcomes, task, labels, found.places, all_asked)
    caught = reports.foreign(strangers)
    record: dict[str, Any] = measured.value | caught.value | {"skipped": len(found.skipped)}
    record["warnings"] = [flattering] if flattering else []
    report(as_json, record, reports.as_text(measured, caught), record["warnings"])
    if plot and (drawn := task.evaluation.plot(record)):
        drawing.draw_plot(drawn, plot)
    elif plot:
        say(f"Warning: The task {task.kind} has no plot.")
    if sheet:
        cells = []
        for wrong in record["wrong"][: drawing.SHEET_ITEMS]:
            file = kind.samples.as_sent(found.inputs[wrong["index"]], spec)
            if isinstance(file, bytes) and (
                png := kind.display.thumbnail(file, drawing.THUMBNAIL_SIDE)
            ):
                lines = f"is {wrong['label']}", f"said {wrong['summary']}", Path(wrong["file"]).name
                cells.append((png, lines))
        drawing.draw_sheet(cells, sheet)
    everything = outcomes + (strangers or [])
    if errors := [o.answer for o in everything if isinstance(o.answer, CoveyError)]:
        raise CoveyError(
            f"{len(errors)} of {len(everything)} {kind.noun}s stayed unanswered, so the figures "
            f"are not of the whole data. The first: {errors[0]}"
        )


def _require_place(flag: str, path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes or not path.parent.is_dir():
        raise BadInput(f"{flag} {path}: name a {', '.join(suffixes)} file in a folder that exists.")
