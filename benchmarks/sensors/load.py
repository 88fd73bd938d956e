"""Many RTSP cameras for a long time, while cameras and devices are killed.

    python -m benchmarks.sensors.load [--cameras 8] [--minutes 30]

Each camera plays the table's clip as 720p H.264 through MediaMTX, and has two sensors. All of it
runs on this machine's loopback.
"""

import argparse
import itertools
import json
import random
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path

import av
import psutil

from benchmarks.isolation import markdown
from benchmarks.sensors.truth import CLIPS, SECONDS, TABLE
from covey_cameras import regions
from harness.fleet import Fleet, covey, until
from harness.programs import free_port, program

RATE = 10  # the clip's
FAULT_EVERY, FAULT_SECONDS = 60, 15
REGIONS = (TABLE.region, (0.3, 0, 0.8, 1))


def prepare(folder):
    """The clip's packets at 720p, and a pool that is trained on one frame a second of it."""
    with av.open(CLIPS / "table.mp4") as source, av.open(folder / "720p.mp4", "w") as target:
        options = {"preset": "veryfast", "g": str(2 * RATE), "bf": "0"}
        stream = target.add_stream("libx264", RATE, options=options, width=1280, height=720)
        for number, frame in enumerate(source.decode(video=0)):
            large = frame.reformat(1280, 720)
            large.pts, large.time_base = number, Fraction(1, RATE)
            target.mux(stream.encode(large))
            if number % RATE == 0:
                photos = folder / "photos" / TABLE.state_at(number / RATE)
                photos.mkdir(parents=True, exist_ok=True)
                region = REGIONS[number // RATE % 2]
                regions.cut(large.to_image(), region).save(photos / f"{number}.jpg")
        target.mux(stream.encode())
    covey("train", folder / "photos", "--out", folder / "pool", timeout=1800)


class Camera(threading.Thread):
    """It plays in step with `started`, so that what it shows is known, also after an outage."""

    def __init__(self, file, url, started):
        super().__init__(daemon=True)
        self.file, self.url, self.started, self.dead_until = file, url, started, 0

    def run(self):
        while True:
            time.sleep(max(0.5, self.dead_until - time.time()))
            options = {"rtsp_transport": "tcp"}
            with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", options) as target:
                self._send(target)

    def _send(self, target):
        stream = None
        for lap in itertools.count(int((time.time() - self.started) // SECONDS["table"])):
            with av.open(self.file) as source:
                stream = stream or target.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.dts is None or packet.dts * packet.time_base >= SECONDS["table"]:
                        break
                    packet.pts = packet.dts = packet.dts + int(
                        lap * SECONDS["table"] / packet.time_base
                    )
                    ahead = self.started + float(packet.dts * packet.time_base) - time.time()
                    if time.time() < self.dead_until:
                        return
                    if ahead > -1:
                        time.sleep(max(0, ahead))
                        packet.stream = stream
                        target.mux(packet)


def rtsp_server(folder, port):
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "paths": {"all_others": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    return subprocess.Popen([program("mediamtx"), folder / "mediamtx.yml"])


def ask(fleet, picture, seconds):
    """One request every half second. Gives the times of the answered ones, and the failures."""
    times, failed, end = [], 0, time.monotonic() + seconds
    while (sent := time.monotonic()) < end:
        if fleet.http.post("/v1/predict?keep=false", content=picture).is_success:
            times.append(1000 * (time.monotonic() - sent))
        else:
            failed += 1
        time.sleep(0.5)
    return times, failed


def megabytes(fleet):
    """Of the coordinator, and of its cameras' processes together."""
    process = psutil.Process(fleet.processes["coordinator"].pid)
    return process.memory_info().rss / 1e6, sum(
        c.memory_info().rss for c in process.children()
    ) / 1e6


def delays(fleet, started, since, before):
    """How long after a true change each event of that time came."""
    lap, found = SECONDS["table"], []
    query = {"since": since, "limit": 500}
    while True:
        page = fleet.http.get("/v1/events", params=query).json()
        for event in (e for e in page["items"] if e["time"] < before):
            fitting = [c for c in TABLE.changes if TABLE.state_at(c) == event["state"]]
            found.append(min((event["time"] - started - c + 1) % lap - 1 for c in fitting))
        if not page["next"]:
            return found
        query["cursor"] = page["next"]


def run(folder, count, minutes):
    prepare(folder)
    picture, port, luck = (
        next(folder.glob("photos/*/*")).read_bytes(),
        free_port(),
        random.Random(0),
    )
    with ExitStack() as stack:
        fleet = stack.enter_context(Fleet(folder, folder / "pool"))
        devices = fleet.add(3)
        idle = statistics.median(ask(fleet, picture, 20)[0])
        stack.callback(rtsp_server(folder, port).kill)
        started = time.time()
        cameras = [
            Camera(folder / "720p.mp4", f"rtsp://127.0.0.1:{port}/c{n}", started)
            for n in range(count)
        ]
        for number, camera in enumerate(cameras):
            camera.start()
            fleet.admin("PUT", f"cameras/c{number}", source=camera.url, interval=1)
            for side, region in enumerate(REGIONS):
                fleet.admin("PUT", f"sensors/s{number}-{side}", camera=f"c{number}", region=region)
        until(lambda: fleet.metric("covey_sensor_up") == 2 * count, 300, 1)

        begun, frames = time.time(), fleet.metric("covey_camera_frames_total")
        times, failed, memory = [], 0, []
        for number in range(max(4, round(60 * minutes / FAULT_EVERY))):
            device = luck.choice(devices)
            if number % 2:
                fleet.kill(device)
            else:
                luck.choice(cameras).dead_until = time.time() + FAULT_SECONDS
            during = ask(fleet, picture, FAULT_SECONDS)
            if number % 2:
                fleet.agent(device)
            after = ask(fleet, picture, FAULT_EVERY - FAULT_SECONDS)
            times += during[0] + after[0]
            failed += during[1] + after[1]
            memory.append(megabytes(fleet))

        ended, quarter = time.time(), len(memory) // 4
        pace = (fleet.metric("covey_camera_frames_total") - frames) / count / (ended - begun)
        span = (ended - begun) / 4
        first, last = (
            statistics.median(delays(fleet, started, *times))
            for times in ((begun, begun + span), (ended - span, ended))
        )
        early, late = (
            [statistics.median(column) for column in zip(*part, strict=True)]
            for part in (memory[quarter : 2 * quarter], memory[-quarter:])
        )
        return [
            ("looks a second at each camera, outages included", f"{pace:.2f}"),
            ("an event's median delay, first and last quarter", f"{first:.1f} s, {last:.1f} s"),
            ("the coordinator, second and last quarter", f"{early[0]:.0f} MB, {late[0]:.0f} MB"),
            ("its decoders together, the same", f"{early[1]:.0f} MB, {late[1]:.0f} MB"),
            ("REST's p50, idle and loaded", f"{idle:.1f} ms, {statistics.median(times):.1f} ms"),
            ("REST requests that failed", f"{failed} of {failed + len(times)}"),
            ("sensors with a state at the end", f"{fleet.metric('covey_sensor_up'):.0f}"),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=8)
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(markdown(["", "Found"], run(Path(scratch), arguments.cameras, arguments.minutes)))
