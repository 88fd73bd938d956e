"""Pictures whose class is their colour, and retraining on them."""

from functools import cache

import numpy as np

from covey_core.inputs.picture.decoding import to_png
from harness.fleet import until
from harness.history import call, get
from tests.export.backbones import convolution
from tests.export.toys import covey_json

COLOURS = {
    "red": (190, 70, 70),
    "green": (70, 190, 70),
    "blue": (70, 70, 190),
    "yellow": (200, 200, 50),
}
KNOWN = ("red", "green", "blue")


@cache
def pixels(colour, seed, side=16):
    generator = np.random.default_rng([seed, *(mean := COLOURS.get(colour, colour))])
    noise = generator.normal(0, 10, 3) + generator.normal(0, 25, (side, side, 3))
    return np.clip(mean + noise, 0, 255).astype(np.uint8)


def picture(colour, seed, side=16):
    return to_png(pixels(colour, seed, side))


def train(folder, count=20, options=(), also=None):
    """Two heads on tiny backbones. `also` holds further files, by their paths in the data."""
    for colour in KNOWN:
        (folder / "photos" / colour).mkdir(parents=True)
        for seed in range(count):
            (folder / "photos" / colour / f"{seed}.png").write_bytes(picture(colour, 10**6 + seed))
    for path, data in (also or {}).items():
        (folder / "photos" / path).write_bytes(data)
    named = [f"--backbone={convolution(folder / f'b{seed}.onnx', seed)}" for seed in range(2)]
    covey_json("train", folder / "photos", "--out", folder / "pool", *named, *options)
    return folder / "pool"


def refused(response):
    return response.status_code, response.json()["code"]


def clear(fleet):
    for labelled in (True, False):
        assert call(fleet, "DELETE", "history", labelled=labelled).is_success
    return fleet


def retrain(fleet, **terms):
    response = call(fleet, "POST", "retrain", terms)
    assert response.status_code == 202, response.text
    busy = ("fitting", "comparing", "shipping")
    return until(lambda: (job := get(fleet, "retrain"))["state"] not in busy and job, every=0.1)
