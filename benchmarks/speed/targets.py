"""covey against its own targets: modes, scaling, the agent's weight and large pictures.

    python -m benchmarks.speed.targets [NAME...]

It needs wrk, and Debian's dataset-fashion-mnist. Simulated times are sleeps in real agents.
"""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from timeit import repeat

import numpy as np
import psutil
from PIL import Image

from benchmarks.speed.load import Result, load
from benchmarks.speed.servers import one_machine
from benchmarks.speed.workloads import bodies_for, jpeg, pool_of
from covey import Client
from covey_core.inputs.picture.decoding import to_png
from covey_core.inputs.picture.fitting import preprocess
from covey_core.inputs.specs import PictureSpec
from harness.fleet import Fleet
from scripts.build_demo import fashion_mnist

BODIES = bodies_for(PictureSpec(28, 28, 1))


@contextmanager
def fleet_of(devices: int, k: int, size: str = "small", **faults: float) -> Iterator[Fleet]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Fleet(folder, pool_of(size).folder, "--k", k, "--standbys", 0) as fleet,
    ):
        for number in range(devices):
            fleet.fault(f"d{number}", **faults)
        fleet.add(devices, faulty=bool(faults))
        yield fleet


def measure(fleet: Fleet, mode: str, connections: int, seconds: int = 4) -> Result:
    url = f"{fleet.url}/v1/predict?mode={mode}"
    result = load(url, BODIES, connections, seconds, settle=2 * (connections > 1))
    assert not result.failed and not fleet.metric("covey_degraded_answers")
    return result


def answers(fleet: Fleet, pictures: np.ndarray, mode: str) -> list:
    with Client(fleet.url) as client:
        parts = (list(pictures[start : start + 250]) for start in range(0, len(pictures), 250))
        return [answer for part in parts for answer in client.predict_batch(part, mode=mode)]


def early() -> str:
    pictures, times = fashion_mnist("t10k")["images"][:2000], {0: [], 100: []}
    with fleet_of(5, 5, delay_ms=0) as fleet, Client(fleet.url) as client:
        full = [answer.index for answer in answers(fleet, pictures, "all")]
        same = 0
        for start in range(0, len(pictures), 250):
            for delay in times:
                fleet.fault("d0", delay_ms=delay)
                for row in range(start, start + 250):
                    body, began = to_png(pictures[row]), time.perf_counter()
                    same += client.predict(body, mode="early").index == full[row] and delay > 0
                    times[delay].append(time.perf_counter() - began)
        voting = len(fleet.in_state("voting"))
    plain, slowed = (1000 * np.median(values) for values in times.values())
    return (
        f"the same label on {same:,} of {len(full):,}; p50 {slowed:.2f} ms slowed and "
        f"{plain:.2f} ms unslowed ({slowed / plain:.2f}×); {voting} devices still voting"
    )


def cascade() -> str:
    pictures = fashion_mnist("t10k")["images"]
    with fleet_of(5, 5) as fleet:
        full, few = answers(fleet, pictures, "all"), answers(fleet, pictures, "cascade")
    differ = np.mean([a.index != b.index for a, b in zip(full, few, strict=True)])
    bodies = [to_png(picture) for picture in pictures[:2000]]
    with fleet_of(5, 5, item_ms=10) as fleet:
        rates = [
            load(f"{fleet.url}/v1/predict?mode={m}", bodies, 32, 4, settle=2).rate
            for m in ("all", "cascade")
        ]
    return (
        f"differs on {differ:.2%} of {len(full):,} pictures at "
        f"{np.mean([len(a.voters) for a in few]):.2f} runs a request; "
        f"at a simulated 10 ms, {rates[1]:.0f} answers a second against {rates[0]:.0f} "
        f"({rates[1] / rates[0]:.1f}×)"
    )


