"""Steady requests whose every answer is checked against the members run directly."""

import http.client
import json
import threading
import time
from functools import cache
from urllib.parse import urlsplit

import numpy as np
import onnx
import onnxruntime

from covey_core.inputs.picture.decoding import to_png
from covey_core.pool import Pool
from covey_core.pool.samples import Samples
from covey_core.pool.transactions import new_pool
from covey_core.pool_routes import named
from covey_tasks import task_of
from harness.fleet import DEMO


@cache
def held_out(count=200):
    """Some of the demo's held-out pictures: pixels, PNG files and labels."""
    with np.load(DEMO / "held_out.npz") as arrays:
        images, labels = arrays["images"][:count], arrays["labels"][:count]
    return images, [to_png(image) for image in images], labels


def direct_outputs(folder=DEMO / "pool"):
    """Each member's probabilities on `held_out()`, by name, from onnxruntime alone."""
    pool, batch = Pool.open(folder), held_out()[0][..., None]
    outputs = {}
    for member in pool.members:
        session = onnxruntime.InferenceSession(str(pool.model_path(member)))
        outputs[member.name] = session.run(None, {session.get_inputs()[0].name: batch})[0]
    return outputs


def demo_part(folder, members, scored=False):
    """A pool of some of the demo's members, named after its folder."""
    demo = Pool.open(DEMO / "pool")
    with new_pool(folder, task_of(demo.task)) as editor:
        if scored:
            editor.set_samples(Samples.split(held_out()[0][..., None], held_out()[2]))
        for member in (demo.members[index] for index in members):
            model = demo.model_path(member).read_bytes()
            editor.add_member(f"{folder.name}-{member.name}", model, member.input)
    return folder


def write_pool(folder, padding):
    """A pool of the demo's first member alone, with `padding` bytes of unused weights."""
    demo = Pool.open(DEMO / "pool")
    model = onnx.load(demo.model_path(demo.members[0]))
    ballast = np.random.default_rng(0).integers(0, 256, padding, np.uint8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(ballast, "ballast"))
    if folder.exists():
        folder.rename(folder.with_suffix(".old"))
    with new_pool(folder, task_of(demo.task)) as editor:
        editor.add_member(demo.names[0], model.SerializeToString(), demo.members[0].input)


class Traffic:
    """`log` holds (start, end, answer) of good answers; others go to `failed` or `wrong`."""

    def __init__(self, url, outputs=None, connections=4, pause=0.01, query="", pool=None):
        self._path = f"{named('/v1/predict', pool)}?{query}"
        self.outputs = outputs or direct_outputs()
        self.log, self.failed, self.wrong = [], [], []
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._send, args=(url, 50 * i, pause), daemon=True)
            for i in range(connections)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def first(self, since, check=lambda answer: True, seconds=60):
        """The first (start, end, answer) begun after `since` that passes the check."""
        deadline, seen = time.monotonic() + seconds, 0
        while time.monotonic() < deadline:
            for entry in self.log[seen:]:
                seen += 1
                if entry[0] > since and check(entry[2]):
                    return entry
            time.sleep(0.01)
        raise AssertionError(f"no such answer in {seconds} s; failures: {self.failed[:3]}")

    def _send(self, url, row, pause):
        pictures = held_out()[1]
        connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
        while not self._stop.wait(pause):
            row, started = (row + 1) % len(pictures), time.monotonic()
            try:
                connection.request("POST", self._path, pictures[row])
                response = connection.getresponse()
                answer = json.loads(response.read())
            except (OSError, http.client.HTTPException) as error:
                self.failed.append(repr(error))
                connection.close()
                continue
            if response.status != 200:
                self.failed.append(answer)
                continue
            votes = [self.outputs[name][row] for name in answer["voters"] if name in self.outputs]
            given, own = answer.pop("probabilities"), len(votes) == len(answer["voters"])
            if own and np.abs(np.mean(votes, axis=0) - given).max() <= 1e-5:
                self.log.append((started, time.monotonic(), answer))
            else:
                self.wrong.append(answer)
        connection.close()
