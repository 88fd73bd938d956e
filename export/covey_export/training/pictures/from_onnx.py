"""From a user's ONNX file to a backbone, with no need of torch."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace
from onnx import TensorProto

from covey_core.arrays import FEATURES, Array
from covey_core.errors import BadInput
from covey_core.inputs.specs import PictureSpec
from covey_core.runner import ONE_AT_A_TIME, Runner
from covey_export.importing.declared import declared
from covey_export.importing.feeds import IMAGENET, METADATA_KEY
from covey_export.importing.intake import Destination, Request, batch_of, dims_of, element_of
from covey_export.importing.pictures import PictureImporter, PictureIntake
from covey_export.onnx.building import Builder, batch, unshaped
from covey_export.onnx.features import with_features
from covey_export.onnx.graphs import (
    converted,
    depends_on_batch,
    load_onnx,
    metadata_of,
    portable_bytes,
)
from covey_export.onnx.tracing import Trace, keep_only
from covey_export.training.heads.backbones import require_width
from covey_export.training.heads.hub import CONFIG

USUAL_SIDE = 224
_IMAGENET_CLASSES = (1000, 1001)


def whole_picture(height: int, width: int, channels: int = 3) -> PictureSpec:
    """The networks learnt from crops, but a head does as well or better on the whole picture."""
    return PictureSpec(height, width, 1 if channels == 1 else 3, interpolation="bicubic")


def normalisation_of(folder: Path) -> tuple[Sequence[float], Sequence[float], bool]:
    """A hub model's mean and deviation for red, green and blue, and whether it takes BGR."""
    stated = declared(folder / CONFIG, {})
    feed = stated.feed if stated and "std" not in stated.unclear else IMAGENET
    if feed.channel_order == "bgr":
        return feed.mean[::-1], feed.std[::-1], True
    return feed.mean, feed.std, False


def trial_pictures(spec: PictureSpec) -> Array:
    """Three unlike pictures: coloured blocks of two sizes, and noise."""
    generator, pictures = np.random.default_rng(0), []
    for blocks in (4, 16, spec.height):
        colours = generator.integers(0, 256, (blocks, blocks, spec.channels), np.uint8)
        rows, columns = (blocks * np.arange(side) // side for side in spec.shape[:2])
        pictures.append(colours[rows[:, None], columns])
    return np.stack(pictures)


def as_backbone(path: Path) -> tuple[bytes, str]:
    """The backbone, and in words how it feeds the file. A classifier loses its last layer."""
    model = load_onnx(path)
    intake = _intake(path, model)
    if newer := converted(model):
        try:
            return _wrapped(newer, intake), str(intake)
        except BadInput:  # the converter can give a file that does not load
            pass
    return _wrapped(model, intake), str(intake)


def _intake(path: Path, model: onnx.ModelProto) -> PictureIntake:
    """As the file declares, or else with ImageNet's normalisation."""
    importer, count = PictureImporter(), len(model.graph.input)
    dims = dims_of(model) if count == 1 else []
    if count != 1 or not importer.fits(dims, element_of(model)) or batch_of(model) > 1:
        found = "×".join(str(dim or "?") for dim in dims) or f"{count} inputs"
        raise BadInput(
            f"It takes {found}. A backbone takes {importer.takes}, with N free or 1.", "bad_model"
        )
    stated = declared(path, metadata_of(model))
    is_free = not dims or dims[1:].count(None) > 1
    request = Request(
        preset=None if stated else "torchvision",
        feed={"resize": "stretch", "interpolation": "bicubic"},
        size=(USUAL_SIDE, USUAL_SIDE) if is_free else None,
    )
    intake = next(importer.intakes(path, model, request, Destination()))
    return dataclasses.replace(
        intake,
        spec=whole_picture(*intake.spec.shape),
        feed=replace(intake.feed, crop_fraction=1.0),
        why=f"declared by {stated.source}" if stated else "assumed, as it declares nothing",
    )


def _wrapped(model: onnx.ModelProto, intake: PictureIntake) -> bytes:
    builder, pictures = Builder(model.graph), trial_pictures(intake.spec)
    pixels, outputs = next(builder.names), [value.name for value in model.graph.output]
    builder.include(model, intake.build(builder, pixels)[0])
    # The model's own metadata may hold its licence, so it stays.
    metadata = {key: value for key, value in metadata_of(model).items() if key != METADATA_KEY}

    def assembled(output: str, width: int = 0) -> bytes:
        given = batch(pixels, *intake.spec.shape, element=TensorProto.UINT8)
        found = batch(output, width) if width else unshaped(output)
        return portable_bytes(builder.around(model, given, found), metadata)

    output = FEATURES if FEATURES in outputs else outputs[0]
    x = builder.as_float(output)
    x, width = _pooled(builder, x, Runner(assembled(x), threads=1).run(pictures[:1]).shape)
    require_width(width)
    if depends_on_batch(model) or not _runs_in_batches(assembled(x, width), pictures):
        metadata[ONE_AT_A_TIME] = "1"
    data, last = assembled(x, width), Trace(model.graph).source(output)
    classifies = width in _IMAGENET_CLASSES or (last is not None and "Softmax" in last.op_type)
    if output != FEATURES and classifies and (tapped := with_features(data, pictures)):
        model = onnx.load_from_string(tapped)
        keep_only(model.graph, model.graph.output.pop())
        return portable_bytes(model)
    return data


def _pooled(builder: Builder, x: str, shape: tuple[int, ...]) -> tuple[str, int]:
    """One row a picture, and its width."""
    if len(shape) == 3 and min(shape[1:]) > 1:  # tokens, of which the first may be the class's
        first = builder.op("Gather", x, builder.constant(0), axis=1)
        mean = builder.op("GlobalAveragePool", builder.op("Transpose", x, perm=[0, 2, 1]))
        return builder.op("Concat", first, builder.op("Flatten", mean), axis=1), 2 * shape[2]
    if len(shape) == 4:
        if shape[1] == shape[2] != shape[3]:  # channels last
            x, shape = builder.op("Transpose", x, perm=[0, 3, 1, 2]), shape[::3]
        return builder.op("Flatten", builder.op("GlobalAveragePool", x)), shape[1]
    return builder.op("Flatten", x), math.prod(shape[1:])


def _runs_in_batches(data: bytes, pictures: Array) -> bool:
    runner = Runner(data, threads=1)
    alone = runner.run(pictures, 1)
    try:
        together = runner.run(pictures)
    except BadInput:
        return False
    limit = 1e-4 * np.abs(alone).max()
    return together.shape == alone.shape and bool(np.abs(together - alone).max() <= limit)
