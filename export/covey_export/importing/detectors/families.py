"""The families of detector: how each is recognised and fed, and how its outputs become boxes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from onnx import TensorProto

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_export.importing.feeds import IMAGENET, Feed
from covey_export.onnx.building import Builder

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
_MOST_FINISHED = 1000
_LETTERBOX = Feed("pad", interpolation="opencv")


@dataclass(frozen=True)
class Raw:
    """A model's outputs on some pictures of one size. `classes` counts the names that are known."""

    outputs: Sequence[Array]
    height: int
    width: int
    classes: int

    @property
    def first(self) -> Array:
        return self.outputs[0]

    def strides(self, cells: float) -> tuple[int, ...] | None:
        """Those of the grids that have so many cells in all."""
        return next((s for s in _STRIDES if len(self.grid(s)) == cells), None)

    def grid(self, strides: Sequence[int]) -> Array:
        """The column, row and stride of each cell."""
        sides = ((s, math.ceil(self.height / s), math.ceil(self.width / s)) for s in strides)
        return np.array([(x, y, s) for s, h, w in sides for y in range(h) for x in range(w)])


Decoded = tuple[str, str]
"""For one picture: its candidates' corners as shares of the input (N×4), and scores (N×classes)."""


@dataclass(frozen=True)
class Family:
    """`classes` is how many the outputs hold, or 0 if they cannot be this family's.

    `likely` says that they also have its marks. `overlap` is where its own code suppresses a box.
    """

    title: str
    feed: Feed
    classes: Callable[[Raw], int]
    likely: Callable[[Raw], bool]
    decode: Callable[[Builder, Sequence[str], Raw], Decoded]
    overlap: float = 1.0


def _columns(b: Builder, x: str, start: int, end: int = 1 << 30) -> str:
    return b.op("Slice", x, b.constant([start]), b.constant([end]), b.constant([1]))


def _corners(b: Builder, centred: str, width: int = 1, height: int = 1) -> str:
    return b.op("MatMul", centred, b.constant(_CORNERS / ([width, height] * 2), np.float32))


def _with_objectness(b: Builder, x: str) -> str:
    return b.op("Mul", _columns(b, x, 5), _columns(b, x, 4, 5))


def _v5(b: Builder, outputs: Sequence[str], raw: Raw) -> Decoded:
    x = outputs[0]
    return _corners(b, _columns(b, x, 0, 4), raw.width, raw.height), _with_objectness(b, x)


def _v8(b: Builder, outputs: Sequence[str], raw: Raw) -> Decoded:
    x = b.op("Transpose", outputs[0], perm=[1, 0]) if _is_wide(raw) else outputs[0]
    return _corners(b, _columns(b, x, 0, 4), raw.width, raw.height), _columns(b, x, 4)


def _v10(b: Builder, outputs: Sequence[str], raw: Raw) -> Decoded:
    x, sides = outputs[0], b.constant([raw.width, raw.height] * 2, np.float32)
    labels = b.op("Cast", _columns(b, x, 5), to=TensorProto.INT64)
    own = b.op("Cast", b.op("Equal", labels, b.constant(range(raw.classes))), to=TensorProto.FLOAT)
    return b.op("Div", _columns(b, x, 0, 4), sides), b.op("Mul", own, _columns(b, x, 4, 5))


def _yolox(b: Builder, outputs: Sequence[str], raw: Raw) -> Decoded:
    if _in_pixels(raw.first):  # exported with --decode_in_inference
        return _v5(b, outputs, raw)
    x, grid = outputs[0], raw.grid(raw.strides(raw.first.shape[1]) or ())
    centres = b.op("Add", _columns(b, x, 0, 2), b.constant(grid[:, :2], np.float32))
    sizes = b.op("Exp", b.op("Min", _columns(b, x, 2, 4), b.constant(20, np.float32)))
    cells = b.op("Concat", centres, sizes, axis=1)
    pixels = b.op("Mul", cells, b.constant(grid[:, 2:], np.float32))
    return _corners(b, pixels, raw.width, raw.height), _with_objectness(b, x)


