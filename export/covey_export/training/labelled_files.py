"""What the trainers of pictures and of sounds share: their inputs are files with classes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.label_sets import LabelSets, read_label_sets
from covey_core.datasets.labelled import Inputs, Medium, Skipped
from covey_core.datasets.pictures import Dataset
from covey_core.errors import BadInput
from covey_core.text import table
from covey_export.training.base import Say, Trainer, TrainingData, TrainingOptions
from covey_tasks import Classes, SeveralLabels


class FileTrainer(Trainer):
    medium: Medium

    @abstractmethod
    def read_classes(self, data: Path, options: TrainingOptions) -> Dataset: ...

    @abstractmethod
    def read_unlabelled(self, data: Path) -> tuple[Inputs, Sequence[Skipped]]: ...

    def applicable(self, options: TrainingOptions) -> tuple[TrainingOptions, str]:
        options = replace(options, target=None, ignore=())
        if options.task != "labels":
            return options, f"{self.medium.noun}s"
        heads = replace(options, recipe=None, epochs=None, pretrained=None, weights=None)
        return heads, "several labels, which are learnt by heads on pretrained backbones"

    def load(self, data: Path, options: TrainingOptions, say: Say) -> TrainingData:
        if options.task == "interval":
            raise BadInput("--task interval is for a table. Give a CSV file and its --target.")
        if options.unlabelled and not options.unlabelled.exists():
            raise BadInput(f"{options.unlabelled} does not exist. --unlabelled takes a folder.")
        if options.task == "labels":
            loaded = _with_label_sets(data, self.medium, say)
        else:
            dataset = self.read_classes(data, options)
            for note in dataset.notes:
                say(note)
            loaded = with_classes(dataset, self.medium.noun)
        if options.unlabelled is None:
            return loaded
        unlabelled, skipped = self.read_unlabelled(options.unlabelled)
        return replace(loaded, unlabelled=unlabelled, skipped=[*loaded.skipped, *skipped])

    def fits_heads(self, options: TrainingOptions) -> bool:
        return options.task == "labels" or not options.names_networks


def with_classes(dataset: Dataset, noun: str = "picture") -> TrainingData:
    used = dict(zip(dataset.classes, dataset.counts().tolist(), strict=True))
    if sum(count >= 2 for count in used.values()) < 2:
        found = ", ".join(f"{name}: {count}" for name, count in used.items())
        raise BadInput(f"Training needs two classes with two {noun}s each or more; found {found}.")
    task, names = Classes(dataset.classes), np.array(dataset.labelled().places)
    return TrainingData(task, dataset.inputs, dataset.labels, used, dataset.skipped, names=names)


def describe(data: TrainingData, held_out: Array | None = None) -> str:
    """A row for each class, and a line for each file that is skipped."""
    columns = {"used": np.array(list(data.used.values()))}
    if held_out is not None:
        validation = np.bincount(data.labels[held_out], minlength=len(data.used))
        columns["train"] = columns["used"] - validation
        columns["validation"] = validation
    skipped = [file.class_name for file in data.skipped]
    columns["skipped"] = np.array([skipped.count(name) for name in data.used])
    rows = list(zip(data.used, *columns.values(), strict=True))
    return "\n".join([table(["class", *columns], rows), *map(str, data.skipped)])


def _with_label_sets(data: Path, medium: Medium, say: Say) -> TrainingData:
    found = read_label_sets(data, medium, "training")
    if found is None or not isinstance(found.labels, LabelSets):
        raise BadInput(
            f"{data} is no CSV file, nor a folder with one. Beside the pictures or sounds, put one "
            "with the columns file,labels, and write several labels as dog;rain."
        )
    for note in found.notes:
        say(note)
    names = found.labels.names
    marks = found.labels.marks(names)
    counts = marks.sum(axis=0)
    if not ((counts >= 2) & (len(marks) - counts >= 2)).any():
        raise BadInput(
            f"Training needs a label that two inputs have and two lack; these {len(marks)} have "
            "none such. Label more."
        )
    used = dict(zip(names, counts.tolist(), strict=True))
    task, places = SeveralLabels(names), np.array(found.places)
    return TrainingData(task, found.inputs, marks, used, found.skipped, names=places)
