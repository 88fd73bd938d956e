"""Training on sounds: heads on pretrained backbones, or multitask members from scratch."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from covey_core.datasets.csv_file import is_table
from covey_core.datasets.labelled import Inputs, Skipped
from covey_core.datasets.pictures import PICTURES, Dataset
from covey_core.datasets.sounds import SOUNDS, load_sounds, unlabelled_sounds
from covey_core.files import files_under
from covey_core.inputs.sound.decoding import decode
from covey_core.inputs.specs import SoundSpec
from covey_export.onnx.log_mel import RATE
from covey_export.training.base import Fit, Say, TrainingData, TrainingOptions
from covey_export.training.heads import backbones, hub
from covey_export.training.heads.backbones import BackboneFile, Source
from covey_export.training.labelled_files import FileTrainer
from covey_export.training.sounds.from_onnx import as_backbone, from_file

_SECONDS = (1.0, 5.0)
_LOOKED_AT = 50


class SoundTrainer(FileTrainer):
    medium = SOUNDS
    # Trained on AudioSet's everyday sounds, and under the BSD 3-Clause licence.
    default_backbones = (Source("ast-audioset", hub.AUDIOSET),)

    def holds(self, data: Path, options: TrainingOptions) -> bool:
        """It must have no fewer sounds than pictures, which may be covers or spectrograms."""
        folder = data.parent if is_table(data) else data  # a CSV file that lists them
        files = files_under(folder) if folder.is_dir() else []
        return sum(map(SOUNDS.seems_one, files)) >= max(1, sum(map(PICTURES.seems_one, files)))

    def applicable(self, options: TrainingOptions) -> tuple[TrainingOptions, str]:
        options, subject = super().applicable(options)
        if options.recipe:
            subject += ", which are trained from scratch by one recipe, as with --no-pretrained"
        pretrained = False if options.recipe or options.pretrained is False else None
        return replace(options, recipe=None, pretrained=pretrained, weights=None), subject

    def read_classes(self, data: Path, options: TrainingOptions) -> Dataset:
        return load_sounds(data, "training")

    def read_unlabelled(self, data: Path) -> tuple[Inputs, list[Skipped]]:
        return unlabelled_sounds(data)

    def backbone(self, source: Source, inputs: Inputs, say: Say) -> BackboneFile:
        return obtain(window_for(inputs), source, say)

    def fit_networks(
        self, data: TrainingData, options: TrainingOptions, say: Say
    ) -> AbstractContextManager[Fit]:
        from covey_export.training.sounds.multitask import fit_multitask

        return fit_multitask(data, window_for(data.inputs), options, say)


def window_for(inputs: Inputs) -> SoundSpec:
    """The clips' median length, to half a second, from 1 to 5 s."""
    rows = np.random.default_rng(0).permutation(len(inputs))[:_LOOKED_AT].tolist()
    seconds = np.median([len(decode(inputs[row], RATE)) / RATE for row in rows])
    return SoundSpec(RATE, round(RATE * float(np.clip(round(2 * seconds) / 2, *_SECONDS))))


def obtain(window: SoundSpec, source: Source, say: Say) -> BackboneFile:
    def convert() -> tuple[bytes, SoundSpec]:
        if Path(source.location).is_file():
            model, intake = from_file(Path(source.location), window)
        else:
            hub.require_torch()
            folder = hub.model_folder(source.location)
            say(f"Converting {source} to ONNX. This is done once.")
            from covey_export.training.sounds.from_hub import from_folder

            model, intake = from_folder(folder, window)
        say(f"{source}: {intake}.")
        rate = intake.spec.rate
        return as_backbone(model, intake, window), SoundSpec(rate, round(window.seconds * rate))

    return backbones.cached(source, (window,), convert)
