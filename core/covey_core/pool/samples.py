"""Labelled samples, and how they are split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from covey_core.arrays import Array

Inputs: TypeAlias = Array | Sequence[bytes]
"""Pixels (uint8, N×H×W or N×H×W×3), table rows (float32, N×columns) or encoded pictures."""

CALIBRATION_SHARE = 1 / 3


@dataclass(frozen=True)
class Samples:
    """`labels` holds class indices or numeric targets; `calibration` marks that split."""

    inputs: Inputs
    labels: Array
    calibration: Array

    @classmethod
    def split(cls, inputs: Inputs, labels: Array, seed: int = 0) -> "Samples":
        """Split classification samples into selection and calibration, class by class."""
        return cls(inputs, labels, stratified_mask(labels, CALIBRATION_SHARE, seed))


def stratified_mask(labels: Array, share: float, seed: int, at_least: int = 0) -> Array:
    """Mark a seeded `share` of each class, and `at_least` so many, but never all of a class."""
    generator = np.random.default_rng(seed)
    mask = np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        rows = generator.permutation(np.flatnonzero(labels == label))
        mask[rows[: min(max(round(share * len(rows)), at_least), len(rows) - 1)]] = True
    return mask


def take(inputs: Inputs, rows: Sequence[int] | Array) -> Inputs:
    if isinstance(inputs, np.ndarray):
        return inputs[np.asarray(rows, dtype=np.intp)]
    return [inputs[int(row)] for row in rows]
