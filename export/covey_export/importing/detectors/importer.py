"""From a detector's file to a member: its size, family and classes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from covey_core.datasets.boxes.labels import places_among
from covey_core.errors import BadInput
from covey_core.names import printable
from covey_core.text import some
from covey_export.importing.class_lists import IN_THE_POOLS_ORDER, distinct, less_heading
from covey_export.importing.detectors.families import Family, recognise
from covey_export.importing.detectors.stated import UNUSED, class_names, stated
from covey_export.importing.detectors.trial import Trial, run
from covey_export.importing.detectors.wrapping import wrap
from covey_export.importing.feeds import DETECTOR_PRESETS, Feed, overridden
from covey_export.importing.hub_configs import Size
from covey_export.importing.intake import Foreign, Imported, batch_of, dims_of, element_of
from covey_export.importing.pictures import PictureIntake, readings_of
from covey_export.onnx.graphs import all_nodes, converted, metadata_of
from covey_tasks import Boxes

_SIDE_INPUTS = ("pixel_mask", "orig_target_sizes", "im_shape", "scale_factor")
_PICKING_ROWS = {"NonMaxSuppression", "Compress", "NonZero"}
_COCO_GAPS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)  # its 80 classes have ids up to 90


def is_detector(foreign: Foreign) -> bool:
    """A detector gives a table or a list of boxes for each picture; a classifier gives a row."""
    model = foreign.model
    operators = {node.op_type for node in all_nodes(model.graph)}
    if any(value.name in _SIDE_INPUTS for value in model.graph.input) or _for_tensorrt(model):
        return True
    if len(model.graph.input) != 1 or len(dims_of(model)) != 4 or not model.graph.output:
        return False
    shapes = [
        tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)
        for value in model.graph.output
    ]
    if len(shapes[0]) == 2 and shapes[0][1] in (0, 7) and operators & _PICKING_ROWS:
        return "NonMaxSuppression" in operators or shapes[0][1] == 7
    if any(len(shape) == 3 and 0 in shape[1:] for shape in shapes):  # only a run tells
        with suppress(BadInput):
            outputs = run(model, _intake(foreign, stated(foreign.path, model).size))
            shapes = [values.shape for values in outputs.values()] or shapes
    gives_a_table = len(shapes[0]) == 3 and 1 not in shapes[0][1:]
    return gives_a_table or any(len(s) == 3 and s[1] != 1 and s[2] == 4 for s in shapes)


def import_detector(foreign: Foreign) -> Imported:
    model, request = foreign.model, foreign.request
    _require_plain(foreign)
    said = stated(foreign.path, model)
    names = request.classes or class_names(foreign.path, metadata_of(model))
    inputs = frozenset(value.name for value in model.graph.input)
    model.graph.input.sort(key=lambda value: value.name in _SIDE_INPUTS)
    intake = _intake(foreign, said.size)
    height, width, _ = intake.spec.shape
    _fix_side_inputs(model, height, width)
    known = len(names or foreign.pool.classes or ())
    trial = Trial(run(model, intake), inputs, height, width, known)
    family, reading = recognise(trial, DETECTOR_PRESETS.get(request.preset or ""), said.preset)

    names = _one_for_each_class(foreign, names, family, reading.counts)
    classes = foreign.pool.classes or [name for name in names if not UNUSED.fullmatch(name)]
    places = _places(foreign, names, classes)

    own, why = family.feed, "as that family is"
    if said.feed and said.preset in (None, family.preset):
        own, why = overridden(own, said.feed), f"declared by {said.source}"
    feed = overridden(own, request.feed)
    if feed != own:
        why += "; changed by your flags"
    fed = replace(intake, spec=feed.spec(*intake.spec.shape), feed=feed, why=why)
    data = wrap(_portable(model, intake, trial), fed, family, reading, trial, places, classes)
    how = f"it has the layout of {family.title}; {fed}"
    return Imported(data, fed.spec, Boxes(tuple(classes)), how)


def _for_tensorrt(model: onnx.ModelProto) -> bool:
    return any(node.op_type.endswith("NMS_TRT") for node in model.graph.node)


def _require_plain(foreign: Foreign) -> None:
    request, metadata = foreign.request, metadata_of(foreign.model)
    if request.output or request.output_name or request.columns or request.target:
        raise BadInput("It is a detector. Leave out --output, --output-name, --columns, --target.")
    if request.sample_rate or request.input not in (None, "picture"):
        raise BadInput("A detector takes pictures. Leave out --input and --sample-rate.")
    if request.preset and request.preset not in (*DETECTOR_PRESETS, "ultralytics"):
        raise BadInput(
            f"It is a detector, so --preset must be one of {', '.join(DETECTOR_PRESETS)}."
        )
    task = metadata.get("task", "detect")
    if "ultralytics" in metadata.get("author", "").lower() and task != "detect":
        raise BadInput(
            f"It is an Ultralytics model to {task[:20]}. covey takes those that classify or "
            "detect, each in a pool of their own.",
            "bad_model",
        )
    if _for_tensorrt(foreign.model):
        raise BadInput(
            "It suppresses boxes with a plug-in of TensorRT's. Export it for onnxruntime: YOLOv7 "
            "with --max-wh 640, and YOLO-NAS with engine=ExportTargetBackend.ONNXRUNTIME.",
            "bad_model",
        )
    inputs = [value.name for value in foreign.model.graph.input if value.name not in _SIDE_INPUTS]
    if len(inputs) != 1:
        raise BadInput(f"It takes {some(inputs) or 'nothing'}. Export it with one input.")


def _intake(foreign: Foreign, size: Size | None) -> PictureIntake:
    readings = readings_of(foreign.model, foreign.request.size, size)
    layout, height, width, channels = next(readings, ("NHW", 0, 0, 0))
    if layout == "NHW":
        raise BadInput("It does not take pictures: N×C×H×W or N×H×W×C, with 1 or 3 channels.")
    spec = Feed().spec(height, width, channels)
    return PictureIntake(spec, layout, element_of(foreign.model), Feed(), "")


def _fix_side_inputs(model: onnx.ModelProto, height: int, width: int) -> None:
    """They say that no pixel is padding, and that boxes are wanted in the input's own pixels."""
    values = {"orig_target_sizes": [width, height], "im_shape": [height, width]}
    for side in model.graph.input[1:]:
        kind = side.type.tensor_type
        free = (batch_of(model), *((height, width) if side.name == "pixel_mask" else (2,)))
        shape = [dim.dim_value or other for dim, other in zip(kind.shape.dim, free, strict=False)]
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
        constant = np.full(shape or free, values.get(side.name, 1), dtype)
        model.graph.initializer.append(numpy_helper.from_array(constant, side.name))
    del model.graph.input[1:]


