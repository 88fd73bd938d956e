"""From a user's ONNX file to a backbone, with no need of torch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from covey_core.arrays import FEATURES, Array
from covey_core.errors import BadInput
from covey_core.inputs.specs import PictureSpec
from covey_core.runner import ONE_AT_A_TIME, Runner
from covey_export.importing.feeds import IMAGENET
from covey_export.onnx.graphs import converted, load_onnx, metadata_of, portable_bytes

USUAL_SIDE = 224
_LARGEST_SIDE = 2048
_MOST_FEATURES = 16_384
_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.UINT8)


class Nodes:
    """Collects a graph's nodes and constants, under names that a foreign graph does not use."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"covey.head/constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def op(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"covey.head/{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name


def trial_pictures(spec: PictureSpec) -> Array:
    """Three unlike pictures: coloured blocks of two sizes, and noise."""
    generator, pictures = np.random.default_rng(0), []
    for blocks in (4, 16, spec.height):
        colours = generator.integers(0, 256, (blocks, blocks, spec.channels), np.uint8)
        rows, columns = (blocks * np.arange(side) // side for side in spec.shape[:2])
        pictures.append(colours[rows[:, None], columns])
    return np.stack(pictures)


def spec_of(path: Path) -> PictureSpec:
    """What a backbone takes: the whole picture, since its middle alone does no better."""
    _, height, width, channels = _dims(onnx.load(path).graph.input[0])
    return PictureSpec(height, width, 1 if channels == 1 else 3, interpolation="bicubic")


def as_backbone(path: Path) -> bytes:
    """A float input gets ImageNet's normalisation. Maps and tokens are averaged."""
    model = load_onnx(path)
    model = converted(model) or model
    spec, nodes = _fed(model)
    outputs = [value.name for value in model.graph.output]
    output = FEATURES if FEATURES in outputs else outputs[0]
    nodes.nodes += model.graph.node
    nodes.constants += model.graph.initializer
    x = nodes.op("Cast", output, to=TensorProto.FLOAT)
    pictures = trial_pictures(spec)
    shape = Runner(_assembled(model, nodes, spec, x), threads=1).run(pictures[:1]).shape
    x, width = _pooled(nodes, x, shape)
    if not 1 < width <= _MOST_FEATURES:
        raise BadInput(
            f"It gives {width:,} values a picture; a backbone gives 2 to {_MOST_FEATURES:,}.",
            "bad_model",
        )
    data = _assembled(model, nodes, spec, x, width)
    if _runs_in_batches(Runner(data, threads=1), pictures):
        return data
    return _assembled(model, nodes, spec, x, width, {ONE_AT_A_TIME: "1"})


def _dims(value: onnx.ValueInfoProto) -> list[int]:
    """0 stands for a free size."""
    return [max(0, dim.dim_value) for dim in value.type.tensor_type.shape.dim]


def _fed(model: onnx.ModelProto) -> tuple[PictureSpec, Nodes]:
    """The nodes from covey's pixels to the model's own input."""
    inputs = model.graph.input
    dims = _dims(inputs[0]) if len(inputs) == 1 else []
    element = inputs[0].type.tensor_type.elem_type if dims else None
    last = len(dims) == 4 and dims[3] in (1, 3) and dims[1] not in (1, 3)
    if len(dims) == 4:
        height, width, channels = dims[1:] if last else (*dims[2:], dims[1])
    if len(dims) != 4 or element not in _TYPES or dims[0] > 1 or channels not in (0, 1, 3):
        found = ", ".join("×".join(str(d or "?") for d in _dims(value)) for value in inputs)
        raise BadInput(
            f"It takes {found or 'nothing'}. A backbone takes one batch of pictures: float or "
            "uint8, N×C×H×W or N×H×W×C, with 1 or 3 channels, and N free or 1.",
            "bad_model",
        )
    if max(height, width) > _LARGEST_SIDE:
        raise BadInput(f"It takes {height}×{width} pictures; the limit is {_LARGEST_SIDE}.")
    spec = PictureSpec(height or USUAL_SIDE, width or USUAL_SIDE, 1 if channels == 1 else 3)
    nodes = Nodes()
    x = nodes.op("Cast", "covey.head/pixels", to=TensorProto.FLOAT)
    if element != TensorProto.UINT8:
        scale, shift = map(nodes.constant, IMAGENET.affine(spec.channels))
        x = nodes.op("Add", nodes.op("Mul", x, scale), shift)
    if not last:
        x = nodes.op("Transpose", x, perm=[0, 3, 1, 2])
    nodes.op("Cast", x, output=inputs[0].name, to=element)
    return spec, nodes


def _pooled(nodes: Nodes, x: str, shape: tuple[int, ...]) -> tuple[str, int]:
    if len(shape) == 3 and min(shape[1:]) > 1:  # tokens, of which the first may be the class's
        first = nodes.op("Gather", x, nodes.constant(0, np.int64), axis=1)
        mean = nodes.op("GlobalAveragePool", nodes.op("Transpose", x, perm=[0, 2, 1]))
        return nodes.op("Concat", first, nodes.op("Flatten", mean), axis=1), 2 * shape[2]
    if len(shape) == 4:
        if shape[1] == shape[2] != shape[3]:  # channels last
            x, shape = nodes.op("Transpose", x, perm=[0, 3, 1, 2]), shape[::3]
        return nodes.op("Flatten", nodes.op("GlobalAveragePool", x)), shape[1]
    return nodes.op("Flatten", x), int(np.prod(shape[1:]))


def _assembled(
    model: onnx.ModelProto,
    nodes: Nodes,
    spec: PictureSpec,
    output: str,
    width: int = 0,
    metadata: dict[str, str] | None = None,
) -> bytes:
    pixels = helper.make_tensor_value_info(
        "covey.head/pixels", TensorProto.UINT8, ["batch", *spec.shape]
    )
    shape: list[str | int] | None = ["batch", width] if width else None
    features = helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes.nodes, "backbone", [pixels], [features], nodes.constants)
    # The model's own metadata may hold its licence, so it stays.
    wrapped = helper.make_model(graph, opset_imports=model.opset_import)
    return portable_bytes(wrapped, metadata_of(model) | (metadata or {}))


def _runs_in_batches(runner: Runner, pictures: Array) -> bool:
    alone = runner.run(pictures, 1)
    try:
        together = runner.run(pictures)
    except BadInput:
        return False
    limit = 1e-4 * np.abs(alone).max()
    return together.shape == alone.shape and bool(np.abs(together - alone).max() <= limit)
