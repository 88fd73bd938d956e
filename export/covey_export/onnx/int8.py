"""An ONNX file in int8, by the method that suits its architecture.

Convolutional networks get fixed ranges, measured on pictures. A transformer's activations vary
too much for that, so its ranges are taken from each input as it runs.
"""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from covey_core.arrays import Array
from covey_core.errors import BadInput
from covey_core.runner import CPU, ONE_AT_A_TIME, onnxruntime  # type: ignore[attr-defined]
from covey_export.onnx.graphs import metadata_of, portable_bytes

_WEIGHTED = ["Conv", "Gemm", "MatMul"]
_BETWEEN = ["Add", "Clip", "Relu", "MaxPool", "AveragePool", "GlobalAveragePool", "Concat"]
# Rounding its input moves most layers' output by under 6%, and two of DINOv2-base's by 31 and 96%.
_MOST_LAYER_ERROR = 0.1
_TRIAL_PICTURES = 3


def to_int8(path: Path, name: str, pictures: Array, metadata: dict[str, str | None]) -> bytes:
    """`pictures` are a batch of its usual inputs. A `metadata` value of None removes that key."""
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as scratch:
        folded, result = Path(scratch, "folded.onnx"), Path(scratch, "int8.onnx")
        # Folding first turns batch normalisation and shared weights into plain constants.
        dynamic = has_attention(onnx.load(path).graph)
        _session(str(path), folded, keep_products=dynamic)
        excluded, input_name = _plan(folded, name, pictures, dynamic)
        # With 7-bit weights, x86 processors without VNNI cannot overflow.
        common = {"per_channel": True, "reduce_range": True, "nodes_to_exclude": excluded}
        logging.disable(logging.WARNING)  # it advises the folding that has just been done
        try:
            if dynamic:
                quantization.quantize_dynamic(folded, result, ["MatMul"], **common)
            else:
                quantization.quantize_static(
                    folded,
                    result,
                    _Pictures(input_name, pictures),
                    quant_format=quantization.QuantFormat.QDQ,
                    op_types_to_quantize=_WEIGHTED + _BETWEEN,
                    activation_type=quantization.QuantType.QUInt8,
                    extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
                    **common,
                )
        except Exception as error:  # the quantiser raises many kinds of error on foreign graphs
            raise BadInput(f"{name} cannot be quantised: {error}", "bad_model") from error
        finally:
            logging.disable(logging.NOTSET)
        model = onnx.load(result)
    merged = {**metadata_of(model), **metadata, ONE_AT_A_TIME: "1" if dynamic else None}
    return portable_bytes(model, {k: v for k, v in merged.items() if v is not None})


def has_attention(graph: onnx.GraphProto) -> bool:
    """Whether a softmax leads to a product with another activation, as only attention's does."""
    weights = {tensor.name for tensor in graph.initializer}
    softened: set[str] = set()
    for node in graph.node:
        follows = not softened.isdisjoint(node.input)
        if node.op_type == "Attention" or (
            follows and node.op_type in ("MatMul", "Einsum") and weights.isdisjoint(node.input)
        ):
            return True
        if follows or node.op_type == "Softmax":
            softened.update(node.output)
    return False


def _plan(folded: Path, name: str, pictures: Array, dynamic: bool) -> tuple[list[str], str]:
    """The nodes to leave in float, and the input's name."""
    model = onnx.load(folded)
    graph = model.graph
    types = {tensor.data_type for tensor in graph.initializer}
    weighted = any(node.op_type in _WEIGHTED for node in graph.node)
    if not weighted or types & {onnx.TensorProto.INT8, onnx.TensorProto.FLOAT16}:
        raise BadInput(
            f"{name} cannot be quantised: it is int8 or float16 already, or has no layers "
            "outside a loop."
        )
    if not all(node.name for node in graph.node):  # nodes are excluded by name
        for node in graph.node:
            node.name = node.name or f"node/{node.output[0]}"
        onnx.save(model, folded)
    excluded = (
        _sensitive(model, pictures[:_TRIAL_PICTURES]) if dynamic else _after_the_logits(graph)
    )
    return excluded, graph.input[0].name


def _sensitive(model: onnx.ModelProto, pictures: Array) -> list[str]:
    """The layers where a few huge activations would round all the others away."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    layers = [n for n in graph.node if n.op_type == "MatMul" and n.input[1] in weights]
    names = list(dict.fromkeys(node.input[0] for node in layers))
    given = {value.name for value in graph.output}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in given)
    session, found = _session(model.SerializeToString()), set()
    for picture in pictures if layers else ():
        run = session.run(names, {graph.input[0].name: picture[None]})
        values = dict(zip(names, run, strict=True))
        for node in layers:
            x, weight = values[node.input[0]], numpy_helper.to_array(weights[node.input[1]])
            step = (max(x.max(), 0) - min(x.min(), 0)) / 255 or 1
            rows = x.reshape(-1, x.shape[-1])
            rows = rows[:: max(1, len(rows) // 16)]
            error = np.linalg.norm((np.rint(rows / step) * step - rows) @ weight, axis=-1)
            size = np.linalg.norm(rows @ weight, axis=-1)
            if np.median(error) > _MOST_LAYER_ERROR * np.median(size):
                found.add(node.name)
    return sorted(found)


def _after_the_logits(graph: onnx.GraphProto) -> list[str]:
    """The nodes from a closing softmax or sigmoid on: probabilities must stay exact."""
    ends = [i for i, node in enumerate(graph.node) if node.op_type in ("Softmax", "Sigmoid")]
    rest = graph.node[ends[-1] :] if ends else []
    # A backbone has no such end, but may have sigmoids among its layers.
    return [] if any(node.op_type == "Conv" for node in rest) else [node.name for node in rest]


def _session(model: str | bytes, save_to: Path | None = None, keep_products: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    if save_to:
        options.optimized_model_filepath = str(save_to)
    disabled = ["MatMulAddFusion"] if keep_products else []
    return onnxruntime.InferenceSession(model, options, [CPU], disabled_optimizers=disabled)


class _Pictures:
    """onnxruntime's calibration reader."""

    def __init__(self, input_name: str, batch: Array) -> None:
        self._feeds = ({input_name: batch[i : i + 4]} for i in range(0, len(batch), 4))

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)
