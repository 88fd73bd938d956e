"""Adding users' own models to a pool: all of them or, if one does not fit, none."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from covey_core.class_names import loose
from covey_core.errors import BadInput, CoveyError
from covey_core.inputs.specs import InputSpec
from covey_core.names import LONGEST_NAME, check_name, printable
from covey_core.pool import MANIFEST
from covey_core.pool.editor import FLOAT_TOLERANCE, PoolEditor
from covey_core.pool.manifest import Member
from covey_core.pool.scoring import Progress
from covey_core.pool.transactions import edit_pool, new_pool
from covey_export.importing.class_lists import (
    classes_in_config,
    classes_in_metadata,
    distinct,
    less_heading,
    output_order,
)
from covey_export.importing.declared import file_beside
from covey_export.importing.detectors.importer import detector, is_detector
from covey_export.importing.diagnosis import IMPORTED
from covey_export.importing.examining import examine, importer_for
from covey_export.importing.graph_labels import labels_in_graph, unzip
from covey_export.importing.intake import Destination, Request
from covey_export.importing.wrapping import Contract, wrap
from covey_export.onnx.features import with_features
from covey_export.onnx.graphs import (
    OPSET,
    depends_on_batch,
    is_quantised,
    load_onnx,
    metadata_of,
    opset_of,
)
from covey_tasks import Classes, SeveralLabels, Task, task_of

_TORCH_FILE = (b"PK\x03\x04", b"\x80")  # a zip archive, or the older bare pickle
_STATE_DICT_SIZE = (224, 224)
_HALF_TOLERANCE = 0.02
_INT8_TOLERANCE = 0.15


@dataclass
class Added:
    """`notes` says, for each member, what its model was taken to be."""

    members: list[Member] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def add_models(
    folder: Path, paths: Sequence[Path], request: Request, progress: Progress | None = None
) -> Added:
    """Wrap and add each model, creating the pool if there is none."""
    added = Added()
    with ExitStack() as stack:
        exists = (folder / MANIFEST).exists()
        editor = stack.enter_context(edit_pool(folder, task_of)) if exists else None
        for path, name in zip(paths, _member_names(paths, request.name), strict=True):
            with _naming(path):
                model = _load(path, request.size)
                held = task_of(editor.manifest.task) if editor else None
                digest = hashlib.sha256(model.SerializeToString()).hexdigest()
                task: Task
                spec: InputSpec
                if is_detector(model, request, held):
                    data, spec, task, how = detector(path, model, request, held, added.warnings)
                else:
                    pool = _destination(editor)
                    asked = replace(request, task=held.kind) if held else request
                    data, contract = _member(path, name, model, asked, pool, added.warnings)
                    kind = SeveralLabels if asked.task == SeveralLabels.kind else Classes
                    spec, task = contract.intake.spec, kind(tuple(contract.classes), request.target)
                    alone = ". It runs one input at a time, as it is dynamically quantised"
                    how = f"{contract.intake}; {contract.outlet}{alone * depends_on_batch(model)}"
            editor = editor or stack.enter_context(new_pool(folder, task))
            with _naming(path):
                member = editor.add_member(
                    name,
                    data,
                    spec,
                    origin=f"{IMPORTED}: {printable(path.name)}, model {digest[:12]}",
                    tolerance=_tolerance(model),
                    progress=progress,
                )
            added.members.append(member)
            added.notes.append(printable(f"{name}: {how}.", 2000))
    return added


def _member(
    path: Path,
    name: str,
    model: onnx.ModelProto,
    request: Request,
    pool: Destination,
    warnings: list[str],
) -> tuple[bytes, Contract]:
    importer = importer_for(model, pool, request.input)
    names, source = _class_names(model, request, pool)
    unzip(model.graph)
    beside = None if names else classes_in_config(file_beside(path, "config.json"))
    expected = len(names or pool.classes or beside or ()) or None
    intake, outlet = examine(importer, path, model, request, pool, expected)
    if beside and len(beside) == outlet.classes:
        names = beside
    if names and len(names := less_heading(names, outlet.classes)) != outlet.classes:
        raise BadInput(
            f"It gives {outlet.classes} classes, but {source} names {len(names)}. "
            "With --classes, give a file with one name a line, for every output."
        )
    if pool.classes and len(pool.classes) != outlet.classes:
        raise BadInput(
            f"It gives {outlet.classes} classes; the pool has {len(pool.classes)}. "
            "Add it to a new pool."
        )
    if not names:
        names = pool.classes or _numbers(outlet.classes)
        taken = "are taken to be in the pool's order" if pool.classes else "are numbered from 0"
        warnings.append(
            f"{name} does not name its classes, so they {taken}. --classes FILE names them."
        )
    classes = pool.classes or names
    contract = Contract(name, intake, outlet, classes, output_order(names, classes))
    data = wrap(model, contract)
    if (opset := opset_of(onnx.load_from_string(data))) > OPSET:
        warnings.append(
            f"{name} could not be converted from opset {opset} to {OPSET}, so a device "
            f"with an old onnxruntime may refuse it. If so, export it at opset {OPSET}."
        )
    if importer.gives_features:
        data = with_features(data, intake.trial()) or data
    return data, contract


def _class_names(
    model: onnx.ModelProto, request: Request, pool: Destination
) -> tuple[Sequence[str] | None, str]:
    if request.classes:
        return request.classes, "--classes"
    if names := classes_in_metadata(metadata_of(model)):
        return names, "its metadata"
    labels = distinct(labels_in_graph(model.graph) or [])
    # The codes 0, 1, … are names only where the pool has them, as XGBoost knows no others.
    known = set(map(loose, pool.classes or ()))
    return None if labels == _numbers(len(labels)) and set(labels) != known else labels, "its graph"


def _numbers(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def _load(path: Path, size: tuple[int, int] | None) -> onnx.ModelProto:
    with path.open("rb") as file:
        if not file.read(4).startswith(_TORCH_FILE):
            return load_onnx(path)

    from covey_export.importing.state_dicts import load_mobilenet
    from covey_export.onnx.from_torch import export

    network = load_mobilenet(path)
    shape = (2, next(network.parameters()).shape[1], *(size or _STATE_DICT_SIZE))
    sample = np.random.default_rng(0).random(shape, np.float32)
    return onnx.load_from_string(export(network, sample, "logits"))


def _tolerance(model: onnx.ModelProto) -> float:
    """Processors round narrow types differently, so a device's self-check must allow more."""
    types = {tensor.data_type for tensor in model.graph.initializer}
    if is_quantised(model) or types & {TensorProto.INT8, TensorProto.UINT8}:
        return _INT8_TOLERANCE
    return _HALF_TOLERANCE if TensorProto.FLOAT16 in types else FLOAT_TOLERANCE


def _destination(editor: PoolEditor | None) -> Destination:
    if editor is None:
        return Destination()
    task, samples = task_of(editor.manifest.task), editor.samples
    if not isinstance(task, Classes | SeveralLabels):
        raise BadInput(f"The pool's task is {task.kind}, and only classifiers can be added.")
    spec = editor.manifest.members[0].input
    return Destination(spec, task.names, task.target, samples.inputs if samples else None)


def _member_names(paths: Sequence[Path], name: str | None) -> list[str]:
    """The files' names, led by their folders' where those alone would clash."""
    if name is not None:
        if len(paths) > 1:
            raise BadInput(
                "--name names one member. Add the models one at a time, or leave it out."
            )
        return [check_name(name, "member")]
    stems = [path.stem for path in paths]
    return [
        printable(f"{p.absolute().parent.name}-{p.stem}" if stems.count(p.stem) > 1 else p.stem)[
            -LONGEST_NAME:
        ]
        for p in paths
    ]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except CoveyError as error:
        cause = printable(" ".join(str(error).split()), 700)
        raise type(error)(f"{path} cannot be added. {cause}", error.code) from error
