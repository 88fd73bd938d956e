"""`covey predict --watch` on 25 frames a second over RTSP, with a member that manages five."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from harness.detectors import detector, pool_of
from harness.fleet import Fleet, environment
from harness.streams import RtspCamera, number_of

RUN_MS = 200


def megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1000, 1)


def follow(folder, settings):
    """Each frame shows its number, so an answer's age counts from before the camera's encoder."""
    pool_of(folder / "pool", one=detector("yolov8", 320))
    with Fleet(folder, folder / "pool") as fleet, RtspCamera(folder) as camera:
        fleet.add(1, faulty=True)
        fleet.fault("d0", item_ms=RUN_MS)
        flags = ["--watch", camera.url, "--interval", "0.05", "--url", fleet.url]
        command = [sys.executable, "-m", "covey", "predict", *flags]
        with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as watch:
            processes, ages, memory = {"watch": watch, **fleet.processes}, [], []
            try:
                for line in watch.stdout:
                    ages.append(time.time() - camera.sent[number_of(json.loads(line))])
                    if len(ages) == 1:
                        started = time.monotonic()
                    if time.monotonic() - started >= settings.seconds * (len(memory) + 1) / 10:
                        memory.append({name: megabytes(p) for name, p in processes.items()})
                    if len(memory) == 10:
                        break
            finally:
                watch.terminate()
    assert len(memory) == 10, "the watch ended early"
    runs = np.array(ages) * 1000 / RUN_MS
    yield {
        "answers": len(runs),
        "age_in_runs_p50_p99_longest": np.percentile(runs, [50, 99, 100]).round(2).tolist(),
        "first_answer_in_runs": round(runs[0], 2),
        "over_two_runs": int(sum(runs > 2)),
        "megabytes_after_each_tenth": {name: [row[name] for row in memory] for name in processes},
    }
