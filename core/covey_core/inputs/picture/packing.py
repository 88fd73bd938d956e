"""Sending a device the caller's JPEG in place of its pixels, and preparing it there."""

import hashlib
import io
import math
from collections.abc import Sequence
from functools import cache, lru_cache

import msgspec
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.inputs.base import Packed, Trial
from covey_core.inputs.picture.decoding import decode, reduced_size
from covey_core.inputs.picture.fitting import fit, geometry_of, side_needed
from covey_core.inputs.picture.plain_jpeg import PlainJpeg, plain_jpeg
from covey_core.inputs.specs import PictureSpec

_LEAST_SAVING = 8 << 10  # bytes: less does not pay for decoding once on each voter
_MOST_ENLARGED = 24  # times the member's pixels, so that decoding stays a small share of its time
_MOST_DECODED = 2_500_000  # pixels, or 20 MB while they are turned


class Recipe(msgspec.Struct, frozen=True):
    spec: PictureSpec
    side: int


def recipes(specs: Sequence[PictureSpec]) -> list[bytes]:
    if min(math.prod(spec.shape) for spec in specs) <= _LEAST_SAVING:
        return []
    return [msgspec.json.encode(Recipe(spec, side_needed(specs))) for spec in specs]


def pack(data: bytes, specs: Sequence[PictureSpec], max_pixels: int) -> list[Packed] | None:
    if len(data) + _LEAST_SAVING > sum(math.prod(spec.shape) for spec in specs) / len(specs):
        return None
    jpeg, side = plain_jpeg(data), side_needed(specs)
    if not (jpeg and math.prod(jpeg.size) <= max_pixels and _is_light(jpeg, side)):
        return None
    sent, decoded = jpeg.size, reduced_size(jpeg.size, side)
    if 5 <= jpeg.orientation <= 8:
        sent, decoded = sent[::-1], decoded[::-1]
    return [Packed(data, geometry_of(decoded, spec, sent)) for spec in specs]


def unpack(recipe: bytes, files: Sequence[bytes]) -> Array:
    return unpack_each([recipe], files)[0]


def unpack_each(recipes: Sequence[bytes], files: Sequence[bytes]) -> list[Array]:
    """A batch for each of one generation's recipes, with every file decoded once.

    This runs on the device, which checks the limits again. Raises BadInput.
    """
    side = _read(recipes[0])[1]
    images = [_decoded(data, side) for data in files]
    batches = []
    for recipe in recipes:
        tensors = [fit(image, _read(recipe)[0]).tensor for image in images]
        batches.append(np.stack(tensors) if len(tensors) > 1 else tensors[0][None])
    return batches


def _decoded(data: bytes, side: int) -> Image.Image:
    jpeg = plain_jpeg(data)
    if not (jpeg and _is_light(jpeg, side)):
        raise BadInput("This is not a JPEG that a device decodes.", "bad_picture")
    try:
        image = JpegImageFile(io.BytesIO(data))
    except Exception as error:  # decoders raise many kinds of error on foreign bytes
        raise BadInput(f"The picture is damaged ({error}).", "bad_picture") from error
    return decode(image, side)


@lru_cache(64)
def trial(spec: PictureSpec) -> Trial | None:
    for recipe in recipes([spec]):
        return Trial(recipe, _trial_files(), digest(recipe, _trial_files()))
    return None


def digest(recipe: bytes, files: Sequence[bytes]) -> str:
    return hashlib.sha256(unpack(recipe, files).tobytes()).hexdigest()


@cache
def _trial_files() -> tuple[bytes, ...]:
    """Between them: both usual colour samplings, reduced decoding, shrinking and enlarging."""
    files = []
    for size, sampling in (((701, 650), "4:2:0"), ((150, 99), "4:2:2")):
        noise, buffer = np.random.default_rng(0).integers(256, size=(24, 24, 3)), io.BytesIO()
        image = Image.fromarray(noise.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)
        image.save(buffer, "JPEG", quality=20, subsampling=sampling)
        files.append(buffer.getvalue())
    return tuple(files)


def _is_light(jpeg: PlainJpeg, side: int) -> bool:
    small = math.prod(jpeg.size) <= _MOST_ENLARGED * max(side, 160) ** 2
    return small and math.prod(reduced_size(jpeg.size, side)) <= _MOST_DECODED


@lru_cache(64)
def _read(recipe: bytes) -> tuple[PictureSpec, int]:
    try:
        found = msgspec.json.decode(recipe, type=Recipe)
    except msgspec.DecodeError as error:
        raise BadInput(f"This agent does not know the recipe: {error}") from error
    return found.spec, found.side
