"""From a picture's bytes to a member's input. Training, scoring and serving all use this."""

import io
import math
import warnings
from collections.abc import Iterable

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from covey_core.arrays import Array
from covey_core.errors import BadInput, TooLarge, Unsupported
from covey_core.pool.manifest import PictureSpec

pillow_heif.register_heif_opener()
# covey applies its own pixel limit, and damaged metadata is no reason to print anything.
warnings.filterwarnings("ignore", module=r"PIL\.")

MAX_PIXELS = 64_000_000
# Only these decoders see users' bytes: some of Pillow's others start programs. JPEG covers MPO.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "HEIF")
# A JPEG is decoded at reduced size, but never below this, so that every member up to this size
# sees the same pixels whichever members vote beside it.
_SMALLEST_DRAFT = 320
_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
}
_PAD_GREY = 114
_STORED_BYTES = 200_000
_STORED_SIDE = 512


def open_picture(data: bytes, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Read only the header, and refuse what is no picture or too large."""
    if not data:
        raise BadInput("The picture is empty: it has 0 bytes.", "empty_body")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise _too_many_pixels("far more", max_pixels) from error
    except Exception as error:  # decoders raise many kinds of error on foreign bytes
        raise Unsupported(
            "This is not a picture that covey reads. Use JPEG, PNG, WebP, HEIC, BMP, TIFF or GIF.",
            "not_a_picture",
        ) from error
    if image.width * image.height > max_pixels:
        raise _too_many_pixels(f"{image.width}×{image.height}", max_pixels)
    return image


def decode(image: Image.Image, side: int = 0) -> Image.Image:
    """Upright 8-bit grey or RGB pixels on white, reduced at most to `side` on the shorter side."""
    side = max(side, _SMALLEST_DRAFT)
    try:
        if min(image.size) >= 2 * side:
            image.draft(None, (side, side))
        image.load()
        if image.format == "TIFF" or not {"exif", "xmp", "Raw profile type exif"}.isdisjoint(
            image.info
        ):
            ImageOps.exif_transpose(image, in_place=True)
        return _flatten(image)
    except Exception as error:  # as above
        raise BadInput(f"The picture is damaged or cut short ({error}).", "bad_picture") from error


def fit(image: Image.Image, spec: PictureSpec) -> Array:
    """Decoded pixels as the member's input: uint8, height × width × channels."""
    mode = "L" if spec.channels == 1 else "RGB"
    size, resample = (spec.width, spec.height), _FILTERS[spec.interpolation]
    if image.mode != mode:
        image = image.convert(mode)
    if spec.resize == "crop":
        image = _centre_crop(image, spec)
    elif spec.resize == "pad":
        scale = min(spec.width / image.width, spec.height / image.height)
        inner = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
        canvas = Image.new(mode, size, (_PAD_GREY,) * spec.channels)
        corner = ((spec.width - inner[0]) // 2, (spec.height - inner[1]) // 2)
        canvas.paste(image.resize(inner, resample), corner)
        image = canvas
    elif image.size != size:
        image = image.resize(size, resample)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(spec.shape)


def side_needed(specs: Iterable[PictureSpec]) -> int:
    return max(math.ceil(max(s.height, s.width) / s.crop_fraction) for s in specs)


def preprocess(picture: bytes | Array, spec: PictureSpec) -> Array:
    """An encoded picture, or uint8 pixels, as the member's input."""
    if isinstance(picture, bytes):
        return fit(decode(open_picture(picture), side_needed([spec])), spec)
    return fit(from_pixels(picture), spec)


def from_pixels(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def to_png(pixels: Array) -> bytes:
    buffer = io.BytesIO()
    from_pixels(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def compact(data: bytes) -> bytes:
    """A picture as a pool keeps it: unchanged if small, else as a JPEG of moderate size."""
    if len(data) <= _STORED_BYTES:
        return data
    image = decode(open_picture(data), _STORED_SIDE)
    if min(image.size) <= _STORED_SIDE:
        return data
    buffer = io.BytesIO()
    image = ImageOps.cover(image, (_STORED_SIDE, _STORED_SIDE))
    image.save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def _flatten(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # `convert` would clip these to white, not scale them.
        values = np.asarray(image, dtype=np.float32)
        peak = float(values.max())
        if image.mode == "F":
            full = 1 if peak <= 1 else 255
        else:
            full = 255 if image.mode == "I" and peak <= 255 else 65535
        grey = np.clip(np.rint(np.nan_to_num(values) * (255 / full)), 0, 255).astype(np.uint8)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _centre_crop(image: Image.Image, spec: PictureSpec) -> Image.Image:
    """Resize the shorter side and cut out the middle, with torchvision's rounding.

    Only the part that is kept gets resized, so a very long, thin picture costs no memory.
    """
    cover = (int(spec.width / spec.crop_fraction), int(spec.height / spec.crop_fraction))
    if cover[0] * image.height >= cover[1] * image.width:
        width, height = cover[0], max(cover[1], cover[0] * image.height // image.width)
    else:
        width, height = max(cover[0], cover[1] * image.width // image.height), cover[1]
    left, top = round((width - spec.width) / 2), round((height - spec.height) / 2)
    box = (
        left * image.width / width,
        top * image.height / height,
        (left + spec.width) * image.width / width,
        (top + spec.height) * image.height / height,
    )
    return image.resize((spec.width, spec.height), _FILTERS[spec.interpolation], box)


def _too_many_pixels(found: str, limit: int) -> TooLarge:
    return TooLarge(
        f"The picture has {found} pixels; the limit is {limit:,}. Scale it down first.",
        "too_many_pixels",
    )
