"""From a detector's file to a member: its size, family and classes."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from covey_core.datasets.boxes.labels import places_among
from covey_core.errors import BadInput
from covey_core.inputs.specs import PictureSpec
from covey_core.names import printable
from covey_core.runner import Runner
from covey_core.text import some
from covey_export.importing.class_lists import classes_in_config, less_heading, names_in_text
from covey_export.importing.declared import file_beside
from covey_export.importing.detectors.families import FAMILIES, Family, Raw, recognise
from covey_export.importing.detectors.wrapping import wrap
from covey_export.importing.feeds import DETECTOR_PRESETS, PRESETS, Feed, overridden
from covey_export.importing.intake import Request, batch_of, dims_of, element_of
from covey_export.importing.name_maps import KEYS
from covey_export.importing.pictures import Layout, PictureIntake
from covey_export.onnx.graphs import OPSET, converted, metadata_of, opset_of
from covey_tasks import Boxes, Task

_UNUSED = re.compile(r"N/A( \(\d+\))?")  # the gaps in COCO's numbering


def is_detector(model: onnx.ModelProto, request: Request, held: Task | None) -> bool:
    """A detector gives a table for each picture, where a classifier gives a row."""
    named = request.preset in DETECTOR_PRESETS.keys() - PRESETS.keys()
    if request.task and held and request.task != held.kind:
        raise BadInput(f"The pool's task is {held.kind}, not {request.task}. Use a new pool.")
    if named and (request.task or (held or Boxes).kind) != Boxes.kind:
        raise BadInput(f"--preset {request.preset} is for detectors, in a pool of their own.")
    kind = held.kind if held else request.task
    if kind:
        return kind == Boxes.kind
    return named or (not request.output_name and _gives_a_table(model, request))


def _gives_a_table(model: onnx.ModelProto, request: Request) -> bool:
    if not model.graph.output or len(dims_of(model)) != 4:
        return False
    shape = [dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim]
    if len(shape) == 3 and 0 in shape[1:]:  # only a run tells
        with suppress(BadInput):
            outputs = _tried(model, _intake(model, request, metadata_of(model)), 0)[1].outputs
            shape = list(outputs[0].shape) if outputs else []
    return len(shape) == 3 and 1 not in shape[1:]


def detector(
    path: Path,
    model: onnx.ModelProto,
    request: Request,
    held: Task | None,
    warnings: list[str],
) -> tuple[bytes, PictureSpec, Boxes, str]:
    """The member, its input, its task, and what it was taken to be."""
    metadata, pool = metadata_of(model), held.names if isinstance(held, Boxes) else None
    _require_plain(model, request, metadata)
    names = request.classes or _declared_names(path, metadata)
    intake = _intake(model, request, metadata)
    _without_mask(model, intake.spec)
    outputs, raw = _tried(model, intake, len(names or pool or ()))
    family = recognise(raw, DETECTOR_PRESETS.get(request.preset or ""))
    source = "--classes" if request.classes else "its metadata or the config.json beside it"
    names = _names(family, raw, names, source, pool, path, warnings)
    classes = pool or [name for name in names if not _UNUSED.fullmatch(name)]
    places = _places(names, classes, path, warnings)
    feed = overridden(family.feed, request.feed)
    why = "as that family is" + "; changed by your flags" * (feed != family.feed)
    spec = feed.spec(*intake.spec.shape)
    if other := converted(model):
        with suppress(BadInput):
            pairs = zip(_tried(other, intake, 0)[1].outputs, raw.outputs, strict=True)
            model = other if all(np.allclose(a, b, 1e-3, 1e-3) for a, b in pairs) else model
    if opset_of(model) > OPSET:
        warnings.append(
            f"{path.name} could not be converted to opset {OPSET}, so a device with an old "
            f"onnxruntime may refuse it. If so, export it at opset {OPSET}."
        )
    intake = replace(intake, spec=spec, feed=feed, why=why)
    data = wrap(model, intake, family, raw, outputs, places, classes)
    return data, spec, Boxes(tuple(classes)), f"it has the layout of {family.title}; {intake}"


def _require_plain(model: onnx.ModelProto, request: Request, metadata: dict[str, str]) -> None:
    if request.output or request.output_name or request.columns or request.target:
        raise BadInput("It is a detector. Leave out --output, --output-name, --columns, --target.")
    if request.preset and request.preset not in (*DETECTOR_PRESETS, "ultralytics"):
        raise BadInput(f"It is a detector, so --preset must be one of {', '.join(FAMILIES)}.")
    if "ultralytics" in metadata.get("author", "").lower() and (
        (task := metadata.get("task", "detect")) != "detect"
    ):
        raise BadInput(
            f"It is an Ultralytics model to {task[:20]}. covey takes those that classify or "
            "detect, each in a pool of their own.",
            "bad_model",
        )
    if others := [value.name for value in model.graph.input[1:] if value.name != "pixel_mask"]:
        raise BadInput(f"It takes {others[0]!r} beside the picture. Export it with one input.")


def _without_mask(model: onnx.ModelProto, spec: PictureSpec) -> None:
    """DETR can be told which pixels are padding. None are."""
    for mask in model.graph.input[1:]:
        kind = mask.type.tensor_type
        free = (batch_of(model), spec.height, spec.width)
        shape = [dim.dim_value or side for dim, side in zip(kind.shape.dim, free, strict=False)]
        ones = np.ones(shape, helper.tensor_dtype_to_np_dtype(kind.elem_type))
        model.graph.initializer.append(numpy_helper.from_array(ones, mask.name))
    del model.graph.input[1:]


def _intake(model: onnx.ModelProto, request: Request, metadata: dict[str, str]) -> PictureIntake:
    dims = dims_of(model)
    if len(dims) != 4 or not {dims[1], dims[3]} & {1, 3}:
        raise BadInput("It does not take pictures: N×C×H×W or N×H×W×C, with 1 or 3 channels.")
    layout: Layout = "NCHW" if dims[1] in (1, 3) else "NHWC"
    channels, height, width = dims[1:] if layout == "NCHW" else (dims[3], *dims[1:3])
    stated = [int(side) for side in re.findall("[0-9]{1,5}", metadata.get("imgsz", ""))]
    size = request.size or stated or (None,)
    if request.size and (height or size[0], width or size[-1]) != request.size:
        raise BadInput(f"It takes only {height}×{width} pictures. Leave out --size.")
    height, width = height or size[0], width or size[-1]
    if not (height and width and max(height, width) <= 2048):
        raise BadInput("It must take pictures of one size, up to 2048 a side. Give --size.")
    spec = Feed().spec(height, width, channels or 3)
    return PictureIntake(spec, layout, element_of(model), Feed(), "")


def _tried(model: onnx.ModelProto, intake: PictureIntake, classes: int) -> tuple[list[str], Raw]:
    """The names and values of its outputs that are tables, on a picture of coloured blocks."""
    pixels = intake.prepare(intake.trial()[-1:]).repeat(batch_of(model), 0)
    pixels = pixels.astype(helper.tensor_dtype_to_np_dtype(intake.element))
    found = Runner(model.SerializeToString(), threads=1).outputs(pixels, len(pixels)).values()
    tables = {
        output.name: values.astype(np.float32)
        for output, values in zip(model.graph.output, found, strict=True)
        if np.ndim(values) == 3 and output.type.tensor_type.elem_type != TensorProto.STRING
    }
    return list(tables), Raw(list(tables.values()), intake.spec.height, intake.spec.width, classes)


def _declared_names(path: Path, metadata: dict[str, str]) -> Sequence[str] | None:
    if text := next((value for key, value in metadata.items() if key.lower() in KEYS), None):
        return names_in_text(text)
    config = file_beside(path, "config.json")
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        labels = json.loads(config.read_bytes() if config else "{}").get("id2label")
        if 0 < (count := max(map(int, labels)) + 1) <= 100_000 and labels.get("0") != "LABEL_0":
            return names_in_text(json.dumps([labels.get(str(i), "N/A") for i in range(count)]))
    return classes_in_config(config)


def _names(
    family: Family,
    raw: Raw,
    names: Sequence[str] | None,
    source: str,
    pool: Sequence[str] | None,
    path: Path,
    warnings: list[str],
) -> Sequence[str]:
    count = family.classes(raw)
    if names and len(names := less_heading(names, count)) == count:
        return names
    if not names and pool and len(pool) == count:
        warnings.append(
            f"{path.name} does not name its classes, so they are taken to be in the pool's order. "
            "--classes FILE names them."
        )
        return pool
    gives = f"{count} classes" if count > 0 else "numbered classes"
    named = f"{len(names)} are named by {source}" if names else "none are named"
    raise BadInput(
        f"As {family.title}, it gives {gives}, and {named}. "
        "With --classes, give a file with one name a line, in the order of their numbers."
    )


def _places(
    names: Sequence[str], classes: Sequence[str], path: Path, warnings: list[str]
) -> list[int]:
    places = places_among(names, classes)
    lost = [n for n, at in zip(names, places, strict=True) if at < 0 and not _UNUSED.fullmatch(n)]
    if max(places) < 0:
        raise BadInput(
            f"None of its classes ({some(lost)}) is among the pool's ({some(classes)}). "
            "Rename them with --classes, or add it to a new pool.",
            "unknown_class",
        )
    if lost:
        shown = printable(some(lost), 300)
        warnings.append(f"{path.name} also finds {shown}, which the pool lacks and leaves out.")
    return places
