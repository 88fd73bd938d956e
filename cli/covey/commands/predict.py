"""`covey predict`."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from covey.options import Number, option, say, secret_option
from covey.remote import Remote, client_for, local_option, remote_options


class _Source(click.Path):
    """A path or a URL, as typed."""

    envvar_list_splitter = "\n"


class _Sayer(logging.Handler):
    """Says what sources and outputs log, as the command says everything else."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage())


@click.command()
@click.argument("sources", nargs=-1, required=True, type=_Source(), envvar="COVEY_SOURCES")
@option("--mode", type=click.Choice(["all", "early", "cascade"]))
@option("--top", type=click.IntRange(1), help="Also give this many likeliest classes.")
@option(
    "--coverage",
    type=Number(0, 1, min_open=True, max_open=True),
    help="For a label set or interval.",
)
@option("--min-confidence", type=Number(0, 1), help="Only boxes this sure; 0.25 by default.")
@option("--min-voters", type=click.IntRange(1), help="Only boxes that so many members saw.")
@option("--explain", is_flag=True, help="Also give each member's vote.")
@option("--watch", is_flag=True, help="Follow a source, printing a JSON line a result.")
@option("--interval", type=Number(0.05, 86400), default=1.0, help="Seconds between looks.")
@option("--motion", type=Number(0, 100), default=0.0, help="Skip frames under this % changed.")
@option("--new-only", is_flag=True, help="Pass over what the watched folder holds at the start.")
@secret_option("--mqtt", "Also publish results to this broker: mqtt://USER:PASSWORD@HOST.")
@option("--mqtt-name", default="camera", help="Topics are covey/NAME/...; one name a camera.")
@local_option
@remote_options
def predict(
    remote: Remote,
    sources: tuple[str, ...],
    watch: bool,
    interval: float,
    motion: float,
    new_only: bool,
    mqtt: str | None,
    mqtt_name: str,
    local: Path | None,
    as_json: bool,
    **query: Any,
) -> None:
    """Ask the fleet about pictures or sounds, or about the rows of a CSV file.

    SOURCES are files, folders or cameras' snapshot URLs; they may also come from COVEY_SOURCES.
    --watch also takes an RTSP or MJPEG URL, a video file, or a USB camera such as /dev/video0.
    For a pool of sounds it reports events, also from a microphone: mic, or mic:ALSA_DEVICE.
    """
    from covey.predicting import once, rows, watching
    from covey.predicting.asking import Asker
    from covey_cameras.outputs.mqtt import Publisher
    from covey_cameras.sources.addresses import is_url
    from covey_core.datasets.csv_file import is_table

    log = logging.getLogger("covey.cameras")
    log.handlers = [_Sayer()]
    log.setLevel(logging.INFO)
    client = client_for(remote, local)
    asker = Asker(client, query, watch)  # type: ignore[arg-type]
    first = sources[0]
    watched_name = _watched_name(sources) if watch else None
    if not watch and not is_url(first) and is_table(first):
        pool = asker.pool()
        if sheet := pool.kind.data.read_sheet(Path(first), pool.spec):
            if len(sources) > 1 or mqtt:
                raise click.UsageError("Give one CSV file at a time, and no --mqtt.")
            rows.predict_rows(client, pool.task, sheet, Path(first), as_json, query)
            return

    with ExitStack() as stack:
        publisher = None
        if mqtt:
            publisher = Publisher(
                mqtt, mqtt_name, watched_name, remote.ca_file, lambda: asker.pool().task
            )
            stack.enter_context(closing(publisher))
        if watch:
            watched = watching.Watched(first, remote.ca_file, interval, motion / 100, new_only)
            watching.watch(asker, watched, publisher)
        else:
            once.predict_once(asker, sources, remote.ca_file, as_json, publisher)


def _watched_name(sources: tuple[str, ...]) -> str:
    """A mistake in the source is told here, without waiting for the fleet."""
    from covey_cameras.sources.addresses import is_url, shown_source
    from covey_cameras.sources.microphone import is_microphone

    source, *others = sources
    if others or not (is_url(source) or is_microphone(source) or Path(source).exists()):
        raise click.UsageError("--watch takes one folder that exists, one camera or video, or mic.")
    return shown_source(source) if is_url(source) else str(Path(source).resolve())
