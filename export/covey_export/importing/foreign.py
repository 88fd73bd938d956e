"""Finding out, by running it, what a foreign classifier takes and what it gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto, helper

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.runner import CPU, onnxruntime  # type: ignore[attr-defined]
from covey_export.importing.feeds import Feed

Layout = Literal["NCHW", "NHWC", "NHW"]
_INPUT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.UINT8)
_LARGEST_SIDE = 2048
_LARGEST_BATCH = 256
_PASSING = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}


@dataclass(frozen=True)
class Intake:
    """A model's input. `batch` is None where the model declares it free."""

    name: str
    element: int
    layout: Layout
    batch: int | None
    height: int
    width: int
    channels: int


@dataclass(frozen=True)
class Outlet:
    """The output that holds class scores, and its `values` on `trial_pixels`, N×outputs."""

    name: str
    element: int
    values: Array
    are_logits: bool

    @property
    def classes(self) -> int:
        return max(2, int(self.values.shape[1]))

    def probabilities(self) -> Array:
        values = self.values.astype(np.float64)
        if values.shape[1] == 1:
            values = np.hstack([0 * values if self.are_logits else 1 - values, values])
        if self.are_logits:
            values = np.exp(values - values.max(axis=1, keepdims=True))
        result: Array = values / values.sum(axis=1, keepdims=True)
        return result


def trial_pixels(intake: Intake) -> Array:
    """Three unlike pictures: noise, a dim ramp, and coloured blocks."""
    shape = (intake.height, intake.width, intake.channels)
    generator = np.random.default_rng(0)
    rows, columns = np.arange(intake.height)[:, None], np.arange(intake.width)
    ramp = (100 * rows / intake.height + 30 * columns / intake.width)[..., None] + np.zeros(shape)
    blocks = generator.integers(0, 256, (4, 4, intake.channels))
    blocks = blocks[4 * rows // intake.height, 4 * columns // intake.width]
    return np.stack([generator.integers(0, 256, shape), ramp, blocks]).astype(np.uint8)


def examine(
    model: onnx.ModelProto, feed: Feed, size: tuple[int, int] | None, classes: int | None
) -> tuple[Intake, Outlet]:
    """`classes`, the number expected, picks among several outputs."""
    intakes = list(_intakes(model, size))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, [CPU])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BadInput(f"onnxruntime cannot load it: {error}", "bad_model") from error
    failures = []
    for intake in intakes:
        try:
            runs = [session.run(None, {intake.name: x}) for x in _trial_batches(intake, feed)]
        except Exception as error:  # as above
            failures.append(f"It fails on {intake.height}×{intake.width} pictures: {error}")
        else:
            return intake, _outlet(model, runs, intake.batch or 1, classes)
    raise BadInput(failures[0], "bad_model")


def _intakes(model: onnx.ModelProto, size: tuple[int, int] | None) -> Iterator[Intake]:
    """Every reading of the declared input as a batch of pictures, the likeliest first."""
    if len(model.graph.input) != 1:
        names = ", ".join(value.name for value in model.graph.input)
        raise BadInput(f"It has the inputs [{names}]; a classifier takes one.", "bad_model")
    value = model.graph.input[0]
    tensor = value.type.tensor_type
    dims = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim] or [None] * 4
    readings: list[tuple[Layout, int | None, int | None, int | None]] = []
    if len(dims) == 4:
        readings = [("NCHW", dims[2], dims[3], dims[1]), ("NHWC", dims[1], dims[2], dims[3])]
    elif len(dims) == 3 and dims[0] != 3:
        readings = [("NHW", dims[1], dims[2], 1)]
    readings = [r for r in readings if r[3] in (1, 3)] or [r for r in readings if r[3] is None]
    if not readings or tensor.elem_type not in _INPUT_TYPES or (dims[0] or 1) > _LARGEST_BATCH:
        raise BadInput(
            f"Its input is {TensorProto.DataType.Name(tensor.elem_type).lower()} of shape "
            f"{'×'.join(str(dim or '?') for dim in dims)}. covey needs a batch of pictures: "
            "float or uint8, N×C×H×W or N×H×W×C, with 1 or 3 channels.",
            "bad_model",
        )
    for layout, height, width, channels in readings:
        if size and (height or size[0], width or size[1]) != size:
            raise BadInput(f"It takes only {height}×{width} pictures. Leave out --size.")
        height, width = size or (height, width)
        if not height or not width:
            raise BadInput("It takes pictures of any size. Give the one it was trained at: --size.")
        if max(height, width) > _LARGEST_SIDE:
            raise BadInput(f"It takes {height}×{width} pictures; the limit is {_LARGEST_SIDE}.")
        for count in (channels,) if channels else (3, 1):
            yield Intake(value.name, tensor.elem_type, layout, dims[0], height, width, count)


