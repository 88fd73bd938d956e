"""Writing fitted heads into a pool, each as a small ONNX file beside its backbone."""

import json
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from covey_core.arrays import FEATURES, MAIN, Array
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Pool
from covey_core.pool.editor import FLOAT_TOLERANCE, PoolEditor
from covey_core.pool.manifest import Member, member_file
from covey_export.onnx.graphs import OPSET, portable_bytes
from covey_export.training.heads.backbones import Backbone
from covey_export.training.heads.features import features_of
from covey_export.training.heads.from_onnx import Nodes
from covey_selector.heads.kernel import COARSE, Fitted, Head

# Processors' int8 kernels differ by roundings, which a backbone's layers then enlarge.
INT8_TOLERANCE = 0.25


def add_head(
    editor: PoolEditor,
    name: str,
    backbone: Backbone,
    fitted: Fitted,
    features: Array,
    classes: Sequence[str],
) -> Member:
    """`features` are those that the head was fitted on, a row for each training sample.

    If the editor's samples have folds, they start with those training samples, which keep their
    out-of-fold scores. Any other sample is scored by the head itself.
    """
    scores, samples = None, editor.samples
    if samples is not None and samples.folds is not None:
        scores = {MAIN: fitted.out_of_fold, FEATURES: features}
        if len(later := samples.inputs[len(features) :]):
            more = features_of([backbone], later)[backbone.name]
            rest = {MAIN: fitted.head.probabilities(more), FEATURES: more}
            scores = {key: np.concatenate([values, rest[key]]) for key, values in scores.items()}
    metadata = {
        "covey.member": name,
        "covey.backbone": backbone.sha256,
        "classes": json.dumps(list(classes)),
    }
    return editor.add_member(
        name,
        head_file(fitted.head, metadata),
        backbone.spec,
        origin=backbone.origin,
        tolerance=INT8_TOLERANCE if backbone.int8 else FLOAT_TOLERANCE,
        backbone=backbone.path,
        scores=scores,
        training_features=features,
    )


def backbone_of(pool: Pool, member: Member) -> Backbone:
    """The backbone of one of a pool's heads, for fitting another head on it."""
    assert member.backbone is not None and isinstance(member.input, PictureSpec)
    path = pool.checked(member_file(member.backbone.sha256))
    int8 = member.tolerance > FLOAT_TOLERANCE
    return Backbone(member.name, path, member.backbone.sha256, member.input, member.origin, int8)


def head_file(head: Head, metadata: dict[str, str]) -> bytes:
    """Features in; probabilities out, and then the same features."""
    nodes, width = Nodes(), len(head.centre)

    def unit(x: str) -> str:
        length = nodes.op("ReduceL2", x, axes=[1])
        return nodes.op("Div", x, nodes.op("Max", length, nodes.constant(1e-12)))

    x = nodes.op("Sub", unit("input"), nodes.constant(head.centre))
    x = unit(nodes.op("Mul", x, nodes.constant(head.scale)))
    cosines = nodes.op("Gemm", x, unit(_landmarks(nodes, head.landmarks)), transB=1)
    x = nodes.op("Mul", nodes.op("Sub", cosines, nodes.constant(1)), nodes.constant(head.sharpness))
    x = nodes.op("MatMul", nodes.op("Exp", x), nodes.constant(head.weights))
    nodes.op("Softmax", x, output="probabilities", axis=1)
    nodes.op("Identity", "input", output=FEATURES)
    sizes = {"input": width, "probabilities": head.weights.shape[1], FEATURES: width}
    given, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])
        for name, size in sizes.items()
    )
    graph = helper.make_graph(nodes.nodes, "head", [given], outputs, nodes.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return portable_bytes(model, metadata)


def _landmarks(nodes: Nodes, values: Array) -> str:
    """Coarse values are stored two to a byte. A runtime unpacks them once, as it loads the file."""
    if np.abs(values).max() > COARSE:
        return nodes.op("Cast", nodes.constant(values, np.int8), to=TensorProto.FLOAT)
    first, second = np.split(np.pad(values + COARSE, ((0, len(values) % 2), (0, 0))), 2)
    packed = nodes.constant(16 * first.astype(np.uint8) + second.astype(np.uint8), np.uint8)
    x, sixteen = nodes.op("Cast", packed, to=TensorProto.FLOAT), nodes.constant(16)
    high = nodes.op("Floor", nodes.op("Div", x, sixteen))
    x = nodes.op("Concat", high, nodes.op("Sub", x, nodes.op("Mul", high, sixteen)), axis=0)
    x = nodes.op("Gather", x, nodes.constant(np.arange(len(values)), np.int32), axis=0)
    return nodes.op("Sub", x, nodes.constant(COARSE))
