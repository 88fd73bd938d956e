"""The demo's camera: a folder in which a shop window shows one of the demo's pictures at a time."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image

from covey.client import Client
from covey_core.arrays import Array
from covey_core.files import write_atomically
from covey_core.inputs.picture.decoding import to_png

SECONDS_A_PICTURE = 6.0
_SIZE = 320, 200
_WINDOW = 160, 40, 272, 152


class DemoCamera:
    def __init__(self, folder: Path, pictures: Array) -> None:
        self._folder = folder
        self._pictures = itertools.cycle(pictures)
        folder.mkdir()
        self.show_next()

    def add_to(self, client: Client) -> None:
        region = [edge / side for edge, side in zip(_WINDOW, 2 * _SIZE, strict=True)]
        client.request("PUT", "/v1/admin/cameras/shop", json={"source": str(self._folder)})
        client.request("PUT", "/v1/admin/sensors/window", json={"camera": "shop", "region": region})

    def show_next(self) -> None:
        left, top, right, bottom = _WINDOW
        picture = Image.fromarray(next(self._pictures).squeeze())
        frame = Image.new("RGB", _SIZE, "sienna")
        frame.paste("wheat", (left - 6, top - 6, right + 6, bottom + 6))
        frame.paste("darkslategrey", (40, 60, 110, _SIZE[1]))
        frame.paste(picture.resize((right - left, bottom - top), Image.Resampling.LANCZOS), _WINDOW)
        write_atomically(self._folder / "frame.png", to_png(np.asarray(frame)))
