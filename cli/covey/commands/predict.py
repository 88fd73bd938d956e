"""`covey predict`."""

import json
import logging
import mimetypes
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covey.options import Number, json_option, option, report, say, secret, secret_option
from covey.remote import Remote, remote_options
from covey_core.errors import BadInput, Unavailable
from covey_core.names import printable
from covey_core.text import some

if TYPE_CHECKING:
    from covey.client import Client
    from covey.predicting.watching import Asker, Result
    from covey_cameras.outputs.mqtt import Publisher
    from covey_tasks import Task

_MEDIA = ("image", "audio", "video")
_NO_MOTION = "Warning: --motion is for videos and streams, so every picture is answered."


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
@json_option
@remote_options
def predict(
    remote: Remote,
    sources: tuple[str, ...],
    watch: bool,
    interval: float,
    motion: float,
    new_only: bool,
    mqtt: str | None,
    mqtt_file: Path | None,
    mqtt_name: str,
    as_json: bool,
    **query: Any,
) -> None:
    """Ask the fleet about pictures or sounds, or about the rows of a CSV file.

    SOURCES are files, folders or cameras' snapshot URLs; they may also come from COVEY_SOURCES.
    --watch also takes an RTSP or MJPEG URL, a video file, or a USB camera such as /dev/video0.
    For a pool of sounds it reports events, also from a microphone: mic, or mic:ALSA_DEVICE.
    """
    from covey.predicting.watching import Asker

    log = logging.getLogger("covey.cameras")
    log.handlers = [_Sayer()]
    log.setLevel(logging.INFO)
    client, broker = remote.client(), secret(mqtt, mqtt_file)
    if watch and not (len(sources) == 1 and (_is_live(sources[0]) or Path(sources[0]).exists())):
        raise click.UsageError("--watch takes one folder that exists, one camera or video, or mic.")
    if not watch and _takes_rows(client, sources[0]):
        from covey.predicting.rows import predict_rows

        if len(sources) > 1 or broker:
            raise click.UsageError("Give one CSV file at a time, and no --mqtt.")
        predict_rows(client, Path(sources[0]), query.pop("coverage"), as_json, **query)
        return

    asker = Asker(client, query, patient=not watch)  # type: ignore[arg-type]
    with ExitStack() as stack:
        publisher = None
        if broker:
            from covey_cameras.outputs.mqtt import Publisher

            watched = _name_of(sources[0]) if watch else None
            publisher = Publisher(broker, mqtt_name, watched, remote.ca_file, asker.task)
            stack.enter_context(closing(publisher))
        if watch:
            rounds = _rounds(asker, sources[0], new_only, motion / 100, remote.ca_file, stack)
            _watch(rounds, interval, publisher)
        else:
            _once(_results(asker, sources, remote.ca_file), asker, as_json, publisher)


def _name_of(source: str) -> str:
    from covey_cameras.sources.addresses import camera_url
    from covey_core.urls import shown

    return shown(camera_url(source)) if _is_url(source) else str(Path(source).resolve())


def _is_url(source: str) -> bool:
    return "://" in source


def _is_live(source: str) -> bool:
    from covey_cameras.sources.microphone import is_microphone

    return _is_url(source) or is_microphone(source)


def _takes_rows(client: "Client", source: str) -> bool:
    from covey_core.datasets.csv_file import is_table
    from covey_core.inputs.kinds import kind_of, spec_of

    if _is_url(source) or not is_table(source):
        return False
    spec = spec_of(client.ensemble().input)
    return bool(kind_of(spec).display.fields(spec))


def _results(asker: "Asker", sources: tuple[str, ...], ca_file: Path | None) -> Iterator["Result"]:
    from covey_cameras.sources.snapshot import SnapshotUrl

    for source in sources:
        if _is_url(source):
            camera = SnapshotUrl(source, ca_file)
            try:
                yield asker.about_camera(camera)
            except Unavailable as error:
                if error.code != "camera_unavailable":
                    raise
                yield {"url": camera.name, "error": str(error), "code": error.code}
        elif not Path(source).is_dir():
            result = asker.about_file(source)
            if _media_type(source) == "video" and result.get("code") == "not_a_picture":
                result["error"] = "This is a video. Add --watch."
            yield result
        else:
            yield from _in_folder(asker, source)


def _in_folder(asker: "Asker", source: str) -> Iterator["Result"]:
    from covey_cameras.sources.folder import pictures_in
    from covey_core.files import files_under
    from covey_core.inputs.kinds import kind_of

    found = set(filter(asker.takes, pictures_in(Path(source))))
    others = (path for path in files_under(Path(source)) if str(path) not in found)
    if left := [path.name for path in others if _media_type(path.name) in _MEDIA]:
        noun = kind_of(asker.spec()).noun
        say(f"Passed over {some(left)} in {source}: not named as {noun}s are.")
    yield from map(asker.about_file, sorted(found))
    if not found:
        lack = f"The folder holds no {kind_of(asker.spec()).noun}s."
        yield {"file": source, "error": lack, "code": BadInput.code}


