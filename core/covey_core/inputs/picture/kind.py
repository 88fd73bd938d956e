"""The input kind `picture`."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from covey_core.arrays import Array
from covey_core.datasets.csv_file import is_table
from covey_core.datasets.labelled import Inputs, Labelled, Skipped
from covey_core.datasets.pictures import PICTURES, load_dataset, load_unlabelled
from covey_core.datasets.writing import ClassFolders
from covey_core.errors import BadInput, CoveyError, TooLarge, Unsupported
from covey_core.inputs.base import (
    DataReader,
    Display,
    InputKind,
    Item,
    Opened,
    Packed,
    Packer,
    Prepared,
    RequestReader,
    SampleCodec,
    Trial,
)
from covey_core.inputs.json_body import DATA_URL, JSON_START, from_base64, json_of, list_of_files
from covey_core.inputs.picture import decoding, packing
from covey_core.inputs.picture.fitting import fit, preprocess, side_needed
from covey_core.inputs.picture.plain_jpeg import plain_jpeg
from covey_core.inputs.specs import PictureSpec

_SKETCH_SIZE = (48, 48)
_PREVIEW_SIDE = 640
_QUICK_PIXELS = 100_000
_QUICK_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF")
_JSON_KEYS = ("image", "picture", "file", "data", "b64", "base64", "image_base64", "url")
_AS_JSON = 'a picture as base64 text or a data: URL, such as {"image": "/9j/4AAQ…"}'


class PicturePacker(Packer[PictureSpec]):
    def recipes(self, specs: Sequence[PictureSpec]) -> list[bytes]:
        return packing.recipes(specs)

    def pack(
        self, item: Item, specs: Sequence[PictureSpec], max_pixels: int
    ) -> list[Packed] | None:
        return packing.pack(item, specs, max_pixels) if isinstance(item, bytes) else None

    def trial(self, spec: PictureSpec) -> Trial | None:
        return packing.trial(spec)


class PictureRequests(RequestReader[PictureSpec]):
    tensor_name = "image"

    def recognises(self, data: bytes) -> bool:
        try:
            decoding.open_picture(data)
        except CoveyError as error:
            return isinstance(error, TooLarge) or bool(DATA_URL.match(data))
        return True

    def from_bytes(self, data: bytes) -> Item:
        """No picture starts as JSON or a data: URL does, so the content type need not be right."""
        if JSON_START.match(data):
            try:
                return self.from_json(json_of(data, _AS_JSON))
            except BadInput as error:
                if error.code != "bad_json":
                    raise
        return self.from_text(data) if DATA_URL.match(data) else data

    def from_json(self, value: Any) -> Item:
        if isinstance(value, dict):
            texts = {key.lower(): text for key, text in value.items() if isinstance(text, str)}
            found = [texts[key] for key in _JSON_KEYS if key in texts]
            found = found or [text for text in texts.values() if len(text) >= 32]
            value = found[0] if len(found) == 1 else None
        if not isinstance(value, str):
            raise _not_rows()
        return self.from_text(value.encode())

    def from_text(self, text: bytes) -> Item:
        if text[:8].lower().startswith((b"http://", b"https://")):
            raise BadInput("covey fetches no URL. Send the picture itself, as base64 text.")
        return from_base64(text, "picture")

    def from_array(self, values: Array, spec: PictureSpec) -> list[Item]:
        if values.dtype != np.uint8 or values.shape[3:] not in ((1,), (3,)):
            raise BadInput(
                "`image` takes BYTES of shape [N], or UINT8 of shape [N, H, W, 3] or "
                f"[N, H, W, 1]; this is {values.dtype} of shape {list(values.shape)}."
            )
        return list(values)

    def from_list(self, body: bytes) -> object:
        return list_of_files(body, "picture")


class PictureCodec(SampleCodec[PictureSpec]):
    def compact(self, data: bytes) -> bytes:
        return decoding.compact(data)

    def as_sent(self, sample: bytes | Array, spec: PictureSpec) -> bytes:
        return sample if isinstance(sample, bytes) else decoding.to_png(sample)


class PictureDisplay(Display[PictureSpec]):
    accept = "image/*,.heic,.heif,.avif"
    draws = True

    def media_type(self, sent: bytes) -> str:
        form = str(decoding.open_picture(sent).format).lower()
        return f"image/{'jpeg' if form == 'mpo' else form}"

    def thumbnail(self, data: bytes, side: int) -> bytes:
        image, buffer = decoding.decode(decoding.open_picture(data)), io.BytesIO()
        image.thumbnail((side, side))
        image.save(buffer, "PNG")
        return buffer.getvalue()

    def sketch(self, data: bytes) -> Array:
        image = decoding.decode(decoding.open_picture(data))
        return np.asarray(image.resize(_SKETCH_SIZE, Image.Resampling.BOX).convert("RGB"))

    def preview(self, data: bytes) -> dict[str, bytes]:
        if decoding.browsers_agree(decoding.open_picture(data)):
            return {}
        return {"thumbnail": self.thumbnail(data, _PREVIEW_SIDE)}


class PictureData(DataReader[PictureSpec]):
    medium = PICTURES

    def read_labelled(
        self, path: Path, spec: PictureSpec, target: str | None, choosing: bool = False
    ) -> Labelled:
        if is_table(path):
            raise BadInput(
                f"{path} is a table, but the pool takes pictures. For labels, give its folder."
            )
        return load_dataset(path, "choosing" if choosing else "measuring").labelled()

    def read_unlabelled(self, path: Path, spec: PictureSpec) -> tuple[Inputs, Sequence[Skipped]]:
        return load_unlabelled(path)

    def writer(self, folder: Path, spec: PictureSpec, target: str) -> ClassFolders:
        return ClassFolders(folder)


class Pictures(InputKind[PictureSpec]):
    tag = noun = "picture"
    dtype = "uint8"
    packer = PicturePacker()
    requests = PictureRequests()
    samples = PictureCodec()
    display = PictureDisplay()
    data = PictureData()

    def open(self, item: Item, specs: Sequence[PictureSpec], max_pixels: int) -> Opened:
        side = side_needed(specs)
        if isinstance(item, bytes) and (small := _small_jpeg(item, max_pixels)):
            return Opened(lambda: [fit(small, spec) for spec in specs])
        if isinstance(item, bytes):
            image = decoding.open_picture(item, max_pixels)
        elif not isinstance(item, np.ndarray):
            raise _not_rows()
        elif item.shape[0] * item.shape[1] > max_pixels:
            raise TooLarge(f"The picture has over {max_pixels:,} pixels.", "too_many_pixels")
        elif not item.size:
            raise BadInput("The picture is empty: it has no pixels.", "empty_body")
        else:
            return Opened(
                lambda: _fitted(decoding.from_pixels(item), specs, side), 3 * item.size, False
            )
        if image.width * image.height <= _QUICK_PIXELS and image.format in _QUICK_FORMATS:
            return Opened(lambda: _fitted(image, specs, side))
        memory = decoding.memory_needed(image, side)
        return Opened(lambda: _fitted(image, specs, side), memory, False)

    def batch(self, inputs: Inputs, spec: PictureSpec) -> Array:
        batch = np.empty((len(inputs), *spec.shape), np.uint8)
        for row, picture in zip(batch, inputs, strict=True):
            row[:] = preprocess(picture, spec)
        return batch

    def blank(self, count: int, spec: PictureSpec) -> Array:
        return np.random.default_rng(0).integers(0, 256, (count, *spec.shape), dtype=np.uint8)

    def camera_refusal(self, cropped: bool) -> str | None:
        return None

    def describe(self, spec: PictureSpec) -> str:
        colour = "grey" if spec.channels == 1 else "RGB"
        return f"{spec.height}×{spec.width} {colour}, {spec.resize}"


def _small_jpeg(data: bytes, max_pixels: int) -> Image.Image | None:
    """Its pixels at once, if it needs no turning and no further checks."""
    jpeg = plain_jpeg(data)
    if jpeg and jpeg.orientation == 1 and math.prod(jpeg.size) <= min(_QUICK_PIXELS, max_pixels):
        with suppress(ValueError):  # the long way says what is wrong with it
            return Image.frombytes(jpeg.mode, jpeg.size, data, "jpeg", jpeg.mode, "")
    return None


def _fitted(image: Image.Image, specs: Sequence[PictureSpec], side: int) -> list[Prepared]:
    width, height = image.size
    try:
        decoded = decoding.decode(image, side)
        turned = (decoded.width - decoded.height) * (width - height) < 0
        return [fit(decoded, s, (height, width) if turned else (width, height)) for s in specs]
    finally:
        image.close()  # its pixels count against a budget only until now


def _not_rows() -> Unsupported:
    return Unsupported(
        f"This pool takes pictures, not rows. Send the picture's bytes, or in JSON {_AS_JSON}.",
        "not_a_picture",
    )
