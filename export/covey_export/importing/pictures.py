"""The importer for pictures: a model's layout and size, and the nodes that feed it pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import onnx
from onnx import TensorProto

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.inputs.specs import PictureSpec
from covey_export.importing.declared import declared
from covey_export.importing.feeds import METADATA_KEY, PRESETS, Feed, Wrapping, overridden
from covey_export.importing.hub_configs import Size
from covey_export.importing.intake import Destination, Request, dims_of, element_of
from covey_export.onnx.building import Builder
from covey_export.onnx.graphs import FLOATS, metadata_of

Layout = Literal["NCHW", "NHWC", "NHW"]
_Reading = tuple[Layout, int | None, int | None, int | None]
_BYTES: dict[int, tuple[Feed, str]] = {
    TensorProto.UINT8: (Feed(std=(1 / 255,)), "0..255"),
    TensorProto.INT8: (Feed(mean=(128 / 255,), std=(1 / 255,)), "-128..127"),
}
_LARGEST_SIDE = 2048


@dataclass(frozen=True)
class PictureIntake:
    spec: PictureSpec
    layout: Layout
    element: int
    feed: Feed
    why: str

    def __str__(self) -> str:
        colours = self.feed.channel_order.upper() if self.spec.channels == 3 else "grey"
        values = _BYTES[self.element][1] if self.element in _BYTES else self.feed.values()
        return (
            f"it is fed {self.spec.height}×{self.spec.width} {colours}, {values}, "
            f"by {self.feed.geometry()} ({self.why})"
        )

    def trial(self) -> Array:
        """Noise, a dim ramp, and coloured blocks."""
        height, width, channels = shape = self.spec.shape
        generator = np.random.default_rng(0)
        rows, columns = np.arange(height)[:, None], np.arange(width)
        ramp = (100 * rows / height + 30 * columns / width)[..., None] + np.zeros(shape)
        blocks = generator.integers(0, 256, (4, 4, channels))
        blocks = blocks[4 * rows // height, 4 * columns // width]
        return np.stack([generator.integers(0, 256, shape), ramp, blocks]).astype(np.uint8)

    def build(self, builder: Builder, x: str) -> tuple[str, dict[str, str]]:
        first, metadata = self.layout == "NCHW", {}
        x = builder.as_float(x)  # TensorRT lets uint8 feed nothing else
        if first:
            x = builder.op("Transpose", x, perm=[0, 3, 1, 2])
        if self.feed.channel_order == "bgr" and self.spec.channels == 3:
            x = builder.op("Gather", x, builder.constant([2, 1, 0]), axis=1 if first else 3)
        if self.element != TensorProto.UINT8:
            feed = _BYTES[self.element][0] if self.element in _BYTES else self.feed
            scale, shift = (
                builder.floats(np.reshape(values, (-1, 1, 1) if first else -1))
                for values in feed.affine(self.spec.channels)
            )
            x = builder.op("Add", builder.op("Mul", x, scale), shift)
            if self.element in FLOATS:
                wrapping = Wrapping(1, self.feed, scale, shift, first)
                metadata[METADATA_KEY] = msgspec.json.encode(wrapping).decode()
        if self.layout == "NHW":
            x = builder.reshape(x, [-1, self.spec.height, self.spec.width])
        return x, metadata


class PictureImporter:
    takes = "pictures (float, uint8 or int8, N×C×H×W or N×H×W×C, with 1 or 3 channels)"
    lone_logit = gives_features = True

    def fits(self, dims: Sequence[int | None], element: int) -> bool:
        return element in (*FLOATS, *_BYTES) and bool(_readings(dims))

    def intakes(
        self, path: Path, model: onnx.ModelProto, request: Request, pool: Destination
    ) -> Iterator[PictureIntake]:
        element = element_of(model)
        if request.columns or request.target:
            raise BadInput("It takes pictures. Leave out --columns and --target.")
        if element in _BYTES and {"mean", "std"} & set(request.feed):
            raise BadInput(
                f"It takes {TensorProto.DataType.Name(element).lower()} pixels as they are. "
                "Leave out the range, mean and deviation."
            )
        feed, stated_size, why = _feed(path, model, request)
        for layout, height, width, channels in readings_of(model, request.size, stated_size):
            yield PictureIntake(feed.spec(height, width, channels), layout, element, feed, why)


def readings_of(
    model: onnx.ModelProto, size: Size | None, stated: Size | None
) -> Iterator[tuple[Layout, int, int, int]]:
    """Each layout, height, width and channels that it may take. `size` is the user's."""
    for layout, height, width, channels in _readings(dims_of(model)):
        if size and (height or size[0], width or size[1]) != size:
            raise BadInput(f"It takes only {height}×{width} pictures. Leave out --size.")
        given = size or stated or (None, None)
        height, width = height or given[0], width or given[1]
        if not height or not width:
            raise BadInput("It takes pictures of any size. Give the one it was trained at: --size.")
        if max(height, width) > _LARGEST_SIDE:
            raise BadInput(f"It takes {height}×{width} pictures; the limit is {_LARGEST_SIDE}.")
        for count in (channels,) if channels else (3, 1):
            yield layout, height, width, count


def _feed(path: Path, model: onnx.ModelProto, request: Request) -> tuple[Feed, Size | None, str]:
    """Flags come first, then a preset, then what the model declares."""
    stated = declared(path, metadata_of(model))
    if request.preset:
        feed, why = PRESETS[request.preset], f"--preset {request.preset}"
        why += f", in place of {stated.source}" if stated else ""
    elif stated:
        stated.require_clear(request.feed)
        feed, why = stated.feed, f"declared by {stated.source}"
    else:
        feed, why = Feed(), "covey's default, as it declares nothing"
    changed = overridden(feed, request.feed)
    why += "; changed by your flags" if changed != feed else ""
    return changed, stated.size if stated else None, why


def _readings(dims: Sequence[int | None]) -> list[_Reading]:
    """Each layout that the sides allow, with its height, width and channels."""
    dims = dims or [None] * 4
    readings: list[_Reading] = []
    if len(dims) == 4:
        readings = [("NCHW", dims[2], dims[3], dims[1]), ("NHWC", dims[1], dims[2], dims[3])]
    elif len(dims) == 3 and dims[0] != 3:
        readings = [("NHW", dims[1], dims[2], 1)]
    return [r for r in readings if r[3] in (1, 3)] or [r for r in readings if r[3] is None]
