"""`covey camera`, `covey sensor`, `covey events` and `covey output`."""

import sys
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from covey.commands.create import split_classes
from covey.commands.history import Moment
from covey.options import Number, option, report, say
from covey.remote import Remote, pages, remote_options
from covey.views import clock_text
from covey_core.names import printable
from covey_core.text import table

_KINDS = click.Choice(["mqtt", "webhook"], case_sensitive=False)


class _Region(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "l,t,r,b"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[float]:
        parts = str(value).strip("[]() ").replace(",", " ").split()
        if len(parts) != 4:
            self.fail("give left, top, right and bottom, as in 0.35,0,0.75,1.", param, ctx)
        return [Number().convert(part, param, ctx) for part in parts]


def _secret_argument(text: str) -> str:
    """`-` stands for a line of standard input: other users of a machine can read a command line."""
    return sys.stdin.readline().strip() if text == "-" else text


def _listing(header: list[str], rows: list[list[Any]], found: list[Any], if_none: str) -> str:
    problems = [
        f"{row[0]}: {each['problem']}"
        for row, each in zip(rows, found, strict=True)
        if each["problem"]
    ]
    return "\n".join([table(header, rows), *problems]) if rows else if_none


def _sure(confidence: float | None) -> str | None:
    return None if confidence is None else f"{confidence:.0%}"


@click.group()
def camera() -> None:
    """Add, list or remove the cameras that the coordinator watches."""


@camera.command("add")
@click.argument("name")
@click.argument("source")
@option("--interval", type=Number(0.05, 86400), help="Seconds between looks.  [0.5]")
@remote_options
def add_camera(
    remote: Remote, name: str, source: str, interval: float | None, as_json: bool
) -> None:
    """Add a camera, or change one.

    SOURCE is an RTSP, MJPEG or snapshot URL; or on the coordinator's machine a folder, a
    recording, a USB camera such as /dev/video0, or mic. With -, it is read from standard input.
    """
    source = _secret_argument(source)
    if "://" not in source and Path(source).exists():
        source = str(Path(source).absolute())
    found = remote.admin("PUT", "cameras", name, source=source, interval=interval)
    if found["online"]:
        size = f", at {found['width']}×{found['height']}" if found["width"] else ""
        text = f"The camera {name} is online{size}."
    else:
        text = f"The camera {name} is stored, but it is offline."
        say(f"Warning: {found['problem']}")
    report(as_json, found, text)


@camera.command("list")
@remote_options
def list_cameras(remote: Remote, as_json: bool) -> None:
    """List the cameras, and say why any is offline."""
    found = remote.admin("GET", "cameras")
    rows = [
        [c["name"], "online" if c["online"] else "offline", c["interval"], printable(c["source"])]
        for c in found
    ]
    none = "There is no camera. Add one with `covey camera add NAME SOURCE`."
    report(as_json, found, _listing(["camera", "state", "interval", "source"], rows, found, none))


@camera.command("remove")
@click.argument("name")
@remote_options
def remove_camera(remote: Remote, name: str, as_json: bool) -> None:
    """Remove a camera that has no sensors."""
    report(as_json, remote.admin("DELETE", "cameras", name), f"The camera {name} is removed.")


@click.group()
def sensor() -> None:
    """Add, list or remove sensors: lasting questions about a camera."""


@sensor.command("add")
@click.argument("name")
@option("--camera", required=True, help="Its name; or frigate:NAME, with --objects.")
@option("--objects", metavar="LABEL[,LABEL]", help="Follow these, as in bird,cat.")
@option("--detector", metavar="POOL", help="The pool that finds them.  [the first that can]")
@option("--classes", metavar="A,B", help="Make an untaught pool of the sensor's name.")
@option("--region", type=_Region(), help="In shares of the picture.  [all of it]")
@option("--hold", type=Number(0, 86400), help="Seconds for a new answer [1.5], or an absence [2].")
@option("--on", metavar="CLASS", help='What is "on" in Home Assistant.  [the first of two]')
@remote_options
def add_sensor(
    remote: Remote,
    name: str,
    classes: str | None,
    objects: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Add a sensor, or replace one. Its frames are kept, to be labelled.

    It asks --pool, or a new pool with these --classes, which learns once each has two labels.
    With --objects, that pool names each object, and learns from a visitor or two of each class.
    Without a pool they are only counted.
    """
    if classes is not None:
        settings["classes"] = split_classes(classes)
    if objects is not None:
        settings["objects"] = split_classes(objects)
    found = remote.admin("PUT", "sensors", name, pool=remote.pool, **settings)
    for note in found["notes"]:
        say(note)
    text = f"The sensor {name} asks the pool {found['pool']} about the camera {found['camera']}."
    if objects:
        text = (
            f"The sensor {name} follows each {' or '.join(found['objects'])} on {found['camera']}"
        )
        text += f", and the pool {found['pool']} names it." if found["pool"] else "."
    if classes:
        text += f" Label its {'visitors' if objects else 'frames'} on the dashboard's review page."
    report(as_json, found, text)


@sensor.command("list")
@remote_options
def list_sensors(remote: Remote, as_json: bool) -> None:
    """List the sensors with their states, and say why any is unavailable."""
    found = remote.client().request("GET", "/v1/sensors")
    rows = [
        [
            each["name"],
            printable(each["state"] or "unavailable", 40),
            clock_text(each["since"]),
            _sure(each["confidence"]),
            each["camera"],
            each["pool"],
        ]
        for each in found
    ]
    header = ["sensor", "state", "since", "confidence", "camera", "pool"]
    if any(each.get("objects") for each in found):
        header += ["count", "total", "last name"]
        for row, each in zip(rows, found, strict=True):
            row += [each.get("count"), each.get("total"), each.get("last_name")]
    none = "There is no sensor. Add one with `covey sensor add NAME --camera CAMERA`."
    report(as_json, found, _listing(header, rows, found, none))


@sensor.command("remove")
@click.argument("name")
@remote_options
def remove_sensor(remote: Remote, name: str, as_json: bool) -> None:
    """Remove a sensor and its events. Its pool stays, with its history."""
    report(as_json, remote.admin("DELETE", "sensors", name), f"The sensor {name} is removed.")


@click.command()
@option("--sensor", metavar="NAME", help="Only this one's.")
@option("--since", type=Moment(), help="30m, 2h or 7d ago, or a date and time: 2026-05-04 07:30.")
@option("--limit", type=click.IntRange(1), default=100, help="The most to list.")
@remote_options
def events(remote: Remote, limit: int, as_json: bool, **only: object) -> None:
    """List the sensors' changes of state, arrivals and departures, the newest first."""
    query = {name: value for name, value in only.items() if value is not None}
    listing = pages(remote.client(), "/v1/events", query | {"limit": min(limit, 500)})
    found = list(islice(chain.from_iterable(page["items"] for page in listing), limit))
    rows = [
        [
            clock_text(e["time"]),
            e["sensor"],
            printable(_happening(e), 60),
            _sure(e["confidence"]),
            e["id"],
        ]
        for e in found
    ]
    text = table(["time", "sensor", "state", "confidence", "id"], rows) if rows else "No events."
    report(as_json, found, text)


def _happening(event: dict[str, Any]) -> str:
    if event["type"] == "state":
        return str(event["state"])
    named = f" ({event['name']})" if event["name"] else ""
    return f"{event['label']} {event['object']}{named} {event['type']}"


@click.group()
def output() -> None:
    """Set, list or remove where sensors are published: an MQTT broker, and a webhook."""


@output.command("set")
@click.argument("kind", type=_KINDS)
@click.argument("address", metavar="URL")
@remote_options
def set_output(remote: Remote, kind: str, address: str, as_json: bool) -> None:
    """Publish to this URL. With -, it is read from standard input."""
    found = remote.admin("PUT", "outputs", kind, url=_secret_argument(address))
    if found["problem"]:
        say(f"Warning: {found['problem']} covey keeps trying.")
    report(as_json, found, f"The {kind} output is {found['url']}.")


@output.command("list")
@remote_options
def list_outputs(remote: Remote, as_json: bool) -> None:
    """List the outputs, and say why any is failing."""
    found = remote.admin("GET", "outputs")
    rows = [[each["kind"], each["url"]] for each in found]
    none = "There is no output. Set one with `covey output set mqtt URL`."
    report(as_json, found, _listing(["output", "address"], rows, found, none))


@output.command("remove")
@click.argument("kind", type=_KINDS)
@remote_options
def remove_output(remote: Remote, kind: str, as_json: bool) -> None:
    """Stop publishing there."""
    report(as_json, remote.admin("DELETE", "outputs", kind), f"The {kind} output is removed.")
