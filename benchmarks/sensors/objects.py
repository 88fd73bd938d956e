"""Following and naming the six visitors of the table's clip, through REST.

    python -m benchmarks.sensors.objects [ARGUMENTS]

ARGUMENTS are those of `covey pool add POOL`, for a detector of people; by default, yolox-nano.
"""

import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.isolation import markdown
from benchmarks.sensors.truth import CLIPS, SECONDS, TABLE, VISITORS
from harness.fleet import Fleet, covey, until
from harness.history import call, get

RATES = (1, 5)  # frames a second
TAUGHT_SECONDS = 47  # the first two visits
KILL_SECOND = 105  # in the fifth
PEOPLE = {"objects": ["person"], "region": TABLE.region}


def play(fleet, source, rates=RATES):
    for rate in rates:
        fleet.admin("PUT", f"cameras/at{rate}", source=str(source), interval=1 / rate)
    return time.time()


def events(fleet, sensor, since):
    query = {"sensor": sensor, "since": since}
    return fleet.http.get("/v1/events", params=query).json()["items"][::-1]


def is_taught(pool):
    return pool["ready"] and not pool["untaught"]


def teach(fleet, dark):
    """Label the first two visitors. Gives the seconds until the pool has learned."""
    play(fleet, dark)
    fleet.admin("PUT", "sensors/shirts", camera="at5", classes=["grey", "black"], **PEOPLE)
    play(fleet, CLIPS / "table.mp4", [5])
    time.sleep(TAUGHT_SECONDS)
    play(fleet, dark)
    offered = sorted(get(fleet, "pools/shirts/review")["items"], key=lambda item: item["time"])
    assert len(offered) == 2, f"Review offers {len(offered)} objects."
    labels = [{"id": i["id"], "label": name} for i, name in zip(offered, VISITORS, strict=False)]
    assert call(fleet, "POST", "pools/shirts/labels", labels).is_success
    labelled = time.monotonic()
    until(lambda: all(map(is_taught, fleet.http.get("/v1/pools").json())), 300, 0.2)
    fleet.admin("DELETE", "sensors/shirts")
    return time.monotonic() - labelled


def watch(fleet, started):
    """Until the clip ends, killing one voter. Gives the classifier's runs for each visitor."""
    runs, is_killed = [0.0], False
    while (second := time.time() - started) < SECONDS["table"] + 4:  # it starts again empty
        if second > KILL_SECOND and not is_killed:
            devices = fleet.devices().items()
            fleet.kill(next(name for name, each in devices if "detector" in each["voting_for"]))
            is_killed = True
        if sum(each["type"] == "left" for each in events(fleet, "at5", started)) >= len(runs):
            runs.append(fleet.metric('covey_pool_answers_total{pool="shirts"}'))
        time.sleep(0.2)
    return [round(after - before) for before, after in pairwise(runs)]


def visits(found, started):
    arrivals = sum(event["type"] == "arrived" for event in found)
    times = ", ".join(f"{event['time'] - started:.0f}" for event in found)
    return f"{arrivals} arrivals and {len(found) - arrivals} departures, at {times} s"


def run(folder, arguments):
    covey("pool", "add", folder / "detector", *arguments)
    (dark := folder / "no frames").mkdir()
    with Fleet(folder, folder / "detector", "--k", 1) as fleet:
        fleet.add(2)
        yield "from the two labels until it names", f"{teach(fleet, dark):.0f} s"
        fleet.admin("PUT", "sensors/at1", camera="at1", **PEOPLE)
        fleet.admin("PUT", "sensors/at5", camera="at5", pool="shirts", **PEOPLE)
        started = play(fleet, CLIPS / "table.mp4")
        runs = watch(fleet, started)
        for rate in RATES:
            yield f"{rate} frames a second", visits(events(fleet, f"at{rate}", started), started)
        named = [each["name"] for each in events(fleet, "at5", started) if each["type"] == "left"]
        yield "the other visitors' names", f"{named[2:]}; in truth {list(VISITORS[2:])}"
        yield "the classifier's runs for each visitor", str(runs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(markdown(["", "Found"], list(run(Path(scratch), sys.argv[1:] or ["yolox-nano"]))))
