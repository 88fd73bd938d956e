"""Writing fitted heads into a pool, each as a small ONNX file beside its backbone."""

import json
from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, TensorProto, helper

from covey_core.arrays import FEATURES, MAIN, Array
from covey_core.pool import Pool
from covey_core.pool.editor import FLOAT_TOLERANCE, PoolEditor
from covey_core.pool.manifest import Member, member_file
from covey_export.onnx.building import Builder
from covey_export.onnx.graphs import OPSET, portable_bytes
from covey_export.training.heads.backbones import Backbone
from covey_export.training.heads.features import features_of
from covey_selector.heads.kernel import COARSE, Fitted, Head
from covey_selector.heads.several import LabelHead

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
    assert member.backbone is not None
    path = pool.checked(member_file(member.backbone.sha256))
    int8 = member.tolerance > FLOAT_TOLERANCE
    return Backbone(member.name, path, member.backbone.sha256, member.input, member.origin, int8)


def head_file(head: Head, metadata: dict[str, str]) -> bytes:
    """Features in; probabilities out, and then the same features."""
    builder, width = Builder(GraphProto()), len(head.centre)

    def by(operator: str, x: str, values: Array | float) -> str:
        return builder.op(operator, x, builder.constant(values, np.float32))

    def unit(x: str) -> str:
        return builder.op("Div", x, by("Max", builder.op("ReduceL2", x, axes=[1]), 1e-12))

    x = unit(by("Mul", by("Sub", unit("input"), head.centre), head.scale))
    cosines = builder.op("Gemm", x, unit(_landmarks(builder, head.landmarks)), transB=1)
    x = builder.op("Exp", by("Mul", by("Sub", cosines, 1), head.sharpness))
    x = by("MatMul", x, head.weights)
    if isinstance(head, LabelHead):
        builder.op("Sigmoid", by("Add", x, head.bias), output="probabilities")
    else:
        builder.op("Softmax", x, output="probabilities", axis=1)
    builder.op("Identity", "input", output=FEATURES)
    sizes = {"input": width, "probabilities": head.weights.shape[1], FEATURES: width}
    given, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])
        for name, size in sizes.items()
    )
    graph = helper.make_graph(builder.nodes, "head", [given], outputs, builder.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return portable_bytes(model, metadata)


def _landmarks(builder: Builder, values: Array) -> str:
    """Coarse values are stored two to a byte. A runtime unpacks them once, as it loads the file."""
    if np.abs(values).max() > COARSE:
        return builder.op("Cast", builder.constant(values, np.int8), to=TensorProto.FLOAT)
    shifted = np.pad(values + COARSE, ((0, len(values) % 2), (0, 0))).astype(np.uint8)
    first, second = np.split(shifted, 2)
    x = builder.op("Cast", builder.constant(16 * first + second, np.uint8), to=TensorProto.FLOAT)
    sixteen = builder.constant(16, np.float32)
    high = builder.op("Floor", builder.op("Div", x, sixteen))
    x = builder.op("Concat", high, builder.op("Sub", x, builder.op("Mul", high, sixteen)), axis=0)
    x = builder.op("Gather", x, builder.constant(np.arange(len(values)), np.int32), axis=0)
    return builder.op("Sub", x, builder.constant(COARSE, np.float32))
