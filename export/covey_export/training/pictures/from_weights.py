"""MobileNetV2 and DINOv2 as backbones, built from their makers' safetensors with no need of torch.

As in `from_folder.py`, the features are the last layer's, and then averages of earlier layers.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from safetensors import SafetensorError, safe_open

from covey_core.arrays import FEATURES, Array
from covey_core.errors import BadInput
from covey_core.runner import ONE_AT_A_TIME
from covey_export.onnx.building import Builder, batch
from covey_export.onnx.graphs import portable_bytes
from covey_export.training.heads.backbones import USUAL_LAYERS, Source
from covey_export.training.heads.hub import CONFIG, SAFETENSORS
from covey_export.training.pictures.from_onnx import USUAL_SIDE, normalisation_of

_STAGES = ((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1))  # blocks, and the first's stride
_NORM_EPSILON = 1e-5
_INT7 = 63  # with 7-bit weights, x86 processors without VNNI cannot overflow


class _Graph(Builder):
    def __init__(self, weights: Any) -> None:
        super().__init__()
        self._weights = weights

    def weight(self, name: str) -> Array:
        return np.asarray(self._weights.get_tensor(name), np.float32)


Parts = list[tuple[str, int]]
"""Tensors of N×width that make up the features, with their widths."""

Network = Callable[[_Graph, str, dict[str, Any], Source], Parts]


def built(folder: Path, source: Source) -> bytes | None:
    """None if the folder holds another architecture, or no safetensors."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        network = _network_for(config)
        if network is None or not (folder / SAFETENSORS).is_file():
            return None
        mean, std, bgr = normalisation_of(folder)
        if bgr:
            return None
        with safe_open(folder / SAFETENSORS, "numpy") as weights:
            graph = _Graph(weights)
            x = graph.as_float("input")
            x = graph.op("Transpose", x, perm=[0, 3, 1, 2])
            x = graph.by("Sub", x, 255 * np.reshape(mean, (-1, 1, 1)))
            x = graph.by("Mul", x, 1 / (255 * np.reshape(std, (-1, 1, 1))))
            x = _turned(graph, x, source.turns)
            if source.two_views:
                x = graph.op("Concat", x, graph.op("Transpose", x, perm=[0, 1, 3, 2]), axis=0)
            parts = network(graph, x, config, source)
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"Its files cannot be read ({error}).", "bad_model") from error
    units = [
        graph.op("Div", x, graph.by("Max", graph.op("ReduceL2", x, axes=[1]), 1e-15))
        for x, _ in parts
    ]
    side, width = source.side or USUAL_SIDE, sum(width for _, width in parts)
    x = graph.op("Concat", *units, axis=1)
    x = graph.reshape(x, [2 if source.two_views else 1, -1, width])
    graph.op("ReduceMean", x, output=FEATURES, axes=[0], keepdims=0)
    model = graph.model(
        batch("input", side, side, 3, element=TensorProto.UINT8), batch(FEATURES, width)
    )
    return portable_bytes(model, {ONE_AT_A_TIME: "1"} if source.int8 else None)


def _turned(graph: _Graph, x: str, turns: int) -> str:
    """N×C×H×W, turned by so many quarters."""
    for _ in range(turns):
        backwards = (graph.constant([n]) for n in (-1, -(2**31), 3, -1))
        x = graph.op("Transpose", graph.op("Slice", x, *backwards), perm=[0, 1, 3, 2])
    return x


def _network_for(config: dict[str, Any]) -> Network | None:
    if config.get("architecture") == "mobilenetv2_100":
        usual = {"in_chans": 3, "global_pool": "avg", "num_classes": config.get("num_classes")}
        return _mobilenet if config.get("model_args", {}).items() <= usual.items() else None
    plain = config.get("hidden_act") == "gelu" and not config.get("use_swiglu_ffn")
    bare = config.get("architectures") == ["Dinov2Model"] and config.get("qkv_bias")
    return _dinov2 if plain and bare else None


