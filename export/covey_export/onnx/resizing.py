"""Fitting a picture of any size to a member, as ONNX nodes.

ONNX's own Resize differs from Pillow's by a grey level here and there, which is enough to change
an int8 member's close calls. So this follows Pillow's fixed-point steps, with each pass as a
product of matrices in float64, where whole numbers of this size are exact. It goes across and then
down. Pillow 13 goes down first for a tall picture, whose roundings then differ.
"""

import math

import numpy as np
from onnx import TensorProto

from covey_core.arrays import Array
from covey_core.inputs.specs import PictureSpec
from covey_export.onnx.building import Builder

_ONE = 2.0**22  # in Pillow's fixed point
_LUMA = (19595, 38470, 7471)  # out of 65,536
_PAD_GREY = 114


class Value:
    """A float64 tensor of a graph, on which arithmetic adds nodes."""

    def __init__(self, builder: Builder, name: str) -> None:
        self.builder, self.name = builder, name

    def apply(self, operator: str, *others: "Operand") -> "Value":
        names = [
            each.name if isinstance(each, Value) else self.builder.constant(each, np.float64)
            for each in others
        ]
        return Value(self.builder, self.builder.op(operator, self.name, *names))

    def cast(self, to: int) -> "Value":
        """Through that type, and back to float64. An integer type rounds towards zero."""
        narrowed = self.builder.op("Cast", self.name, to=to)
        return Value(self.builder, self.builder.op("Cast", narrowed, to=TensorProto.DOUBLE))

    def whole(self) -> "Value":
        return self.cast(TensorProto.INT64)

    def below(self, other: "Operand") -> "Value":
        """1 where it is less, and else 0."""
        return self.apply("Less", other).cast(TensorProto.BOOL)

    def rounded(self) -> "Value":
        """As Python's `round` of a value that is not negative: a half goes to the even side."""
        up = (self + 0.5).whole()
        is_odd = up - (up / 2).whole() * 2
        return up - is_odd * (up - self).below(0.5).apply("Neg").apply("Add", 1)

    def __add__(self, other: "Operand") -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.apply("Div", other)


Operand = Value | float | Array


def fitted(builder: Builder, picture: str, spec: PictureSpec) -> str:
    """From uint8 H×W×3 to what `fitting.fit` gives, as a batch of one."""
    sides = builder.op("Cast", builder.op("Shape", picture), to=TensorProto.DOUBLE)
    height, width = (
        Value(builder, builder.op("Gather", sides, builder.constant(n))) for n in (0, 1)
    )
    x = Value(builder, builder.op("Cast", picture, to=TensorProto.DOUBLE))
    if spec.channels == 1:
        x = ((x.apply("MatMul", np.reshape(_LUMA, (3, 1))) + 32768) / 65536).whole()
    x = Value(builder, builder.op("Transpose", x.name, perm=[2, 0, 1]))
    across, down = _placements(width, height, spec)
    x = _pass(x, _weights(width, spec.width, *across, spec.interpolation))
    x = _pass(x, _weights(height, spec.height, *down, spec.interpolation))
    if spec.resize.startswith("pad"):
        inside = _inside(spec.height, *down[2:]).apply("Transpose") * _inside(
            spec.width, *across[2:]
        )
        x = (x - _PAD_GREY) * inside + _PAD_GREY
    pixels = builder.op(
        "Cast", builder.op("Transpose", x.name, perm=[1, 2, 0]), to=TensorProto.UINT8
    )
    return builder.reshape(pixels, [1, *spec.shape])


Placement = tuple[Value, Value, Value, Value]
"""Along one side: where the kept part starts and ends, and its place and size once resized."""


def _placements(width: Value, height: Value, spec: PictureSpec) -> list[Placement]:
    zero, sides = width * 0, ((width, spec.width), (height, spec.height))
    if spec.resize == "stretch":
        return [(zero, side, zero, zero + size) for side, size in sides]
    placements = []
    if spec.resize.startswith("pad"):
        scale = ((zero + spec.width) / width).apply("Min", (zero + spec.height) / height)
        for side, size in sides:
            centred = spec.resize == "pad"
            inner = ((side * scale).rounded() if centred else (side * scale).whole()).apply(
                "Max", 1
            )
            place = ((zero + size - inner) / 2).whole() if centred else zero
            placements.append((zero, side, place, inner))
        return placements
    for (side, size), (other, other_size) in zip(sides, sides[::-1], strict=True):
        cover = zero + int(size / spec.crop_fraction)
        if spec.resize == "crop":
            cover = cover.apply(
                "Max", (side * int(other_size / spec.crop_fraction) / other).whole()
            )
        margin = (cover - size) / 2
        first = margin.whole() if spec.crop_rounding == "down" else margin.rounded()
        start, end = (edge * side / cover for edge in (first, first + size))
        placements.append(
            (start.cast(TensorProto.FLOAT), end.cast(TensorProto.FLOAT), zero, zero + size)
        )
    return placements


def _inside(count: int, place: Value, size: Value) -> Value:
    """A row of 1 for the new pixels that show the picture, and 0 for padding."""
    index = place.apply("Neg") + np.arange(count)[None]
    return index.below(size) - index.below(0)


def _weights(
    side: Value, count: int, start: Value, end: Value, place: Value, size: Value, kind: str
) -> Value:
    """Old pixels × new pixels, in fixed point."""
    builder = side.builder
    scale = (end - start).cast(TensorProto.FLOAT) / size
    centres = start + (place.apply("Neg") + (np.arange(count)[None] + 0.5)) * scale
    old = Value(builder, builder.reshape((side * 0).apply("Range", side, 1).name, [-1, 1]))
    if kind == "nearest":
        return (old - centres.whole()).apply("Abs").below(0.5) * _ONE
    # OpenCV's filter is not widened for shrinking. Its rounding is not followed here.
    widening = scale * 0 + 1 if kind == "opencv" else scale.apply("Max", 1)
    weights = _filter(((old - centres + 0.5) / widening).apply("Abs"), kind)
    total = Value(builder, builder.op("ReduceSum", weights.name, builder.constant([0])))
    weights = weights / total.apply("Max", 1e-300) * _ONE
    return (weights + 0.5 - weights.below(0)).whole()


def _filter(d: Value, kind: str) -> Value:
    if kind == "bicubic":
        near, far = (d * 1.5 - 2.5) * d * d + 1, (((d - 5) * d + 8) * d - 4) * -0.5
        return near * d.below(1) + far * (d.below(2) - d.below(1))
    if kind == "lanczos":
        angle = d.apply("Max", 1e-9) * math.pi
        return angle.apply("Sin") * (angle / 3).apply("Sin") * 3 / (angle * angle) * d.below(3)
    return (d.apply("Neg") + 1).apply("Max", 0)


def _pass(x: Value, weights: Value) -> Value:
    """Resize the last axis, round to bytes, and swap that axis with the one before it."""
    x = ((x.apply("MatMul", weights) + _ONE / 2) / _ONE).whole().apply("Max", 0).apply("Min", 255)
    return Value(x.builder, x.builder.op("Transpose", x.name, perm=[0, 2, 1]))
