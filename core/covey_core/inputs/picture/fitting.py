"""From decoded pixels to a member's input: stretched, cropped or padded."""

import math
from collections.abc import Iterable

import numpy as np
from PIL import Image

from covey_core.arrays import Array
from covey_core.inputs.base import Geometry, Prepared
from covey_core.inputs.picture.decoding import decode, from_pixels, open_picture
from covey_core.inputs.specs import PictureSpec

_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
_PAD_GREY = 114

Box = tuple[float, float, float, float]


def fit(image: Image.Image, spec: PictureSpec, sent: tuple[int, int] | None = None) -> Prepared:
    """uint8, height × width × channels. `sent` is the upright size before any reduced decoding."""
    mode = "L" if spec.channels == 1 else "RGB"
    size, resample = (spec.width, spec.height), _FILTERS[spec.interpolation]
    width, height = sent or image.size
    across, down = width / image.width, height / image.height
    box: Box = (0, 0, image.width, image.height)
    if image.mode != mode:
        image = image.convert(mode)
    if spec.resize in ("crop", "stretch-crop"):
        # Only the part that is kept gets resized, so a very long, thin picture costs no memory.
        box = _centre(image, spec)
        image = image.resize(size, resample, box)
    elif spec.resize == "pad":
        image, box = _padded(image, spec)
    elif image.size != size:
        image = image.resize(size, resample)
    return Prepared(
        np.frombuffer(image.tobytes(), np.uint8).reshape(spec.shape),
        Geometry(box[0] * across, box[1] * down, box[2] * across, box[3] * down, width, height),
    )


def side_needed(specs: Iterable[PictureSpec]) -> int:
    return max(math.ceil(max(s.height, s.width) / s.crop_fraction) for s in specs)


def preprocess(picture: bytes | Array, spec: PictureSpec) -> Array:
    """An encoded picture, or uint8 pixels, as the member's input."""
    if isinstance(picture, bytes):
        return fit(decode(open_picture(picture), side_needed([spec])), spec).tensor
    return fit(from_pixels(picture), spec).tensor


def _centre(image: Image.Image, spec: PictureSpec) -> Box:
    """What is left if the picture is resized to cover a frame, and the middle cut out."""
    cover = (int(spec.width / spec.crop_fraction), int(spec.height / spec.crop_fraction))
    if spec.resize == "stretch-crop":
        width, height = cover
    elif cover[0] * image.height >= cover[1] * image.width:
        width, height = cover[0], max(cover[1], cover[0] * image.height // image.width)
    else:
        width, height = max(cover[0], cover[1] * image.width // image.height), cover[1]
    whole = math.floor if spec.crop_rounding == "down" else round
    left, top = whole((width - spec.width) / 2), whole((height - spec.height) / 2)
    return (
        left * image.width / width,
        top * image.height / height,
        (left + spec.width) * image.width / width,
        (top + spec.height) * image.height / height,
    )


def _padded(image: Image.Image, spec: PictureSpec) -> tuple[Image.Image, Box]:
    scale = min(spec.width / image.width, spec.height / image.height)
    inner = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    left, top = (spec.width - inner[0]) // 2, (spec.height - inner[1]) // 2
    canvas = Image.new(image.mode, (spec.width, spec.height), (_PAD_GREY,) * spec.channels)
    canvas.paste(image.resize(inner, _FILTERS[spec.interpolation]), (left, top))
    across, down = image.width / inner[0], image.height / inner[1]
    box = (-left * across, -top * down, (spec.width - left) * across, (spec.height - top) * down)
    return canvas, box
