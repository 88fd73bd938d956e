"""Getting a backbone for sounds as an ONNX file: a window's samples in, features out."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import onnx

from covey_core.errors import BadInput
from covey_core.files import sha256_file, write_atomically
from covey_core.inputs.specs import SoundSpec
from covey_export.importing.intake import Destination, Request, dims_of, element_of
from covey_export.importing.sounds import SoundImporter, SoundIntake
from covey_export.named_sets import cache_folder
from covey_export.onnx.graphs import converted, is_quantised, load_onnx
from covey_export.training.heads import hub
from covey_export.training.heads.backbones import Backbone, Source
from covey_export.training.heads.converted import Converted, cached
from covey_export.training.sounds.from_onnx import as_backbone

_CACHE_FORMAT = 1

DEFAULTS = (Source("ast-audioset", "MIT/ast-finetuned-audioset-10-10-0.4593"),)
"""Trained on AudioSet's everyday sounds, and under the BSD 3-Clause licence."""


def obtain(window: SoundSpec, source: Source, say: Callable[[str], None]) -> Backbone:
    """Only a hub model's first use, for each length of window, needs torch or the network."""
    local = Path(source.location)
    files = [local / name for name in hub.FILES if (local / name).is_file()]
    identity = [sha256_file(file) for file in ([local] if local.is_file() else files)]
    key = hashlib.sha256(repr((identity or source.location, window)).encode()).hexdigest()
    path = cache_folder() / f"sound-backbones-{_CACHE_FORMAT}" / f"{key[:32]}.onnx"
    record = None if local.is_file() else cached(path)  # a file's weights may lie beside it
    if record is None:
        if local.is_file():
            model, intake = _from_file(local, window)
        else:
            folder = hub.model_folder(source.location)
            say(f"Converting {source} to ONNX. This is done once.")
            from covey_export.training.sounds.from_hub import from_folder

            model, intake = from_folder(folder, window)
        say(f"{source}: {intake}.")
        data, rate = as_backbone(model, intake, window), intake.spec.rate
        spec = SoundSpec(rate, round(window.seconds * rate))
        record = Converted(hashlib.sha256(data).hexdigest(), spec, is_quantised(model))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
        record.keep(path)
    origin = f"covey train: {source}"
    return Backbone(source.name, path, record.sha256, record.spec, origin, record.int8)


def _from_file(path: Path, window: SoundSpec) -> tuple[onnx.ModelProto, SoundIntake]:
    model, importer = load_onnx(path), SoundImporter()
    model = converted(model) or model
    if len(model.graph.input) != 1 or not importer.fits(dims_of(model), element_of(model)):
        raise BadInput(f"A backbone takes one batch of {importer.takes}.", "bad_model")
    return model, next(importer.intakes(path, model, Request(), Destination(window)))
