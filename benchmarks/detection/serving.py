"""What Frigate would see: covey's own time, and frames around a killed device."""

import http.client
import io
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import numpy as np
import zmq
from PIL import Image, ImageOps

from benchmarks.detection.common import add, spread
from covey_core.inputs.picture.fitting import preprocess
from covey_core.pool import Pool
from harness.fleet import Fleet
from harness.programs import free_port

RATE, KILLS, BLOCKS = 20, 10, 8
ROUTE = "/v1/vision/detection"
RUN = 'covey_stage_seconds_sum{stage="inference"}'
PACKED = "covey_packed_answers_total"


def jpegs(data):
    """Each picture, cropped to 320 px."""
    for path in sorted((data / "images").iterdir()):
        ImageOps.fit(Image.open(path).convert("RGB"), (320, 320)).save(jpeg := io.BytesIO(), "JPEG")
        yield jpeg.getvalue()


def forms(data):
    """The body and headers of a form for each picture."""
    for jpeg in jpegs(data):
        form = httpx.Request("POST", ROUTE, data={"api_key": ""}, files={"image": jpeg})
        yield form.read(), {"content-type": form.headers["content-type"]}


def ask(fleet, form):
    """Seconds until the answer, or None without one. Like Frigate, it connects each time."""
    started = time.perf_counter()
    connection = http.client.HTTPConnection(urlsplit(fleet.url).netloc, timeout=30)
    try:
        connection.request("POST", ROUTE, *form)
        answered = json.loads(connection.getresponse().read()).get("success")
    except (OSError, http.client.HTTPException):
        answered = False
    finally:
        connection.close()
    return time.perf_counter() - started if answered else None


def preparing_seconds(pictures, spec):
    started = time.perf_counter()
    for picture in pictures:
        preprocess(picture, spec)
    return time.perf_counter() - started


def own_time(folder, settings):
    """The caller's wait, less the member's run. One request at a time.

    A device's time includes preparing a JPEG. That is covey's, so it is timed here and taken out.
    """
    sent = list(forms(settings.data))
    pictures = list(jpegs(settings.data))
    for name in settings.names:
        pool = add(folder / name, settings.models, [name])
        with Fleet(folder / f"{name}-fleet", pool) as fleet:
            fleet.add(1)
            blocks, spec = [], Pool.open(pool).input
            for _ in range(1 + BLOCKS):
                before, packed = fleet.metric(RUN), fleet.metric(PACKED)
                waited = sum(ask(fleet, form) for form in sent)
                ran, share = fleet.metric(RUN) - before, (fleet.metric(PACKED) - packed) / len(sent)
                ran -= share * preparing_seconds(pictures, spec)
                blocks.append((1000 * ran / len(sent), 1000 * (waited - ran) / len(sent)))
        yield summary(name, blocks)


def own_time_over_zmq(folder, settings):
    """Likewise, with the pixels that Frigate's `zmq` detector sends."""
    sent = [Image.open(io.BytesIO(jpeg)).tobytes() for jpeg in jpegs(settings.data)]
    header = json.dumps({"shape": [1, 320, 320, 3], "dtype": "uint8"}).encode()
    for name in settings.names:
        pool, address = add(folder / name, settings.models, [name]), f"127.0.0.1:{free_port()}"
        with (
            Fleet(folder / f"{name}-fleet", pool, "--zmq", address) as fleet,
            zmq.Context() as context,
            context.socket(zmq.REQ) as socket,
        ):
            fleet.add(1)
            socket.rcvtimeo, socket.linger = 30_000, 0
            socket.connect(f"tcp://{address}")
            blocks = []
            for _ in range(1 + BLOCKS):
                before, started = fleet.metric(RUN), time.perf_counter()
                for pixels in sent:
                    socket.send_multipart([header, pixels])
                    socket.recv()
                waited, ran = time.perf_counter() - started, fleet.metric(RUN) - before
                blocks.append((1000 * ran / len(sent), 1000 * (waited - ran) / len(sent)))
            assert fleet.metric("covey_pool_answers_total") == len(blocks) * len(sent)
        yield summary(name, blocks)


def summary(name, blocks):
    runs, own = np.transpose(blocks[1:])  # the first warms up
    means = np.random.default_rng(0).choice(own, (1000, BLOCKS)).mean(axis=1)
    return {"member": name, "run_ms": round(runs.mean(), 2), "own_ms": spread(own.mean(), means)}


def kill(folder, settings):
    """Frames leave on time whatever became of earlier ones. A voter dies with one under way."""
    sent, generator = list(forms(settings.data)), np.random.default_rng(0)
    for k in range(1, min(2, len(settings.names)) + 1):
        pool, waits = add(folder / f"pool{k}", settings.models, settings.names[:k]), []
        with (
            Fleet(folder / f"fleet{k}", pool, "--k", k) as fleet,
            ThreadPoolExecutor(64) as threads,
        ):
            fleet.add(k + 1)
            for _ in range(KILLS):
                victim, started = generator.choice(fleet.in_state("voting")), time.monotonic()
                frames = []
                for number in range(2 * RATE):
                    time.sleep(max(0, started + number / RATE - time.monotonic()))
                    frames.append(threads.submit(ask, fleet, sent[number % len(sent)]))
                    if number == RATE // 2:
                        time.sleep(generator.uniform(0.002, 0.01))
                        fleet.kill(victim)
                waits += [frame.result() for frame in frames]
                fleet.agent(victim, join=False)
                fleet.settle()
        answered = 1000 * np.array([wait for wait in waits if wait is not None])
        yield {
            "members": settings.names[:k],
            "devices": k + 1,
            "kills": KILLS,
            "frames": len(waits),
            "unanswered": len(waits) - len(answered),
            "over_100_ms": int(sum(answered > 100)),
            "p50_and_longest_ms": np.percentile(answered, [50, 100]).round(1).tolist(),
        }
