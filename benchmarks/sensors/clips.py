"""From no labels to sensors on the shared clips, with default settings, through REST.

    python -m benchmarks.sensors.clips [table] [bottles] [still]

It plays the clips at their own pace, so all three take about seven minutes.
"""

import sys
import tempfile
import time
from contextlib import contextmanager

import av

from benchmarks.isolation import markdown
from benchmarks.sensors.truth import BOTTLES, CLIPS, SECONDS, TABLE
from harness.fleet import Fleet, until
from harness.history import call, get

LABELS = 12


def play(fleet, source):
    """Gives the Unix time of its first frame."""
    assert fleet.admin("PUT", "cameras/clip", source=str(source))["online"]
    return time.time()


def sensor(fleet, question):
    return fleet.http.get(f"/v1/sensors/{question.name}").json()


def cut(clip, seconds, file):
    with av.open(CLIPS / f"{clip}.mp4") as source, av.open(file, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.dts is not None and packet.dts * packet.time_base < seconds:
                packet.stream = stream
                target.mux(packet)
    return file


@contextmanager
def taught(clip, questions, seconds):
    """Show the clip's first seconds, and label the first frames offered. Gives the time to live."""
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, None, "--agent") as fleet:
        (dark := fleet.folder / "no frames").mkdir()
        play(fleet, dark)
        for question in questions:
            settings = {"region": question.region, "classes": question.classes}
            fleet.admin("PUT", f"sensors/{question.name}", camera="clip", **settings)
        started = play(fleet, CLIPS / f"{clip}.mp4")
        time.sleep(seconds)
        play(fleet, dark)
        offered = [get(fleet, f"pools/{q.name}/review", limit=LABELS)["items"] for q in questions]
        play(fleet, cut(clip, 4, fleet.folder / "still.mp4"))
        for question, items in zip(questions, offered, strict=True):
            labels = [
                {"id": i["id"], "label": question.state_at(i["time"] - started)} for i in items
            ]
            print(question.name, [each["label"] for each in labels], file=sys.stderr)
            assert call(fleet, "POST", f"pools/{question.name}/labels", labels).is_success
        labelled = time.monotonic()
        until(lambda: all(sensor(fleet, question)["state"] for question in questions), 300, 0.2)
        yield fleet, time.monotonic() - labelled


def changes(clip, questions, seconds):
    with taught(clip, questions, seconds) as (fleet, to_live):
        started = play(fleet, CLIPS / f"{clip}.mp4")
        time.sleep(SECONDS[clip])
        for question in questions:
            query = {"sensor": question.name, "since": started}
            events = fleet.http.get("/v1/events", params=query).json()["items"][::-1]
            delays, others = question.score([(e["time"] - started, e["state"]) for e in events])
            found = f"{len(delays)} of {len(question.changes)} changes"
            late = f"the latest {max(delays, default=0):.1f} s late"
            extra = ", ".join(f"{state} at {at:.1f} s" for at, state in others) or "none"
            yield f"{clip}.mp4: {question.name}", f"{found}, {late}; other events: {extra}"
    yield f"{clip}.mp4: from the last label until all are live", f"{to_live:.0f} s"


def still():
    """The first seconds of the table's clip, over and over."""
    with taught("table", [TABLE], 24) as (fleet, _):
        names = ("covey_sensor_asks_total", "covey_sensor_looks_total")
        before = list(map(fleet.metric, names))
        time.sleep(65)
        asks, looks = (fleet.metric(name) - was for name, was in zip(names, before, strict=True))
    yield "a still scene", f"members ran on {asks:.0f} of {looks:.0f} frames"


RUNS = {
    "table": lambda: changes("table", [TABLE], 46),
    "bottles": lambda: changes("bottles", BOTTLES, SECONDS["bottles"]),
    "still": still,
}

if __name__ == "__main__":
    print(markdown(["", "Found"], [row for name in sys.argv[1:] or RUNS for row in RUNS[name]()]))