def _portable(model: onnx.ModelProto, intake: PictureIntake, trial: Trial) -> onnx.ModelProto:
    """The model at covey's opset, if it then gives the same."""
    if other := converted(model):
        with suppress(BadInput):
            pairs = zip(run(other, intake).values(), trial.outputs.values(), strict=True)
            if all(a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-3) for a, b in pairs):
                return other
    return model


def _one_for_each_class(
    foreign: Foreign, names: Sequence[str] | None, family: Family, counts: range
) -> Sequence[str]:
    given = less_heading(names or foreign.pool.classes or (), counts[0])
    if len(given) == 80 and 80 not in counts and 91 in counts:
        rest = iter(given)
        given = distinct(["N/A" if number in _COCO_GAPS else next(rest) for number in range(91)])
    if len(given) in counts:
        if not names:
            foreign.warn(IN_THE_POOLS_ORDER)
        return given
    gives = f"{' or '.join(map(str, counts))} classes" if len(counts) <= 2 else "numbered classes"
    if names and len(counts) > 2:
        gives += f", at least {counts[0]}"
    source = "--classes" if foreign.request.classes else "its metadata or the config.json beside it"
    named = f"{len(given)} are named by {source}" if names else "none are named"
    raise BadInput(
        f"As {family.title}, it gives {gives}, and {named}. With --classes, give a file with one "
        "name a line, in the order of their numbers from 0, and N/A for a number that is unused."
    )


def _places(foreign: Foreign, names: Sequence[str], classes: Sequence[str]) -> list[int]:
    places = places_among(names, classes)
    lost = [n for n, at in zip(names, places, strict=True) if at < 0 and not UNUSED.fullmatch(n)]
    if max(places) < 0:
        raise BadInput(
            f"None of its classes ({some(lost)}) is among the pool's ({some(classes)}). "
            "Rename them with --classes, or add it to a new pool.",
            "unknown_class",
        )
    if lost:
        foreign.warn(
            f"also finds {printable(some(lost), 300)}, which the pool lacks and leaves out."
        )
    return places
