"""Labelled samples, and how they are split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.labelled import Inputs
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec

CALIBRATION_SHARE = 1 / 3
_ENOUGH_FOR_95 = 19
_MOST_WITH_FEATURES = 1000

OWN, UPLOADED, DRAWN, CHOSEN = range(4)
"""Where a sample is from: the pool's data, a small upload, or the history's review queue, at
random or for being hard. Only `OWN` and `DRAWN` ones are a fair sample of inputs."""


@dataclass(frozen=True)
class Samples:
    """`labels` has one entry a sample, of any shape: the task says what it means.

    `calibration` marks that split. Near duplicates share a number in `groups`. With `folds`, the
    heads were fitted on these very samples, and their scores come from heads that were fitted
    without the sample's fold. `kind` tags the input kind of encoded inputs, and `origins`
    says where each came from, if not all are `OWN`. `uncorrected` holds the labels as they were
    before the history corrected any, so that a correction can be taken back. `names` holds each
    one's file name or history id, as text.
    """

    inputs: Inputs
    labels: Array
    calibration: Array
    groups: Array | None = None
    folds: Array | None = None
    kind: str = "picture"
    origins: Array | None = None
    uncorrected: Array | None = None
    names: Array | None = None

    @classmethod
    def split(
        cls, inputs: Inputs, labels: Array, seed: int = 0, kind: str = "picture"
    ) -> "Samples":
        """A plain random third calibrates. A split by class would keep the rare classes out of
        it, and the guarantee needs samples that are like new inputs."""
        count = len(labels)
        size = max(round(count * CALIBRATION_SHARE), min(_ENOUGH_FOR_95, count // 2))
        return cls(inputs, labels, np.random.default_rng(seed).permutation(count) < size, kind=kind)


@dataclass(frozen=True)
class Unlabelled:
    """The inputs that a tutor labels, as their hashes and each head's features of them.

    The first `own` came with the training data, and the rest from the history. If the tutor is
    removed, its features of these and of the training samples stay, so that it goes on teaching.
    """

    keys: Sequence[bytes]
    own: int
    features: Mapping[str, Array]
    tutor: str = ""
    tutor_features: Array | None = None


def feature_rows(count: int) -> Array:
    """The samples whose features are stored: all of them, or a fixed random thousand."""
    return np.sort(np.random.default_rng(0).permutation(count)[:_MOST_WITH_FEATURES])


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


def joined(old: Samples, more: Samples, spec: InputSpec) -> Samples:
    """New samples that do not say where they are from choose members, but do not calibrate."""
    added = len(more.labels)
    inputs: Any
    arrays = isinstance(old.inputs, np.ndarray) and isinstance(more.inputs, np.ndarray)
    if arrays and np.shape(old.inputs)[1:] == np.shape(more.inputs)[1:]:
        inputs = np.concatenate([np.asarray(old.inputs), np.asarray(more.inputs)])
    else:
        inputs = [kind_of(spec).samples.as_sent(item, spec) for item in (*old.inputs, *more.inputs)]
    groups = folds = None
    if old.groups is not None:
        groups = np.concatenate([old.groups, old.groups.max() + 1 + np.arange(added)])
    if old.folds is not None:
        folds = np.concatenate([old.folds, np.full(added, -1)])
    calibration = np.concatenate([old.calibration, more.calibration & (more.origins is not None)])
    origins = [
        np.full(len(each.labels), usual, np.int8) if each.origins is None else each.origins
        for each, usual in ((old, OWN), (more, UPLOADED))
    ]
    labels = np.concatenate([old.labels, more.labels])
    first = None if old.uncorrected is None else np.concatenate([old.uncorrected, more.labels])
    names = [np.full(len(s.labels), "") if s.names is None else s.names for s in (old, more)]
    return Samples(
        inputs,
        labels,
        calibration,
        groups,
        folds,
        old.kind,
        np.concatenate(origins),
        first,
        np.concatenate(names),
    )


def unfitted(inputs: Inputs, training: Samples | None, spec: InputSpec) -> Array:
    """The rows that heads were not fitted on. On the others their scores are near perfect."""
    if training is None:
        return np.arange(len(inputs))
    kind = kind_of(spec)
    known = {np.asarray(x).tobytes() for x in training.inputs}
    if isinstance(training.inputs, np.ndarray):  # uploads come encoded
        known |= {
            x
            for item in training.inputs
            if isinstance(x := kind.samples.as_sent(item, spec), bytes)
        }
    stored = (kind.samples.compact(x) if isinstance(x, bytes) else x for x in inputs)
    return np.flatnonzero([np.asarray(x).tobytes() not in known for x in stored])