def _mobilenet(graph: _Graph, x: str, config: dict[str, Any], source: Source) -> Parts:
    def layer(x: str, conv: str, norm: str, stride: int = 1, linear: bool = False) -> str:
        """A convolution, with its batch normalisation folded in."""
        kernel = graph.weight(f"{conv}.weight")
        spread = np.sqrt(graph.weight(f"{norm}.running_var") + _NORM_EPSILON)
        gain = graph.weight(f"{norm}.weight") / spread
        bias = graph.weight(f"{norm}.bias") - gain * graph.weight(f"{norm}.running_mean")
        x = graph.op(
            "Conv",
            x,
            graph.floats(kernel * gain[:, None, None, None]),
            graph.floats(bias),
            strides=[stride] * 2,
            pads=[kernel.shape[2] // 2] * 4,
            group=len(kernel) if kernel.shape[1] == 1 else 1,
        )
        return x if linear else graph.op("Clip", x, graph.floats(0), graph.floats(6))

    x = layer(x, "conv_stem", "bn1", stride=2)
    x = layer(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    x = layer(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2", linear=True)
    wanted, maps = source.layers or USUAL_LAYERS, [("", "bn1"), (x, "blocks.0.0.bn2")]
    for stage, (blocks, stride) in enumerate(_STAGES, 1):
        for index in range(blocks):
            block = f"blocks.{stage}.{index}"
            y = layer(x, f"{block}.conv_pw", f"{block}.bn1")
            y = layer(y, f"{block}.conv_dw", f"{block}.bn2", 1 if index else stride)
            y = layer(y, f"{block}.conv_pwl", f"{block}.bn3", linear=True)
            x = graph.op("Add", x, y) if index else y
            maps.append((x, f"{block}.bn3"))
    if len(maps) in wanted:
        maps.append((layer(x, "conv_head", "bn2"), "bn2"))
    return [
        (graph.op("Flatten", graph.op("GlobalAveragePool", x)), len(graph.weight(f"{norm}.bias")))
        for x, norm in (maps[number] for number in wanted)
    ]


def _dinov2(graph: _Graph, x: str, config: dict[str, Any], source: Source) -> Parts:
    width, heads, patch = config["hidden_size"], config["num_attention_heads"], config["patch_size"]
    epsilon, depth = config["layer_norm_eps"], config["num_hidden_layers"]

    def norm(x: str, name: str) -> str:
        gain, bias = (graph.floats(graph.weight(f"{name}.{part}")) for part in ("weight", "bias"))
        return graph.op("LayerNormalization", x, gain, bias, epsilon=epsilon)

    def linear(x: str, name: str, gain: Array | float = 1.0) -> str:
        matrix = graph.weight(f"{name}.weight").T * gain
        int8 = source.int8 and name not in source.float_layers
        x = _int8_product(graph, x, matrix) if int8 else graph.by("MatMul", x, matrix)
        return graph.by("Add", x, graph.weight(f"{name}.bias") * gain)

    def by_head(x: str, order: list[int]) -> str:
        return graph.op("Transpose", graph.reshape(x, [0, 0, heads, -1]), perm=order)

    x = _tokens(graph, x, patch, (source.side or USUAL_SIDE) // patch)
    states = [x]
    for block in (f"encoder.layer.{index}" for index in range(depth)):
        y, attention = norm(x, f"{block}.norm1"), f"{block}.attention.attention"
        queries = by_head(linear(y, f"{attention}.query", (width / heads) ** -0.5), [0, 2, 1, 3])
        keys = by_head(linear(y, f"{attention}.key"), [0, 2, 3, 1])
        values = by_head(linear(y, f"{attention}.value"), [0, 2, 1, 3])
        y = graph.op("MatMul", graph.op("Softmax", graph.op("MatMul", queries, keys)), values)
        y = graph.reshape(graph.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, width])
        gain = graph.weight(f"{block}.layer_scale1.lambda1")
        x = graph.op("Add", x, linear(y, f"{block}.attention.output.dense", gain))
        y = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        gate = graph.by("Add", graph.op("Erf", graph.by("Div", y, 2**0.5)), 1)
        y = graph.by("Mul", graph.op("Mul", y, gate), 0.5)
        gain = graph.weight(f"{block}.layer_scale2.lambda1")
        x = graph.op("Add", x, linear(y, f"{block}.mlp.fc2", gain))
        states.append(x)
    last = graph.op("Gather", norm(x, "layernorm"), graph.constant(0), axis=1)
    # A few tokens are a hundred times as long as the rest, and would decide the average.
    middle = graph.op("LayerNormalization", states[len(states) // 2], graph.floats(np.ones(width)))
    return [(last, width), (graph.op("ReduceMean", middle, axes=[1], keepdims=0), width)]


def _tokens(graph: _Graph, x: str, patch: int, across: int) -> str:
    """The class's token and one for each patch, with their positions added."""
    name = "embeddings.patch_embeddings.projection"
    kernel, bias = graph.weight(f"{name}.weight"), graph.weight(f"{name}.bias")
    x = graph.op("Conv", x, graph.floats(kernel), graph.floats(bias), strides=[patch] * 2)
    x = graph.op("Transpose", graph.reshape(x, [0, 0, -1]), perm=[0, 2, 1])
    x = graph.op("Pad", x, graph.constant([0, 1, 0, 0, 0, 0]))
    positions = graph.weight("embeddings.position_embeddings")[0]
    learnt = round((len(positions) - 1) ** 0.5)
    resizing = _bicubic(learnt, across)
    positions[0] += graph.weight("embeddings.cls_token")[0, 0]
    return graph.by(
        "Add", x, np.vstack([positions[:1], np.kron(resizing, resizing) @ positions[1:]])
    )


def _bicubic(before: int, after: int) -> Array:
    """The matrix, after × before, of Keys's cubic with a = -0.75, which torch resizes by."""
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    matrix = np.zeros((after, before))
    np.add.at(matrix, (np.arange(after)[:, None], taps.clip(0, before - 1).astype(int)), weights)
    return matrix


def _int8_product(graph: _Graph, x: str, matrix: Array) -> str:
    """Each column of the matrix has its own step, and x's range is taken as it runs."""
    rounded, step, zero = (next(graph.names) for _ in range(3))
    graph.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], [rounded, step, zero]))
    steps = np.maximum(np.abs(matrix).max(axis=0), 1e-30) / _INT7
    weights = graph.constant(np.rint(matrix / steps), np.int8)
    zeros = graph.constant(np.zeros(len(steps)), np.int8)
    x = graph.op("MatMulInteger", rounded, weights, zero, zeros)
    return graph.op("Mul", graph.as_float(x), graph.by("Mul", step, steps))
