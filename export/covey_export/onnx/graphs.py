"""Loading ONNX files, and bringing them to versions that old runtimes on devices accept."""

import copy
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, inliner, version_converter

from covey_core.errors import BadInput
from covey_core.runner import CPU, onnxruntime  # type: ignore[attr-defined]

OPSET = 17
IR_VERSION = 8  # onnxruntime 1.17 refuses IR 10
FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
_OLDEST_OPSET = 13  # quantising channel by channel needs it
LARGEST_BYTES = 2_000_000_000  # one protobuf message ends at 2 GiB


def load_onnx(path: Path) -> onnx.ModelProto:
    """The model, with any weights from side files read in."""
    try:
        _require_size(path.stat().st_size)
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise BadInput(
            "It is not an ONNX model or a torch state dict, or it is cut short. "
            "Export the model to ONNX first.",
            "bad_model",
        )
    sides = {
        path.parent / entry.value
        for tensor in model.graph.initializer
        for entry in tensor.external_data
        if entry.key == "location"
    }
    try:
        _require_size(sum(side.stat().st_size for side in sides))
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise BadInput(
            f"Its weights are in a side file that cannot be read ({error}). "
            "Put that file itself beside the model, under its original name.",
            "bad_model",
        ) from error
    # skl2onnx lists a domain twice, and other converters leave out the default one.
    opsets = {"": OPSET} | {
        "" if o.domain == "ai.onnx" else o.domain: o.version for o in model.opset_import
    }
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in opsets.items())
    if model.functions:
        model = inliner.inline_local_functions(model)
    # Old files list their weights among their inputs too.
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    return model


def opset_of(model: onnx.ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)


def converted(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """The model at covey's opset, if it needs that. It may not load: check its answers."""
    if _OLDEST_OPSET <= opset_of(model) <= OPSET:
        return None
    try:
        result: onnx.ModelProto = version_converter.convert_version(model, OPSET)
    except (RuntimeError, ValueError, version_converter.ConvertError):
        # It lacks steps, such as Split's from 18, that the forms in use seldom need.
        result = copy.deepcopy(model)
        for opset in result.opset_import:
            opset.version = OPSET if opset.domain in ("", "ai.onnx") else opset.version
    for node in all_nodes(result.graph):
        # The converter leaves this attribute on operators that gained it only in opset 18.
        if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum":
            for attribute in [a for a in node.attribute if a.name == "noop_with_empty_axes"]:
                node.attribute.remove(attribute)
    return result


def portable_bytes(model: onnx.ModelProto, metadata: dict[str, str] | None = None) -> bytes:
    """One file with the oldest IR version that it allows, and only the opsets that it uses."""
    used = {"", "ai.onnx"} | {node.domain for node in all_nodes(model.graph)}
    opsets = [opset for opset in model.opset_import if opset.domain in used]
    del model.opset_import[:]
    model.opset_import.extend(opsets)
    model.ir_version = max(IR_VERSION, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    if metadata is not None:
        helper.set_model_props(model, metadata)
    data: bytes = model.SerializeToString()
    return data


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """For a few trial runs of a model that need not be a member."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, [CPU])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BadInput(f"onnxruntime cannot load it: {error}", "bad_model") from error


def is_quantised(model: onnx.ModelProto) -> bool:
    marks = ("Quantize", "quantize", "QLinear", "QGemm", "Integer", "NBits")
    return any(mark in node.op_type for node in all_nodes(model.graph) for mark in marks)


def depends_on_batch(model: onnx.ModelProto) -> bool:
    """Dynamic quantisation takes each range from the whole batch."""
    return any(node.op_type.startswith("DynamicQuantize") for node in all_nodes(model.graph))


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def _require_size(size: int) -> None:
    if size > LARGEST_BYTES:
        raise BadInput(
            f"It takes {size:,} bytes; a member is one file of 2 GB at most.", "bad_model"
        )
