"""What depends on a pool's kind of input: turning one item into each member's bytes, once."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
from PIL import Image

from covey_core.arrays import Array
from covey_core.errors import BadInput, TooLarge, Unsupported
from covey_core.inputs.picture import decoding
from covey_core.inputs.row.encoding import encode_row
from covey_core.pool.manifest import InputSpec, PictureSpec, TableSpec

Item = bytes | Array | Mapping[str, object]
"""An encoded picture, uint8 pixels, or a table's row."""

# A picture within both is quicker to decode on the event loop than to hand to a thread.
_INLINE_BYTES, _INLINE_PIXELS = 128 << 10, 100_000


class Encoder(Protocol):
    async def encode(self, item: Item, specs: Sequence[Any]) -> list[bytes]: ...


class PictureEncoder:
    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        # Few threads, since each may hold a whole decoded picture.
        self._threads = ThreadPoolExecutor(min(4, os.cpu_count() or 1), "decode")

    async def encode(self, item: Item, specs: Sequence[PictureSpec]) -> list[bytes]:
        if isinstance(item, bytes):
            if len(item) <= _INLINE_BYTES:
                image = decoding.open_picture(item, self._max_pixels)
                if image.width * image.height <= _INLINE_PIXELS and image.format != "HEIF":
                    return _fit(image, specs)
        elif not isinstance(item, np.ndarray):
            raise Unsupported("This pool takes pictures, not rows. Send the picture's bytes.")
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._encode, item, specs)

    def _encode(self, item: bytes | Array, specs: Sequence[PictureSpec]) -> list[bytes]:
        if isinstance(item, bytes):
            return _fit(decoding.open_picture(item, self._max_pixels), specs)
        if item.shape[0] * item.shape[1] > self._max_pixels:
            raise TooLarge(f"The picture has over {self._max_pixels:,} pixels.", "too_many_pixels")
        if not item.size:
            raise BadInput("The picture is empty: it has no pixels.", "empty_body")
        return _fit(decoding.from_pixels(item), specs)


class RowEncoder:
    async def encode(self, item: Item, specs: Sequence[TableSpec]) -> list[bytes]:
        if not isinstance(item, Mapping):
            raise BadInput("This pool takes rows: JSON objects keyed by column name.")
        return [encode_row(item, spec).tobytes() for spec in specs]


def encoder_for(spec: InputSpec, max_pixels: int) -> Encoder:
    return RowEncoder() if isinstance(spec, TableSpec) else PictureEncoder(max_pixels)


def _fit(image: Image.Image, specs: Sequence[PictureSpec]) -> list[bytes]:
    decoded = decoding.decode(image, decoding.side_needed(specs))
    return [decoding.fit(decoded, spec).tobytes() for spec in specs]
