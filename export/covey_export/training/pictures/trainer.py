"""Training on pictures: heads on pretrained backbones, or MobileNetV2s."""

import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path

import onnx

from covey_core.datasets.boxes.reading import holds_boxes
from covey_core.datasets.labelled import Inputs
from covey_core.datasets.pictures import PICTURES, Dataset, load_dataset
from covey_core.errors import BadInput, CoveyError
from covey_core.inputs.specs import PictureSpec
from covey_export.importing.intake import dims_of
from covey_export.named_sets import locate
from covey_export.onnx.int8 import to_int8
from covey_export.training.base import Fit, Say, TrainingData, TrainingOptions
from covey_export.training.heads import backbones, hub
from covey_export.training.heads.backbones import BackboneFile, Source
from covey_export.training.labelled_files import FileTrainer, with_classes
from covey_export.training.pictures.from_onnx import as_backbone, trial_pictures, whole_picture


class PictureTrainer(FileTrainer):
    medium = PICTURES
    default_backbones = backbones.DEFAULTS

    def holds(self, data: Path, options: TrainingOptions) -> bool:
        return True

    def read_classes(self, data: Path, options: TrainingOptions) -> Dataset:
        # Only backbones that are ONNX files by now, and data that is here, can do without torch.
        converted = options.backbone or (backbones.any_converted() and data.exists())
        if not converted and not find_spec("torch"):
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
            say(f"Converting {source} to ONNX. This is done once.")
            data = _from_folder(folder, source)
        return data, _spec_of(data)

    return backbones.cached(source, (source.side, source.int8), convert)


def _spec_of(data: bytes) -> PictureSpec:
    return whole_picture(*(side or 0 for side in dims_of(onnx.load_from_string(data))[1:]))


def _from_folder(folder: Path, source: Source) -> bytes:
    """torch runs in a process of its own, which gives its memory back before quantising starts."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "float.onnx")
        module = f"{__package__}.from_folder"
        command = [sys.executable, "-m", module, str(folder), str(source.side or 0), str(path)]
        run = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if run.returncode:
            ended = f"its process ended with status {run.returncode}, perhaps for lack of memory"
            cause = run.stdout.strip().rpartition("\n")[2] or ended
            raise BadInput(f"It could not be converted: {cause}", "bad_model")
        if not source.int8:
            return path.read_bytes()
        return to_int8(path, source.name, trial_pictures(_spec_of(path.read_bytes())), {})
