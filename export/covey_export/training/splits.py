"""Dividing a data set's pictures for training, and saying how many go where."""

from dataclasses import replace

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.datasets.pictures import Dataset
from covey_core.errors import BadInput
from covey_core.pool.samples import Samples
from covey_selector.heads.groups import random_groups


def require_enough(dataset: Dataset, nouns: str = "pictures") -> None:
    if np.count_nonzero(dataset.counts() >= 2) < 2:
        found = ", ".join(
            f"{c}: {n}" for c, n in zip(dataset.classes, dataset.counts(), strict=True)
        )
        raise BadInput(f"Training needs two classes with two {nouns} each or more; found {found}.")


def split_by_group(inputs: Inputs, labels: Array, groups: Array, seed: int) -> Samples:
    """Calibration takes whole groups of near duplicates, at random."""
    samples = Samples.split(inputs, labels, seed)
    calibration = random_groups(groups, int(samples.calibration.sum()), seed + 1)
    return replace(samples, calibration=calibration, groups=groups)


def describe(dataset: Dataset, held_out: Array | None = None) -> str:
    """A row for each class, and a line for each file that is skipped."""
    columns = {"used": dataset.counts()}
    if held_out is not None:
        validation = np.bincount(dataset.labels[held_out], minlength=len(dataset.classes))
        columns |= {"train": columns["used"] - validation, "validation": validation}
    skipped = [picture.class_name for picture in dataset.skipped]
    columns["skipped"] = np.array([skipped.count(name) for name in dataset.classes])
    width = max(5, *map(len, dataset.classes))
    rows = [("class", *columns), *zip(dataset.classes, *columns.values(), strict=True)]
    lines = [f"{name:<{width}}" + "".join(f"{n:>12}" for n in rest) for name, *rest in rows]
    return "\n".join([*lines, *map(str, dataset.skipped)])