def _media_type(name: str) -> str:
    return (mimetypes.guess_type(name)[0] or "").partition("/")[0]


def _once(
    coming: Iterator["Result"], asker: "Asker", as_json: bool, publisher: "Publisher | None"
) -> None:
    from covey.predicting.watching import stamped

    results = []
    try:
        for result in coming:
            results.append(result)
            name = printable(result.get("file") or result["url"], 4096)
            if "error" in result:
                say(f"Error: {name}: {result['error']}")
                continue
            if not as_json:
                click.echo(f"{name}: {_text(asker.task(), result)}")
            if publisher:
                publisher.publish(stamped(result))
    finally:
        if as_json and results:  # even if the coordinator was lost part of the way
            report(True, results, "")
    if any("error" in result for result in results):
        raise SystemExit(1)


def _rounds(
    asker: "Asker",
    source: str,
    new_only: bool,
    motion: float,
    ca_file: Path | None,
    stack: ExitStack,
) -> Callable[[], Iterator["Result"]]:
    from covey.predicting.hearing import Hearing
    from covey_cameras.sources.addresses import camera_url
    from covey_cameras.sources.folder import WatchedFolder
    from covey_cameras.sources.microphone import Listener, is_microphone
    from covey_core.inputs.kinds import kind_of

    if _is_url(source):
        camera_url(source)  # a mistake in it is told without waiting for the fleet
    elif Path(source).is_dir():
        folder = WatchedFolder(Path(source), new_only)
        say(f"Watching {source} until Ctrl-C.")
        if motion:
            say(_NO_MOTION)
        return lambda: asker.about_news(folder)

    @cache
    def rounds() -> Callable[[], Iterator["Result"]]:
        """A camera's stream has both pictures and sound, so the pool says which is wanted."""
        spec: Any = asker.spec()
        if kind_of(spec).timed:
            listener = Listener(source, ca_file, spec)
            say(f"Listening to {listener.name} until it ends, or Ctrl-C.")
            hearing = Hearing(listener)
            return lambda: asker.about_sound(hearing)
        if is_microphone(source):
            raise BadInput(f"This pool takes {kind_of(spec).noun}s, so it cannot listen.")
        return _looks(asker, source, motion, ca_file, stack)

    return lambda: rounds()()


def _looks(
    asker: "Asker", source: str, motion: float, ca_file: Path | None, stack: ExitStack
) -> Callable[[], Iterator["Result"]]:
    from covey_cameras.motion import Motion
    from covey_cameras.sources.snapshot import SnapshotUrl
    from covey_cameras.sources.stream import Stream

    @cache
    def video() -> Callable[[], Iterator["Result"]]:
        stream, moves = stack.enter_context(closing(Stream(source, ca_file))), Motion(motion)
        say(f"Following {stream.name} until it ends, or Ctrl-C.")
        return lambda: asker.about_stream(stream, moves)

    @cache
    def warn_once() -> None:
        if motion:
            say(_NO_MOTION)

    def snapshots() -> Iterator["Result"]:
        """Only its reply tells a snapshot URL from an MJPEG stream."""
        if not video.cache_info().currsize:
            try:
                result = asker.about_camera(camera)
                warn_once()
                return iter([result])
            except BadInput as error:
                if error.code != "video_stream":
                    raise
        return video()()

    if source.strip().lower().startswith(("http://", "https://")):
        camera = SnapshotUrl(source, ca_file)
        say(f"Polling {camera.name} until Ctrl-C.")
        return snapshots
    return video()


def _watch(
    one_round: Callable[[], Iterator["Result"]], interval: float, publisher: "Publisher | None"
) -> None:
    from covey.predicting.watching import keep_asking

    def emit(result: "Result") -> None:
        click.echo(json.dumps(result))
        if publisher and "error" not in result:
            publisher.publish(result)

    set_working = publisher.set_working if publisher else lambda _: None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError):
        keep_asking(one_round, interval, emit, set_working)


def _text(task: "Task", answer: dict[str, Any]) -> str:
    votes = (f"  {v['member']}: {task.answers.summarise(v).text}" for v in answer.get("votes", []))
    windows = answer.get("windows", [])
    spans = (
        f"  {w['start']:.1f} to {w['end']:.1f} s: {task.answers.summarise(answer | w).text}"
        for w in windows
    )
    return "\n".join([task.answers.summarise(answer).text, *votes, *(spans if windows[1:] else ())])
