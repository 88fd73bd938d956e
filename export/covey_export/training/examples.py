"""A pool's own samples, merged with the labels of its history. An input's content identifies it."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from covey_core.errors import CoveyError
from covey_core.inputs.kinds import kind_of
from covey_core.inputs.specs import InputSpec
from covey_core.pool.samples import CHOSEN, DRAWN, OWN, Samples
from covey_core.retraining import HistoryLabel
from covey_tasks import Task
from covey_tasks.teaching import Teacher


@dataclass(frozen=True)
class Example:
    """One of `Samples`, with its labels as text, which keeps its meaning when classes change."""

    stored: Any
    label: str
    origin: int
    calibrates: bool
    uncorrected: str
    name: str


Examples = dict[bytes, Example]


def teacher_of(task: Task) -> Teacher:
    teacher = task.teacher
    assert teacher is not None
    return teacher


def key_of(stored: Any, spec: InputSpec) -> bytes:
    return hashlib.sha256(msgspec.json.encode(kind_of(spec).samples.as_sent(stored, spec))).digest()


def from_history(labels: Sequence[HistoryLabel], spec: InputSpec) -> Examples:
    """Inputs of another kind, or rows of other columns, are an earlier pool's and left out."""
    kind, examples = kind_of(spec), {}
    for given in labels:
        with suppress(CoveyError):
            if kind.requests.recognises(given.data):
                stored = kind.samples.as_stored(given.data, spec)
                origin = DRAWN if given.fair else CHOSEN
                example = Example(stored, given.label, origin, given.fair, given.label, given.name)
                examples[key_of(stored, spec)] = example
    return examples


def from_samples(samples: Samples | None, task: Task, spec: InputSpec) -> Examples:
    if samples is None:
        return {}
    text = teacher_of(task).text
    origins = np.full(len(samples.labels), OWN) if samples.origins is None else samples.origins
    first = samples.labels if samples.uncorrected is None else samples.uncorrected
    names = [""] * len(first) if samples.names is None else samples.names.tolist()
    return {
        key_of(stored, spec): Example(
            stored,
            text(samples.labels[row]),
            int(origins[row]),
            bool(samples.calibration[row]),
            text(first[row]),
            names[row],
        )
        for row, stored in enumerate(samples.inputs)
    }


def merged(stored: Examples, history: Examples) -> Examples:
    """Labels that an earlier retraining took from the history count only if they are still there.

    A label for one of the pool's own samples corrects it, for as long. New examples come last, so
    that the stored ones keep their files.
    """
    examples = {
        key: replace(example, label=example.uncorrected)
        for key, example in stored.items()
        if example.origin < DRAWN or key in history
    }
    for key, given in history.items():
        is_own = key in examples and examples[key].origin < DRAWN
        examples[key] = replace(examples[key], label=given.label) if is_own else given
    return examples


def as_samples(examples: Iterable[Example], task: Task, spec: InputSpec) -> Samples:
    examples, kind, encode = list(examples), kind_of(spec), teacher_of(task).encode
    stored = [example.stored for example in examples]
    inputs: Any
    if all(isinstance(x, np.ndarray) and x.shape == stored[0].shape for x in stored):
        inputs = np.stack(stored)
    else:
        inputs = [kind.samples.as_sent(x, spec) for x in stored]
    labels = encode([example.label for example in examples])[0]
    calibration = np.array([example.calibrates for example in examples])
    if calibration.all():  # something must be left to choose members by
        calibration[::2] = False
    origins = np.array([example.origin for example in examples], np.int8)
    first = encode([example.uncorrected for example in examples])[0]
    uncorrected = None if np.array_equal(first, labels) else first
    names = np.array([example.name for example in examples])
    return Samples(inputs, labels, calibration, None, None, kind.tag, origins, uncorrected, names)
