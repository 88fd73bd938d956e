"""From an ONNX model of waveforms or log-mel patches to a backbone for whole windows."""

import math
from pathlib import Path

import numpy as np
import onnx

from covey_core.arrays import FEATURES
from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import SoundSpec
from covey_core.runner import Runner
from covey_export.importing.intake import (
    Destination,
    Request,
    batch_of,
    dims_of,
    element_of,
    prepared,
)
from covey_export.importing.sounds import SoundImporter, SoundIntake
from covey_export.onnx.building import Builder, batch
from covey_export.onnx.graphs import converted, load_onnx, metadata_of, portable_bytes, session_of
from covey_export.training.heads.backbones import require_width


def from_file(path: Path, window: SoundSpec) -> tuple[onnx.ModelProto, SoundIntake]:
    model, importer = load_onnx(path), SoundImporter()
    model = converted(model) or model
    if len(model.graph.input) != 1 or not importer.fits(dims_of(model), element_of(model)):
        raise BadInput(f"A backbone takes one batch of {importer.takes}.", "bad_model")
    return model, next(importer.intakes(path, model, Request(), Destination(window)))


def as_backbone(model: onnx.ModelProto, intake: SoundIntake, window: SoundSpec) -> bytes:
    """The model runs on each of a window's patches, which overlap by half. The features are the
    mean of its outputs, which suits a steady sound, and their maximum, which suits a brief one."""
    size, builder = intake.spec.samples, Builder(model.graph)
    samples = round(window.seconds * intake.spec.rate)
    output, width = _output(model, intake)
    starts = np.linspace(0, max(0, samples - size), max(1, math.ceil(2 * samples / size) - 1))
    sound = next(builder.names)

    def on_patch(patch: str) -> str:
        builder.include(model, intake.build(builder, builder.reshape(patch, [1, size]))[0])
        return builder.reshape(builder.as_float(output), [-1, width])

    x = builder.op("Tile", sound, builder.constant([1, math.ceil(size / samples)]))
    parts = [
        builder.op("Slice", x, *(builder.constant([n]) for n in (start, start + size, 1)))
        for start in starts.astype(int)
    ]
    x = builder.reshape(builder.op("Concat", *parts, axis=1), [-1, size])
    x = builder.for_each(x, on_patch)
    count = builder.op("Gather", builder.op("Shape", sound), builder.constant([0]))
    x = builder.op("Reshape", x, builder.op("Concat", count, builder.constant([-1, width]), axis=0))
    x = builder.op("Transpose", x, perm=[0, 2, 1])
    pooled = (builder.op(pool, x) for pool in ("GlobalAveragePool", "GlobalMaxPool"))
    x = builder.op("Flatten", builder.op("Concat", *pooled, axis=1))

    wrapped = builder.around(model, batch(sound, samples), batch(x, 2 * width))
    # The model's own metadata may hold its licence, so it stays.
    data, spec = portable_bytes(wrapped, metadata_of(model)), SoundSpec(intake.spec.rate, samples)
    Runner(data, threads=1).run(kind_of(spec).blank(1, spec))
    return data


def _output(model: onnx.ModelProto, intake: SoundIntake) -> tuple[str, int]:
    """The one named as features or an embedding, or else the widest; and its last side."""
    if len(intake.shape) > 1 and batch_of(model) > 1:
        raise BadInput("It takes a fixed batch. Export it with a free one, or 1.", "bad_model")
    fed = prepared(intake, intake.trial()[:1])
    session = session_of(model)
    try:
        results = session.run(None, {model.graph.input[0].name: fed})
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BadInput(f"It fails when {intake}: {error}", "bad_model") from error
    widths = {
        value.name: next((side for side in np.shape(result)[::-1] if side > 1), 1)
        for value, result in zip(model.graph.output, results, strict=True)
    }
    name = max(widths, key=lambda n: (n == FEATURES or "embed" in n.lower(), widths[n]))
    require_width(widths[name])
    return name, widths[name]