def scaling() -> str:
    rates = {}
    with fleet_of(5, 5, item_ms=50) as fleet:
        for devices in (5, 10, 20):
            for number in range(devices):
                fleet.fault(f"d{number}", item_ms=50)
            fleet.add(devices - len(fleet.devices()), faulty=True)
            rates[devices] = measure(fleet, "all", 32, 5).rate
            time.sleep(2)  # for the work that wrk left behind
    return "; ".join(
        f"{n} devices: {rate:.1f}/s ({rate / (4 * n):.0%} of ideal)" for n, rate in rates.items()
    )


_BARE = """
import sys, numpy, onnxruntime, psutil
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {"input": numpy.zeros((1, *map(int, sys.argv[2:])), "uint8")})
print(psutil.Process().memory_info().rss)
"""


def agent() -> str:
    found = []
    for size in ("small", "224 px"):
        pool = pool_of(size)
        member = pool.members[0]
        command = [
            sys.executable,
            "-c",
            _BARE,
            pool.model_path(member),
            *map(str, member.input.shape),
        ]
        bare = int(subprocess.check_output(command))
        with fleet_of(1, 1, size) as fleet:
            process = psutil.Process(fleet.processes["d0"].pid)
            measure(fleet, "all", 32, 2)
            time.sleep(0.5)
            idle, above = process.cpu_percent(10), (process.memory_info().rss - bare) / 1e6
        found.append(
            f"{size}: {above:.0f} MB above a bare {bare / 1e6:.0f} MB, {idle:.2f}% of a core idle"
        )
    return "; ".join(found)


def _photo(width: int, height: int) -> bytes:
    """Noise at several scales, which compresses about as a phone's photo does."""
    generator = np.random.default_rng(0)
    layers = (
        Image.fromarray(generator.integers(0, 256, (height // n, width // n, 3), np.uint8))
        for n in (250, 25, 3)
    )
    mixed = sum(
        w * np.asarray(layer.resize((width, height)), np.float32)
        for w, layer in zip((0.7, 0.2, 0.1), layers, strict=True)
    )
    return jpeg(Image.fromarray(mixed.astype(np.uint8)))


def camera_frame() -> str:
    """One 224 px member on one machine, so the difference is what the larger picture costs."""
    pool, frame = pool_of("224 px"), _photo(1920, 1080)
    with (
        tempfile.TemporaryDirectory() as folder,
        one_machine(Path(folder), pool.folder, "--k", 1) as fleet,
    ):
        url = f"{fleet.url}/v1/predict"
        small, large = (load(url, bodies, 1, 4) for bodies in (bodies_for(pool.input), [frame]))
    return (
        f"{len(frame) / 1e3:.0f} kB: p50 {large.p50_ms:.1f} ms, against {small.p50_ms:.1f} ms "
        "for a JPEG of the member's size"
    )


def large_picture() -> str:
    photo, spec = _photo(4000, 3000), PictureSpec(224, 224)

    def least_ms(work: Callable[[], object]) -> float:
        return 1000 * min(repeat(work, number=1, repeat=7))

    full = least_ms(
        lambda: Image.open(io.BytesIO(photo)).resize((224, 224), Image.Resampling.BILINEAR)
    )
    reduced = least_ms(lambda: preprocess(photo, spec))
    with fleet_of(3, 3) as fleet, ThreadPoolExecutor() as threads:
        alone = measure(fleet, "all", 1)
        large = threads.submit(load, f"{fleet.url}/v1/predict", [photo], 1, 4)
        beside = measure(fleet, "all", 1)
    return (
        f"{len(photo) / 1e6:.1f} MB: {reduced:.0f} ms against {full:.0f} ms "
        f"({full / reduced:.1f}×); small requests' p50 is "
        f"{beside.p50_ms:.1f} ms (p99 {beside.p99_ms:.1f}) beside {large.result().rate:.0f} "
        f"such photos a second, and {alone.p50_ms:.1f} ms alone"
    )


if __name__ == "__main__":
    for target in (early, cascade, scaling, agent, camera_frame, large_picture):
        if target.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"| {target.__name__} | {target()} |", flush=True)
