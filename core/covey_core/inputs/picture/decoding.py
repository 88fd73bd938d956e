"""From a picture's bytes to upright pixels. Training, scoring and serving all use this."""

import io
import math
import warnings
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageOps

from covey_core.arrays import Array
from covey_core.errors import BadInput, TooLarge, Unsupported
from covey_core.inputs.picture.avif_frames import coded_pixels
from covey_core.inputs.picture.jpeg_ends import decode_unended

# covey applies its own pixel limit, and damaged metadata is no reason to print anything.
warnings.filterwarnings("ignore", module=r"PIL\.")

MAX_PIXELS = 64_000_000
LONGEST_SIDE = 65_535  # as in JPEG. Each row costs time and memory, however narrow it is
# Only these decoders see users' bytes: some of Pillow's others start programs. JPEG covers MPO.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF")
# A JPEG is decoded at reduced size, but never below this, so that every member up to this size
# sees the same pixels whichever members vote beside it.
_SMALLEST_DRAFT = 320
# The bytes for each pixel that a decoder holds beside the picture that it gives, as measured.
_DECODER_BYTES = {"WEBP": 9, "HEIF": 10, "AVIF": 4, "TIFF": 6}
_CODED, _CODED_BYTES = "covey.coded_pixels", 8
_BY_CHANNEL = "covey.by_channel"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_STORED_BYTES = 200_000
_STORED_SIDE = 512


