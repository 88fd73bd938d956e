"""From a classifier's file to a member. Running it shows what it takes and what it gives."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from covey_core.class_names import loose
from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_export.importing.class_lists import (
    IN_THE_POOLS_ORDER,
    NUMBERED,
    classes_in_config,
    classes_in_metadata,
    distinct,
    less_heading,
    output_order,
)
from covey_export.importing.declared import file_beside
from covey_export.importing.graph_labels import labels_in_graph, unzip
from covey_export.importing.intake import (
    Foreign,
    Imported,
    Importer,
    Intake,
    batch_of,
    dims_of,
    element_of,
    prepared,
)
from covey_export.importing.outlets import Outlet, Wanted, find_outlet
from covey_export.importing.pictures import PictureImporter
from covey_export.importing.rows import RowImporter
from covey_export.importing.sounds import SoundImporter, declares_sound
from covey_export.importing.wrapping import Contract, wrap
from covey_export.onnx.features import with_features
from covey_export.onnx.graphs import depends_on_batch, metadata_of, session_of
from covey_tasks import Classes, SeveralLabels

IMPORTERS: dict[str, Importer] = {
    "picture": PictureImporter(),
    "table": RowImporter(),
    "sound": SoundImporter(),
}
"""By the tag of the input kind."""

_LARGEST_BATCH = 256


def import_classifier(
    task: type[Classes | SeveralLabels], form: type[Outlet], foreign: Foreign
) -> Imported:
    importer = _importer_for(foreign)
    names, source = _class_names(foreign)
    unzip(foreign.model.graph)
    beside = None if names else classes_in_config(file_beside(foreign.path, "config.json"))
    expected = len(names or foreign.pool.classes or beside or ()) or None
    intake, outlet = _examine(foreign, importer, form, expected)
    if beside and len(beside) == outlet.classes:
        names = beside
    names = _one_for_each_output(foreign, names, source, outlet.classes)
    classes = foreign.pool.classes or names
    contract = Contract(foreign.name, intake, outlet, classes, output_order(names, classes))
    data = wrap(foreign.model, contract)
    if importer.gives_features:
        data = with_features(data, intake.trial()) or data
    how = f"{intake}; {outlet}"
    if depends_on_batch(foreign.model):
        how += ". It runs one input at a time, as it is dynamically quantised"
    return Imported(data, intake.spec, task(tuple(classes), foreign.request.target), how)


def _importer_for(foreign: Foreign) -> Importer:
    """A shape cannot tell a sound from a row or a picture, so a sound must be declared."""
    model = foreign.model
    if len(model.graph.input) != 1:
        names = ", ".join(value.name for value in model.graph.input)
        raise BadInput(
            f"It has the inputs [{names}]; a classifier takes one. Export it with one tensor "
            "for the picture, or one float tensor for all columns.",
            "bad_model",
        )
    tag = foreign.request.input
    if foreign.request.sample_rate:
        if tag not in (None, "sound"):
            raise BadInput(f"--sample-rate is for sounds, and --input says {tag}.")
        tag = "sound"
    if foreign.pool.spec:
        pools = kind_of(foreign.pool.spec).tag
        if tag not in (None, pools):
            raise BadInput(f"The pool's input is {pools}, not {tag}. Use a new pool.")
        tag = pools
    elif not tag and declares_sound(model):
        tag = "sound"
    if tag and tag not in IMPORTERS:
        raise BadInput(f"No model can be added to a pool of {tag} inputs.")
    importers = [IMPORTERS[tag]] if tag else [IMPORTERS["picture"], IMPORTERS["table"]]
    dims = dims_of(model)
    takes_batch = len(dims) != 1 and batch_of(model) <= _LARGEST_BATCH
    for importer in importers:
        if takes_batch and importer.fits(dims, element_of(model)):
            return importer
    raise BadInput(
        f"Its input is {TensorProto.DataType.Name(element_of(model)).lower()} of shape "
        f"{'×'.join(str(dim or '?') for dim in dims) or '?'}. {'The pool' if tag else 'covey'} "
        f"needs a batch of {' or of '.join(importer.takes for importer in importers)}.",
        "bad_model",
    )


def _examine(
    foreign: Foreign, importer: Importer, form: type[Outlet], classes: int | None
) -> tuple[Intake, Outlet]:
    """The first reading of its input on which it runs. `classes` picks among several outputs."""
    model, request = foreign.model, foreign.request
    intakes = list(importer.intakes(foreign.path, model, request, foreign.pool))
    wanted = Wanted(classes, request.output_name, request.output, importer.lone_logit)
    session = session_of(model)
    batch = batch_of(model)
    failures = []
    for intake in intakes:
        inputs = prepared(intake, intake.trial())
        try:
            runs = [
                session.run(None, {model.graph.input[0].name: np.repeat(one[None], batch, axis=0)})
                for one in inputs
            ]
        except Exception as error:  # onnxruntime's errors share no narrower base
            failures.append(f"It fails when {intake}: {error}")
        else:
            return intake, find_outlet(form, model.graph, runs, batch, wanted)
    raise BadInput(failures[0], "bad_model")


def _class_names(foreign: Foreign) -> tuple[Sequence[str] | None, str]:
    """The names, and where they are from."""
    if foreign.request.classes:
        return foreign.request.classes, "--classes"
    if names := classes_in_metadata(metadata_of(foreign.model)):
        return names, "its metadata"
    labels = distinct(labels_in_graph(foreign.model.graph) or [])
    # The codes 0, 1, … are names only where the pool has them, as XGBoost knows no others.
    known = set(map(loose, foreign.pool.classes or ()))
    are_codes = labels == _numbers(len(labels)) and set(labels) != known
    return None if are_codes else labels, "its graph"


def _one_for_each_output(
    foreign: Foreign, names: Sequence[str] | None, source: str, count: int
) -> Sequence[str]:
    pools = foreign.pool.classes
    names = less_heading(names or (), count)
    if names and len(names) != count:
        raise BadInput(
            f"It gives {count} classes, but {source} names {len(names)}. "
            "With --classes, give a file with one name a line, for every output."
        )
    if pools and len(pools) != count:
        raise BadInput(
            f"It gives {count} classes; the pool has {len(pools)}. Add it to a new pool."
        )
    if not names:
        foreign.warn(IN_THE_POOLS_ORDER if pools else NUMBERED)
    return names or pools or _numbers(count)


def _numbers(count: int) -> list[str]:
    return [str(index) for index in range(count)]
