"""A region of a frame: cutting it out, and telling whether it has changed."""

import io

import numpy as np
from PIL import Image

from covey_core.errors import BadInput

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright picture."""

WHOLE: Region = (0.0, 0.0, 1.0, 1.0)

_SKETCH_SIDE = 64
_CHANGED_LEVEL = 20  # of 255, in any colour
_CHANGED_SHARE = 0.0025
_LEAST_PIXELS = 4
_LOSSLESS_PIXELS = 128 * 128


def check_region(region: Region) -> Region:
    left, top, right, bottom = region
    if not all(0 <= share <= 1 for share in region):
        raise BadInput(
            "A region is in shares of the picture, from 0 to 1, and not in pixels: its right "
            "half is 0.5,0,1,1."
        )
    if left >= right or top >= bottom:
        raise BadInput(
            "A region is left, top, right and bottom, not a corner and a size. Its right must "
            "exceed its left, and its bottom its top."
        )
    return region


def in_pixels(region: Region, size: tuple[int, int]) -> Region:
    left, top, right, bottom = region
    width, height = size
    return round(left * width), round(top * height), round(right * width), round(bottom * height)


def cut(frame: Image.Image, region: Region) -> Image.Image:
    width, height = frame.size
    part = frame.crop(in_pixels(region, frame.size))
    if min(part.size) < _LEAST_PIXELS:
        raise BadInput(
            f"Its region is only {part.width}×{part.height} pixels of the {width}×{height} frame. "
            "Make it larger."
        )
    return part


def encoded(picture: Image.Image) -> bytes:
    """A small one as PNG, since JPEG's blocks would be as large as its details."""
    if picture.width * picture.height > _LOSSLESS_PIXELS:
        return as_jpeg(picture)
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return buffer.getvalue()


def as_jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def sketch(picture: Image.Image) -> bytes:
    """A tiny copy, in which a camera's noise is averaged away."""
    small = picture.resize((_SKETCH_SIDE, _SKETCH_SIDE), Image.Resampling.BOX)
    return small.convert("RGB").tobytes()


def differ(one: bytes, other: bytes) -> bool:
    """Whether two sketches show a change that is worth an answer."""
    if len(one) != len(other):
        return True
    gaps = np.abs(np.frombuffer(one, np.uint8).astype(np.int16) - np.frombuffer(other, np.uint8))
    return bool(np.mean(gaps.reshape(-1, 3).max(axis=1) > _CHANGED_LEVEL) >= _CHANGED_SHARE)