def _trial_batches(intake: Intake, feed: Feed) -> Iterator[Array]:
    """Each test picture as the model takes it, repeated to fill a fixed batch."""
    pixels = trial_pixels(intake)[..., :: -1 if feed.channel_order == "bgr" else 1]
    if intake.element != TensorProto.UINT8:
        scale, shift = np.array(feed.affine(intake.channels), np.float32)
        pixels = pixels * scale + shift
    if intake.layout != "NHWC":
        pixels = pixels.transpose(0, 3, 1, 2) if intake.layout == "NCHW" else pixels[..., 0]
    for picture in pixels.astype(helper.tensor_dtype_to_np_dtype(intake.element)):
        yield np.repeat(picture[None], intake.batch or 1, axis=0)


def _outlet(
    model: onnx.ModelProto, runs: list[list[Array]], batch: int, classes: int | None
) -> Outlet:
    scores = {}
    for value, results in zip(model.graph.output, zip(*runs, strict=True), strict=True):
        first = results[0]
        if isinstance(first, np.ndarray) and first.dtype.kind == "f" and first.size >= batch:
            is_vector = sum(side > 1 for side in first.shape[batch > 1 :]) <= 1
            if is_vector and (batch == 1 or len(first) == batch):
                scores[value.name] = np.stack([r.reshape(batch, -1)[0] for r in results])
    if not scores:
        found = "; ".join(
            f"{value.name} is {getattr(r, 'dtype', 'a list')} of shape {getattr(r, 'shape', '?')}"
            for value, r in zip(model.graph.output, runs[0], strict=True)
        )
        raise BadInput(
            f"It is no classifier: it must give a float a class, but {found}.", "bad_model"
        )
    widths = {name: max(2, values.shape[1]) for name, values in scores.items()}
    if classes is None and len(set(widths.values())) > 1:
        raise BadInput(f"It has several outputs ({', '.join(scores)}). Give --classes to pick one.")
    name = min(scores, key=lambda name: (widths[name] != classes, -scores[name].shape[1]))
    values = scores[name]
    if not np.isfinite(values).all():
        raise BadInput("It gives NaN or infinite outputs on plain pictures.", "bad_model")
    if values.shape[1] == 1:
        are_logits = _last_operator(model, name) != "Sigmoid"
    else:
        sums = values.sum(axis=1, dtype=np.float64)
        are_logits = bool(values.min() < 0 or np.abs(sums - 1).max() > 0.02)
        if are_logits and _last_operator(model, name) == "Sigmoid":
            raise BadInput(
                "It ends in a sigmoid for each class, so its outputs do not sum to 1 and cannot "
                "vote. Export it without that last step.",
                "bad_model",
            )
    return Outlet(name, helper.np_dtype_to_tensor_dtype(values.dtype), values, are_logits)


def _last_operator(model: onnx.ModelProto, output: str) -> str:
    producers = {name: node for node in model.graph.node for name in node.output}
    while output in producers and producers[output].op_type in _PASSING:
        output = producers[output].input[0]
    return str(producers[output].op_type) if output in producers else ""
