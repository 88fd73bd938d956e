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
from covey_export.onnx.graphs import session_of

IMPORTERS: dict[str, Importer] = {"picture": PictureImporter(), "table": RowImporter()}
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
    wanted = Wanted(classes, request.output_name, request.output, importer.lone_logit)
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
            return intake, find_outlet(model.graph, runs, batch, wanted)
    raise BadInput(failures[0], "bad_model")


def importer_for(model: onnx.ModelProto, pool: Destination) -> Importer:
    if len(model.graph.input) != 1:
        names = ", ".join(value.name for value in model.graph.input)
        raise BadInput(
            f"It has the inputs [{names}]; a classifier takes one. Export it with one tensor "
            "for the picture, or one float tensor for all columns.",
            "bad_model",
        )
    tag = kind_of(pool.spec).tag if pool.spec else None
    importers = [importer for key, importer in IMPORTERS.items() if tag in (key, None)]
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
