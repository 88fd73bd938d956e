"""Adding users' own models to a pool: all of them or, if one does not fit, none."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from covey_core.errors import BadInput, CoveyError
from covey_core.inputs.specs import TableSpec
from covey_core.names import LONGEST_NAME, check_name, printable
from covey_core.pool import MANIFEST
from covey_core.pool.editor import FLOAT_TOLERANCE, PoolEditor
from covey_core.pool.manifest import Member
from covey_core.pool.scoring import Progress
from covey_core.pool.transactions import edit_pool, new_pool
from covey_export.importing.class_lists import classes_in_metadata, output_order
from covey_export.importing.diagnosis import IMPORTED
from covey_export.importing.feeds import Feed
from covey_export.importing.foreign import examine
from covey_export.importing.wrapping import Contract, wrap
from covey_export.onnx.graphs import OPSET, load_onnx, metadata_of, opset_of
from covey_tasks import Classes, task_of

_TORCH_FILE = (b"PK\x03\x04", b"\x80")  # a zip archive, or the older bare pickle
_STATE_DICT_SIZE = (224, 224)
_HALF_TOLERANCE = 0.02
_INT8_TOLERANCE = 0.15


@dataclass(frozen=True)
class Request:
    """What the user said of the models. `normalised`: they gave a range, mean or deviation."""

    feed: Feed
    normalised: bool = False
    size: tuple[int, int] | None = None
    classes: Sequence[str] | None = None
    name: str | None = None


def add_models(
    folder: Path,
    paths: Sequence[Path],
    request: Request,
    warn: Callable[[str], None],
    progress: Progress | None = None,
) -> list[Member]:
    """Wrap and add each model, creating the pool if there is none."""
    added = []
    with ExitStack() as stack:
        editor = (
            stack.enter_context(edit_pool(folder, task_of))
            if (folder / MANIFEST).exists()
            else None
        )
        for path, name in zip(paths, _member_names(paths, request.name), strict=True):
            with _naming(path):
                model = _load(path, request.size)
                digest = hashlib.sha256(model.SerializeToString()).hexdigest()
                contract = _contract(name, model, request, _classes_of(editor), warn)
                data = wrap(model, contract)
            editor = editor or stack.enter_context(
                new_pool(folder, Classes(tuple(contract.classes)))
            )
            if (opset := opset_of(onnx.load_from_string(data))) > OPSET:
                warn(
                    f"{name} could not be converted from opset {opset} to {OPSET}, so a device "
                    f"with an old onnxruntime may refuse it. If so, export it at opset {OPSET}."
                )
            intake = contract.intake
            spec = request.feed.spec(intake.height, intake.width, intake.channels)
            with _naming(path):
                member = editor.add_member(
                    name,
                    data,
                    spec,
                    origin=f"{IMPORTED}: {printable(path.name)}, model {digest[:12]}",
                    tolerance=_tolerance(model),
                    progress=progress,
                )
            added.append(member)
    return added


def _contract(
    name: str,
    model: onnx.ModelProto,
    request: Request,
    classes: Sequence[str] | None,
    warn: Callable[[str], None],
) -> Contract:
    names = request.classes or classes_in_metadata(metadata_of(model))
    intake, outlet = examine(model, request.feed, request.size, len(names or classes or ()) or None)
    if intake.element == TensorProto.UINT8 and request.normalised:
        raise BadInput(
            "It takes uint8 pixels as they are. Leave out the range, mean and deviation."
        )
    if names and len(names) != outlet.classes:
        source = "--classes" if request.classes else "its metadata"
        raise BadInput(
            f"It gives {outlet.classes} classes, but {source} names {len(names)}. "
            "With --classes, give a file with one name a line, for every output."
        )
    if classes and len(classes) != outlet.classes:
        raise BadInput(
            f"It gives {outlet.classes} classes; the pool has {len(classes)}. Add it to a new pool."
        )
    if not names:
        names = classes or [str(index) for index in range(outlet.classes)]
        taken = "are taken to be in the pool's order" if classes else "are numbered from 0"
        warn(f"{name} does not name its classes, so they {taken}. --classes FILE names them.")
    classes = classes or names
    return Contract(name, intake, outlet, request.feed, classes, output_order(names, classes))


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
    if types & {TensorProto.INT8, TensorProto.UINT8}:
        return _INT8_TOLERANCE
    return _HALF_TOLERANCE if TensorProto.FLOAT16 in types else FLOAT_TOLERANCE


def _classes_of(editor: PoolEditor | None) -> Sequence[str] | None:
    if editor is None:
        return None
    task, members = task_of(editor.manifest.task), editor.manifest.members
    if not isinstance(task, Classes) or any(isinstance(m.input, TableSpec) for m in members):
        raise BadInput("The pool is for tables, and only picture classifiers can be added.")
    return task.names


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