def open_picture(data: bytes, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Read only the header, and refuse what is no picture or too large."""
    if not data:
        raise BadInput("The picture is empty: it has 0 bytes.", "empty_body")
    _register_heif()
    try:
        image = _opened(data)
    except Image.DecompressionBombError as error:
        raise _too_many_pixels("far more", max_pixels) from error
    except Exception as error:  # decoders raise many kinds of error on foreign bytes
        raise Unsupported(
            "This is not a picture that covey reads. "
            "Use JPEG, PNG, WebP, AVIF, HEIC, BMP, TIFF or GIF.",
            "not_a_picture",
        ) from error
    if image.width * image.height > max_pixels:
        raise _too_many_pixels(f"{image.width}×{image.height}", max_pixels)
    if image.info.get(_CODED, 0) > 3 * max_pixels:  # transparency and a gain map count too
        raise _too_many_pixels(f"{image.info[_CODED]:,} coded", max_pixels)
    if max(image.size) > LONGEST_SIDE:
        raise TooLarge(
            f"The picture is {image.width}×{image.height}; a side may have {LONGEST_SIDE:,} pixels "
            "at most. Scale it down first.",
            "too_many_pixels",
        )
    return image


def memory_needed(image: Image.Image, side: int = 0) -> int:
    """From the header alone: the most bytes that `decode` and fitting will hold at once."""
    pixels = image.width * image.height
    held = _DECODER_BYTES.get(image.format or "", 0) * pixels
    held += _CODED_BYTES * int(image.info.get(_CODED, 0))
    if image.format in ("JPEG", "MPO"):
        if image.info.get("progressive") or image.info.get(_BY_CHANNEL):
            held += 2 * len(image.getbands()) * pixels  # all its coefficients, at full size
        pixels = math.prod(reduced_size(image.size, side))
    # Pillow keeps four bytes a pixel, and turning or converting a picture makes a copy.
    copies = 3 if _is_deep(image) or image.has_transparency_data else 2
    return held + 4 * copies * pixels


def reduced_size(size: tuple[int, int], side: int) -> tuple[int, int]:
    """The size at which `decode` reads a JPEG."""
    reduction = min(size) // max(side, _SMALLEST_DRAFT)
    scale = next(scale for scale in (8, 4, 2, 1) if scale <= max(reduction, 1))
    return math.ceil(size[0] / scale), math.ceil(size[1] / scale)


def decode(image: Image.Image, side: int = 0) -> Image.Image:
    """Upright 8-bit grey or RGB pixels on white, reduced at most to `side` on the shorter side."""
    side = max(side, _SMALLEST_DRAFT)
    try:
        image = _loaded(image, side)
        if (turn := _turn(image)) is not None:
            turned = image.transpose(turn)
            image.close()
            image = turned
        return _flatten(image)
    except Exception as error:  # as above
        raise BadInput(f"The picture is damaged or cut short ({error}).", "bad_picture") from error


def upright_size(data: bytes) -> tuple[int, int]:
    """The width and height as shown. It decodes the picture, so a damaged one is refused."""
    width, height = (image := open_picture(data)).size
    decoded = decode(image)
    turned = (decoded.width - decoded.height) * (width - height) < 0
    return (height, width) if turned else (width, height)


def browsers_agree(image: Image.Image) -> bool:
    """Whether every browser draws it, and the way up that `decode` gives."""
    return image.format in ("JPEG", "PNG", "GIF", "BMP") and _turn(image) is None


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


@cache
def _register_heif() -> None:
    """At first use, since the client needs no decoder."""
    import pi_heif

    pi_heif.register_heif_opener()


def _opened(data: bytes) -> Image.Image:
    if data[4:8] == b"ftyp" and b"avis" in data[8 : int.from_bytes(data[:4], "big")]:
        # This brand makes the decoder take an animation's still picture, whose size can be told.
        data = data[:8] + b"avif" + data[12:]
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except (OSError, RuntimeError, ValueError):
        # Pillow gives up on some damaged EXIF data, so hide it. A JPEG's may still turn it.
        if (start := data.find(b"Exif", 0, 1 << 20)) < 0:
            raise
        image = Image.open(io.BytesIO(data.replace(b"Exif", b"exif", 1)), formats=_FORMATS)
        if image.format in ("JPEG", "MPO"):
            image.info["exif"] = data[start : start + (1 << 16)]
    if image.format == "JPEG" and image.fp:  # Pillow has stopped after the first scan's header
        start = image.fp.tell() - 8 - 2 * len(image.getbands())
        image.info[_BY_CHANNEL] = data[start : start + 2] != b"\xff\xda"
    if image.format == "AVIF":
        image.info[_CODED] = coded_pixels(data)
    return image


def _loaded(image: Image.Image, side: int) -> Image.Image:
    source = getattr(image, "fp", None)
    if min(image.size) >= 2 * side:
        image.draft(None, (side, side))
    try:
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO") or not isinstance(source, io.BytesIO):
            raise
        data, info = source.getvalue(), image.info
        image.close()
        if whole := decode_unended(data, side):
            whole.info = info
            return whole
        raise
    return image


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What makes it upright. Only this tag is read, since other EXIF data is often damaged."""
    if {"exif", "xmp", "Raw profile type exif"}.isdisjoint(image.info):
        return None  # Pillow turns a TIFF as it loads it
    try:
        return _TURNS.get(int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # as above
        return None


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _flatten(image: Image.Image) -> Image.Image:
    if _is_deep(image):
        # `convert` would clip these to white, not scale them.
        values = np.array(image, dtype=np.float32)
        peak, hidden = float(values.max()), values == image.info.get("transparency", np.nan)
        if image.mode == "F":
            full = 1 if peak <= 1 else 255
        else:
            full = 255 if image.mode == "I" and peak <= 255 else 65535
        np.fmin(np.fmax(values, 0, values), full, values)  # in place; NaN becomes black
        values *= 255 / full
        values[hidden] = 255
        return Image.fromarray(np.rint(values, values).astype(np.uint8))
    if image.has_transparency_data:
        clear = image if image.mode == "RGBA" else image.convert("RGBA")
        white = Image.new("RGB", image.size, "white")
        white.paste(clear, mask=clear)
        return white
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _too_many_pixels(found: str, limit: int) -> TooLarge:
    return TooLarge(
        f"The picture has {found} pixels; the limit is {limit:,}. Scale it down first.",
        "too_many_pixels",
    )
