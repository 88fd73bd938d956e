"""Adding users' own models to a pool: all of them or, if one does not fit, none."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from covey_core.errors import BadInput, CoveyError
from covey_core.names import LONGEST_NAME, check_name, printable
from covey_core.pool import MANIFEST
from covey_core.pool.editor import FLOAT_TOLERANCE, PoolEditor
from covey_core.pool.manifest import Member
from covey_core.pool.scoring import Progress
from covey_core.pool.transactions import edit_pool, new_pool
from covey_export.importing.classifiers import import_classifier
from covey_export.importing.detectors.importer import import_detector, is_detector
from covey_export.importing.detectors.named import by_name
from covey_export.importing.diagnosis import IMPORTED
from covey_export.importing.feeds import DETECTOR_PRESETS, PRESETS
from covey_export.importing.intake import Destination, Foreign, Imported, Request
from covey_export.importing.outlets import Outlet
from covey_export.importing.several import LabelOutlet
from covey_export.onnx.graphs import (
    OPSET,
    is_quantised,
    load_onnx,
    opset_of,
)
from covey_tasks import Boxes, Classes, SeveralLabels, task_of

_BY_TASK: dict[str, Callable[[Foreign], Imported]] = {
    Classes.kind: partial(import_classifier, Classes, Outlet),
    SeveralLabels.kind: partial(import_classifier, SeveralLabels, LabelOutlet),
    Boxes.kind: import_detector,
}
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

    def warn(self, member: str, text: str) -> None:
        self.warnings.append(f"{member} {text}")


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
                place, model = by_name(path, request.size) or (path, _load(path, request.size))
                digest = hashlib.sha256(model.SerializeToString()).hexdigest()
                warn = partial(added.warn, name)
                foreign = Foreign(place, name, model, request, _destination(editor), warn)
                imported = _BY_TASK[_task_kind(foreign, editor)](foreign)
            if (opset := opset_of(onnx.load_from_string(imported.data))) > OPSET:
                warn(
                    f"could not be converted from opset {opset} to {OPSET}, so a device with an "
                    f"old onnxruntime may refuse it. If so, export it at opset {OPSET}."
                )
            editor = editor or stack.enter_context(new_pool(folder, imported.task))
            with _naming(path):
                member = editor.add_member(
                    name,
                    imported.data,
                    imported.spec,
                    origin=f"{IMPORTED}: {printable(path.name)}, model {digest[:12]}",
                    tolerance=_tolerance(model),
                    progress=progress,
                )
            added.members.append(member)
            added.notes.append(printable(f"{name}: {imported.how}.", 2000))
    return added


def _task_kind(foreign: Foreign, editor: PoolEditor | None) -> str:
    """The pool's, or the one that the user gave, or else what the model's outputs suggest."""
    request = foreign.request
    kind = task_of(editor.manifest.task).kind if editor else request.task
    if request.task not in (None, kind):
        raise BadInput(f"The pool's task is {kind}, not {request.task}. Use a new pool.")
    if kind and kind not in _BY_TASK:
        raise BadInput(f"The pool's task is {kind}; only classifiers and detectors can be added.")
    if request.preset in DETECTOR_PRESETS.keys() - PRESETS.keys():
        if kind not in (None, Boxes.kind):
            raise BadInput(f"--preset {request.preset} is for detectors, in a pool of their own.")
        return Boxes.kind
    if kind:
        return kind
    return Boxes.kind if not request.output_name and is_detector(foreign) else Classes.kind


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
    spec = editor.manifest.members[0].input
    return Destination(spec, task.vocabulary(), task.target, samples.inputs if samples else None)


def _member_names(paths: Sequence[Path], name: str | None) -> list[str]:
    """The files' names, led by their folders' where those alone would clash."""
    if name is not None:
        if len(paths) > 1:
            raise BadInput(
                "--name names one member. Add the models one at a time, or leave it out."
            )
        return [check_name(name, "member")]
    stems = [path.stem if path.is_file() else path.absolute().name for path in paths]
    names = [
        f"{path.absolute().parent.name}-{stem}" if stems.count(stem) > 1 else stem
        for path, stem in zip(paths, stems, strict=True)
    ]
    return [printable(name)[-LONGEST_NAME:] for name in names]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except CoveyError as error:
        cause = printable(" ".join(str(error).split()), 700)
        raise type(error)(f"{path} cannot be added. {cause}", error.code) from error
