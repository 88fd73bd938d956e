"""Reading members' scores from an `.npz`, for selection without a pool."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covey_core.arrays import Array, read_npz
from covey_core.datasets.pictures import as_text
from covey_core.errors import BadInput
from covey_core.names import printable
from covey_tasks import Classes, Task

_SUM_TOLERANCE = 0.02  # scores saved as float16, or rounded, sum only nearly to 1


@dataclass(frozen=True)
class ScoreFile:
    probabilities: Array
    labels: Array
    names: list[str]

    @property
    def task(self) -> Task:
        return Classes(tuple(map(str, range(self.probabilities.shape[2]))))


def read_scores(path: Path) -> ScoreFile:
    """`probabilities` (M×N×C), `labels` (N) and optionally `names` (M), all checked."""
    arrays = read_npz(path, ("probabilities", "labels"), ("names",))
    for name, problem in (
        ("probabilities", _probabilities_problem),
        ("labels", _labels_problem),
        ("names", _names_problem),
    ):
        if name in arrays and (cause := problem(arrays[name], arrays["probabilities"].shape)):
            raise BadInput(f"The array '{name}' in {path} {cause}", "bad_scores")
    probabilities = arrays["probabilities"]
    if "names" in arrays:
        names = [printable(name) for name in as_text(arrays["names"])]
    else:
        names = [f"m{i:02}" for i in range(len(probabilities))]
    precision = np.float64 if probabilities.dtype.itemsize > 4 else np.float32
    return ScoreFile(
        np.ascontiguousarray(probabilities, precision),
        arrays["labels"].reshape(-1).astype(np.int64),
        names,
    )


def _probabilities_problem(values: Array, shape: tuple[int, ...]) -> str | None:
    if values.dtype.kind not in "fiub":
        return f"holds {values.dtype}; it must hold numbers."
    if len(shape) != 3 or not values.size or shape[2] < 2:
        return f"has shape {shape}; it must be members × samples × classes, with 2 classes or more."
    for member, scores in enumerate(values):
        if not np.isfinite(scores).all():
            sample = np.isfinite(scores).all(axis=1).argmin()
            found = "NaN" if np.isnan(scores[sample]).any() else "an infinite value"
            return f"holds {found}, first at member {member}, sample {sample}. Score it again."
        sums = scores.sum(axis=1, dtype=np.float64)
        wrong = (np.abs(sums - 1) > _SUM_TOLERANCE) | (scores.min(axis=1) < 0)
        if wrong.any():
            sample = wrong.argmax()
            if np.allclose(sums, 100, rtol=_SUM_TOLERANCE):
                advice = "These look like percentages: divide them by 100."
            elif np.allclose(scores.sum(axis=0, dtype=np.float64), 1, atol=_SUM_TOLERANCE):
                advice = "Its axes look swapped: classes must come last."
            else:
                advice = "If these are logits, apply a softmax over the classes first."
            return (
                f"does not hold probabilities: member {member}, sample {sample} runs from "
                f"{scores[sample].min():.3g} to {scores[sample].max():.3g} and sums to "
                f"{sums[sample]:.3g}. {advice}"
            )
    return None


def _labels_problem(labels: Array, shape: tuple[int, ...]) -> str | None:
    if labels.shape not in ((shape[1],), (shape[1], 1)):
        return (
            f"has shape {labels.shape}, but 'probabilities' has shape {shape}, which as members × "
            f"samples × classes needs {shape[1]} labels, each a class index."
        )
    if labels.dtype.kind not in "fiub":
        return f"holds {labels.dtype}; it must hold class indices from 0 to {shape[2] - 1}."
    wrong = ~np.isin(labels.reshape(-1), np.arange(shape[2]))
    if wrong.any():
        value = labels.reshape(-1)[wrong.argmax()]
        return (
            f"holds {'NaN' if np.isnan(value) else value} at sample {wrong.argmax()}, which is out "
            f"of range: with {shape[2]} classes, labels are whole numbers from 0 to {shape[2] - 1}."
        )
    return None


def _names_problem(names: Array, shape: tuple[int, ...]) -> str | None:
    if names.size != shape[0]:
        return f"has shape {names.shape}; it needs one name for each of the {shape[0]} members."
    if len(set(as_text(names))) < names.size:
        return "names a member twice. Give each member its own name."
    return None