def _detr(b: Builder, outputs: Sequence[str], raw: Raw) -> Decoded:
    logits, boxes = outputs[:2] if raw.outputs[1].shape[2] == 4 else outputs[1::-1]
    return _corners(b, boxes), _columns(b, b.op("Softmax", logits, axis=1), 0, -1)


def _is_wide(raw: Raw) -> bool:
    return not raw.strides(raw.first.shape[1]) and raw.first.shape[1] < raw.first.shape[2]


def _in_pixels(rows: Array) -> bool:
    return bool(np.median(abs(rows[..., :2])) > 4)


def _dense(rows: Array, before: int) -> int:
    """The classes of rows that hold a box, and then scores."""
    scores = rows[..., 4:]
    fits = rows.shape[2] > before and scores.min() >= -0.01 and scores.max() <= 1.01
    return int(rows.shape[2] - before) if fits else 0


def _v8_classes(raw: Raw) -> int:
    rows = raw.first.transpose(0, 2, 1) if _is_wide(raw) else raw.first
    return _dense(rows, 4) * _in_pixels(rows)


def _yolox_classes(raw: Raw) -> int:
    return _dense(raw.first, 5) * bool(_in_pixels(raw.first) or raw.strides(raw.first.shape[1]))


def _is_finished(raw: Raw) -> bool:
    rows = raw.first
    if rows.shape[1] > _MOST_FINISHED or rows.shape[2] != 6:
        return False
    return bool((rows[..., 5] % 1 == 0).all() and _dense(rows[..., :5], 4))


def _detr_classes(raw: Raw) -> int:
    if len(raw.outputs) < 2 or raw.first.shape[1] != raw.outputs[1].shape[1]:
        return 0
    logits, boxes = raw.outputs[:2] if raw.outputs[1].shape[2] == 4 else raw.outputs[1::-1]
    fits = boxes.shape[2] == 4 and boxes.min() >= 0 and boxes.max() <= 1 and logits.min() < 0
    return int(logits.shape[2] - 1) if fits else 0


FAMILIES = {
    "yolov5": Family(
        "YOLOv5",
        _LETTERBOX,
        lambda raw: _dense(raw.first, 5) * _in_pixels(raw.first),
        lambda raw: bool(raw.strides(raw.first.shape[1] / 3)),
        _v5,
        0.45,
    ),
    "yolov8": Family(
        "YOLOv8 and later",
        _LETTERBOX,
        _v8_classes,
        lambda raw: _is_wide(raw) and bool(raw.strides(raw.first.shape[2])),
        _v8,
        0.7,
    ),
    "yolov10": Family(
        "end-to-end YOLOv10 or YOLO26",
        _LETTERBOX,
        lambda raw: (raw.classes or -1) * _is_finished(raw),
        _is_finished,
        _v10,
    ),
    "yolox": Family(
        "YOLOX",
        Feed("pad-corner", interpolation="opencv", channel_order="bgr", std=(1 / 255,)),
        _yolox_classes,
        lambda raw: not _in_pixels(raw.first),
        _yolox,
        0.45,
    ),
    "detr": Family(
        "DETR",
        replace(IMAGENET, resize="stretch", crop_fraction=1.0),
        _detr_classes,
        lambda raw: True,
        _detr,
    ),
}


def recognise(raw: Raw, preset: str | None) -> Family:
    shapes = " and ".join("×".join(map(str, output.shape[1:])) for output in raw.outputs)
    possible = [name for name, family in FAMILIES.items() if raw.outputs and family.classes(raw)]
    likely = [name for name in possible if FAMILIES[name].likely(raw)]
    if preset == "yolov10" and likely == ["yolov8"]:  # exported without its end-to-end head
        preset = None
    if preset in possible or (preset is None and len(likely) == 1):
        return FAMILIES[preset or likely[0]]
    if possible:
        said = (
            f"which is not the layout of {preset}" if preset else "which does not tell its family"
        )
        raise BadInput(
            f"It gives {shapes}, {said}. Give --preset {' or '.join(possible)}, if it is one."
        )
    raise BadInput(
        f"It gives {shapes or 'no table of boxes'}, as no detector does that covey knows: "
        f"{', '.join(family.title for family in FAMILIES.values())}.",
        "bad_model",
    )
