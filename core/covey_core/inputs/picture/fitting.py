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
    "opencv": Image.Resampling.BILINEAR,
}
_PAD_GREY = 114
_STRIP = 32  # rows resized at a time, so that the work stays in the processor's cache

Box = tuple[float, float, float, float]


def fit(image: Image.Image, spec: PictureSpec, sent: tuple[int, int] | None = None) -> Prepared:
    """uint8, height × width × channels. `sent` is the upright size before any reduced decoding."""
    mode = "L" if spec.channels == 1 else "RGB"
    size = (spec.width, spec.height)
    geometry = geometry_of(image.size, spec, sent)
    if image.mode != mode:
        image = image.convert(mode)
    if spec.resize in ("crop", "stretch-crop"):
        # Only the part that is kept gets resized, so a very long, thin picture costs no memory.
        image = _resized(image, size, spec, _centre(image.size, spec))
    elif image.size != size and spec.resize == "stretch":
        image = _resized(image, size, spec)
    elif image.size != size:
        inner, place, _ = _inner(image.size, spec)
        canvas = Image.new(mode, size, (_PAD_GREY,) * spec.channels)
        canvas.paste(_resized(image, inner, spec), place)
        image = canvas
    return Prepared(np.frombuffer(image.tobytes(), np.uint8).reshape(spec.shape), geometry)


def geometry_of(
    size: tuple[int, int], spec: PictureSpec, sent: tuple[int, int] | None = None
) -> Geometry:
    """What `fit` shows of upright pixels of this size."""
    width, height = sent or size
    if spec.resize == "stretch":
        return Geometry(0, 0, width, height, width, height)
    box = _centre(size, spec) if "crop" in spec.resize else _inner(size, spec)[2]
    across, down = width / size[0], height / size[1]
    return Geometry(box[0] * across, box[1] * down, box[2] * across, box[3] * down, width, height)


def side_needed(specs: Iterable[PictureSpec]) -> int:
    return max(math.ceil(max(s.height, s.width) / s.crop_fraction) for s in specs)


def preprocess(picture: bytes | Array, spec: PictureSpec) -> Array:
    """An encoded picture, or uint8 pixels, as the member's input."""
    if isinstance(picture, bytes):
        return fit(decode(open_picture(picture), side_needed([spec])), spec).tensor
    return fit(from_pixels(picture), spec).tensor


def _centre(size: tuple[int, int], spec: PictureSpec) -> Box:
    """What is left if the picture is resized to cover a frame, and the middle cut out."""
    cover = (int(spec.width / spec.crop_fraction), int(spec.height / spec.crop_fraction))
    if spec.resize == "stretch-crop":
        width, height = cover
    elif cover[0] * size[1] >= cover[1] * size[0]:
        width, height = cover[0], max(cover[1], cover[0] * size[1] // size[0])
    else:
        width, height = max(cover[0], cover[1] * size[0] // size[1]), cover[1]
    whole = math.floor if spec.crop_rounding == "down" else round
    left, top = whole((width - spec.width) / 2), whole((height - spec.height) / 2)
    return (
        left * size[0] / width,
        top * size[1] / height,
        (left + spec.width) * size[0] / width,
        (top + spec.height) * size[1] / height,
    )


def _resized(
    image: Image.Image, size: tuple[int, int], spec: PictureSpec, box: Box | None = None
) -> Image.Image:
    """OpenCV's bilinear filter differs from Pillow's only in shrinking, where it does not blur."""
    box = box or (0, 0, image.width, image.height)
    if spec.interpolation == "opencv" and (box[2] - box[0] > size[0] or box[3] - box[1] > size[1]):
        return _as_opencv(image, size, box)
    return image.resize(size, _FILTERS[spec.interpolation], box)


def _as_opencv(image: Image.Image, size: tuple[int, int], box: Box) -> Image.Image:
    """In its fixed-point steps: a third of a grey level can move a small detector's AP by 0.6."""
    layout, whole, bands = ("L", np.uint8, 1) if image.mode == "L" else ("RGBX", np.uint32, 4)
    rows, heights = _neighbours(box[1], box[3], size[1], image.height)
    columns, widths = _neighbours(box[0], box[2], size[0], image.width)
    widths, result = widths.repeat(bands, axis=1), np.empty((size[1], size[0] * bands), np.uint8)
    for start in range(0, size[1], _STRIP):
        upper, lower = rows[:, start : start + _STRIP]
        strip = image.crop((0, upper[0], image.width, lower[-1] + 1)).tobytes("raw", layout)
        lines = np.frombuffer(strip, whole).reshape(-1, image.width)
        upper, lower = upper - upper[0], lower - upper[0]
        if len(lines) > 2 * len(upper):  # some lie between those that are read
            lines = lines[np.r_[upper, lower]]
            upper, lower = np.arange(len(lines)).reshape(2, -1)
        across = lines.take(columns[0], axis=1).view(np.uint8) * widths[0]
        across += lines.take(columns[1], axis=1).view(np.uint8) * widths[1]
        across >>= 4
        above, below = heights[:, start : start + _STRIP, None]
        quarters = (across[upper] * above >> 16) + (across[lower] * below >> 16)
        result[start : start + _STRIP] = (quarters + 2) >> 2
    return Image.frombytes(image.mode, size, result.data, "raw", layout)


def _neighbours(start: float, end: float, count: int, side: int) -> tuple[Array, Array]:
    """The two old pixels around each new one, and their weights out of 2,048."""
    at = (start + (np.arange(count) + 0.5) * (end - start) / count - 0.5).clip(0, side - 1)
    before = at.astype(np.intp)
    share = np.rint((at - before) * 2048).astype(np.int32)
    return np.array([before, np.minimum(before + 1, side - 1)]), np.array([2048 - share, share])


def _inner(
    size: tuple[int, int], spec: PictureSpec
) -> tuple[tuple[int, int], tuple[int, int], Box]:
    """A padded picture's size and place in the member's input, and that input's in the picture."""
    scale, centred = min(spec.width / size[0], spec.height / size[1]), spec.resize == "pad"
    width, height = (max(1, round(x * scale) if centred else int(x * scale)) for x in size)
    left, top = centred * (spec.width - width) // 2, centred * (spec.height - height) // 2
    across, down = size[0] / width, size[1] / height
    box = (-left * across, -top * down, (spec.width - left) * across, (spec.height - top) * down)
    return (width, height), (left, top), box
