"""Finding out, by running it, what a foreign classifier takes and what it gives."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_export.importing.intake import (
    Destination,
    Importer,
    Intake,
    Request,
    batch_of,
    dims_of,
    element_of,
)
from covey_export.importing.outlets import Outlet, Wanted, find_outlet
from covey_export.importing.pictures import PictureImporter
from covey_export.importing.rows import RowImporter
from covey_export.importing.several import LabelOutlet
from covey_export.importing.sounds import SoundImporter, declares_sound
from covey_export.onnx.graphs import session_of
from covey_tasks import SeveralLabels

IMPORTERS: dict[str, Importer] = {
    "picture": PictureImporter(),
    "table": RowImporter(),
    "sound": SoundImporter(),
}
"""By the tag of the input kind."""

_LARGEST_BATCH = 256


def examine(
    importer: Importer,
    path: Path,
    model: onnx.ModelProto,
    request: Request,
    pool: Destination,
    classes: int | None,
) -> tuple[Intake, Outlet]:
    """`classes`, the number expected, picks among several outputs."""
    intakes = list(importer.intakes(path, model, request, pool))
    several = request.task == SeveralLabels.kind
    wanted = Wanted(classes, request.output_name, request.output, importer.lone_logit, several)
    session, batch, failures = session_of(model), batch_of(model), []
    for intake in intakes:
        prepared = intake.prepare(intake.trial())
        prepared = prepared.astype(helper.tensor_dtype_to_np_dtype(element_of(model)))
        try:
            runs = [
                session.run(None, {model.graph.input[0].name: np.repeat(one[None], batch, axis=0)})
                for one in prepared
            ]
        except Exception as error:  # onnxruntime's errors share no narrower base
            failures.append(f"It fails when {intake}: {error}")
        else:
            outlet = find_outlet(model.graph, runs, batch, wanted)
            return intake, LabelOutlet(**vars(outlet)) if several else outlet
    raise BadInput(failures[0], "bad_model")


def importer_for(model: onnx.ModelProto, pool: Destination, asked: str | None = None) -> Importer:
    """`asked` is the tag that the user gave. A shape cannot tell a sound from a row or picture."""
    if len(model.graph.input) != 1:
        names = ", ".join(value.name for value in model.graph.input)
        raise BadInput(
            f"It has the inputs [{names}]; a classifier takes one. Export it with one tensor "
            "for the picture, or one float tensor for all columns.",
            "bad_model",
        )
    tag = (
        kind_of(pool.spec).tag
        if pool.spec
        else asked or ("sound" if declares_sound(model) else None)
    )
    if asked and asked != tag:
        raise BadInput(f"The pool's input is {tag}, not {asked}. Use a new pool.")
    importers = [
        IMPORTERS[key] for key in ([tag] if tag else ["picture", "table"]) if key in IMPORTERS
    ]
    if not importers:
        raise BadInput(f"No model can be added to a pool of {tag} inputs.")
    dims, element = dims_of(model), element_of(model)
    for importer in importers:
        if importer.fits(dims, element) and batch_of(model) <= _LARGEST_BATCH:
            return importer
    raise BadInput(
        f"Its input is {TensorProto.DataType.Name(element).lower()} of shape "
        f"{'×'.join(str(dim or '?') for dim in dims) or '?'}. {'The pool' if tag else 'covey'} "
        f"needs a batch of {' or of '.join(importer.takes for importer in importers)}.",
        "bad_model",
    )
