"""Training on pictures: heads on pretrained backbones, or MobileNetV2s."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from textwrap import shorten

import onnx

from covey_core.datasets.boxes.reading import holds_boxes
from covey_core.datasets.labelled import Inputs, Skipped
from covey_core.datasets.pictures import PICTURES, Dataset, load_dataset, load_unlabelled
from covey_core.errors import BadInput, CoveyError
from covey_core.inputs.specs import PictureSpec
from covey_export.importing.intake import dims_of
from covey_export.named_sets import locate
from covey_export.training.base import Fit, Say, TrainingData, TrainingOptions
from covey_export.training.heads import backbones, hub
from covey_export.training.heads.backbones import BackboneFile, Source
from covey_export.training.labelled_files import FileTrainer, with_classes
from covey_export.training.pictures.from_onnx import as_backbone, whole_picture
from covey_export.training.pictures.from_weights import built


class PictureTrainer(FileTrainer):
    medium = PICTURES
    default_backbones = backbones.DEFAULTS
    quantises = True

    def holds(self, data: Path, options: TrainingOptions) -> bool:
        return True

    def read_classes(self, data: Path, options: TrainingOptions) -> Dataset:
        if not self.fits_heads(options) and not find_spec("torch"):  # before a long reading
            raise ModuleNotFoundError(name="torch")
        if holds_boxes(data) or any(data.glob("*/_annotations.coco.json")):
            has_classes = _has_classes(data)
            if not (has_classes and options.task):
                advice = " To train a classifier on its class folders, give --task classes."
                raise BadInput(
                    f"{data} is labelled with boxes, and covey does not train detectors. Train one "
                    "with its maker's tools, export it as ONNX, and use `covey pool add`."
                    + (advice if has_classes else "")
                )
        dataset = load_dataset(locate(str(data)))
        return dataset.without_empty() if self.fits_heads(options) else dataset

    def read_unlabelled(self, data: Path) -> tuple[Inputs, list[Skipped]]:
        return load_unlabelled(data)

    def fits_heads(self, options: TrainingOptions) -> bool:
        frozen = bool(options.pretrained) and not (options.epochs or options.weights)
        return frozen or super().fits_heads(options)

    def sources(self, options: TrainingOptions) -> Sequence[Source]:
        return backbones.MOBILENETS if options.pretrained else super().sources(options)

    def backbone(self, source: Source, inputs: Inputs, say: Say) -> BackboneFile:
        return obtain(source, say)

    def fit_networks(
        self, data: TrainingData, options: TrainingOptions, say: Say
    ) -> AbstractContextManager[Fit]:
        from covey_export.training.pictures.mobilenets import fit_mobilenets

        return fit_mobilenets(data, options, say)


def _has_classes(data: Path) -> bool:
    try:
        with_classes(load_dataset(data))
    except CoveyError:
        return False
    return True


def obtain(source: Source, say: Say) -> BackboneFile:
    def convert() -> tuple[bytes, PictureSpec]:
        if Path(source.location).is_file():
            data, feeding = as_backbone(Path(source.location))
            say(f"{source}: {feeding}.")
        else:
            folder = hub.model_folder(source.location)
            say(f"Converting {source.name} to ONNX. This is done once.")
            data = built(folder, source) or _through_torch(folder, source)
        sides = dims_of(onnx.load_from_string(data))[1:]
        return data, whole_picture(*(side or 0 for side in sides))

    return backbones.cached(
        source, (source.side, source.int8, source.turns, source.layers, source.two_views), convert
    )


def _through_torch(folder: Path, source: Source) -> bytes:
    hub.require_torch()
    from covey_export.training.pictures.from_folder import convert

    try:
        return convert(folder, source.side or 0)
    except Exception as error:  # the libraries raise many kinds of error on foreign models
        cause = shorten(str(error), 300)
        raise BadInput(f"It could not be converted: {cause}", "bad_model") from error
