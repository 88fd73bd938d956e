"""Finding members that answer alike, so that a vote of them is no better than one of them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from covey_selector.arrays import Array

_SAME = 1e-5
_LEAST_AGREEMENT = 0.95
# Members that differ only in seed lie about half their doubt apart; an int8 copy, about a tenth.
_SHARE_OF_DOUBT = 0.2
_MOST_SAMPLES = 2000
_GLANCE = 8


def duplicate_warnings(probabilities: Array, names: Sequence[str]) -> list[str]:
    """One sentence for each group of duplicate or near-duplicate members. Scores are M×N×C.

    Near duplicates give the same label on 95% of the samples, and their probabilities lie close
    beside their own doubt. Agreement alone would accuse any two accurate members.
    """
    sample = probabilities[:, :: -(-probabilities.shape[1] // _MOST_SAMPLES)]
    labels = sample.argmax(axis=2)
    doubt = 1 - sample.max(axis=2).mean(axis=1, dtype=np.float64)

    def same(a: int, b: int) -> bool:
        return bool(
            np.abs(sample[a, :_GLANCE] - sample[b, :_GLANCE]).max() <= _SAME
            and np.abs(probabilities[a] - probabilities[b]).max() <= _SAME
        )

    def near(a: int, b: int) -> bool:
        if (labels[a] == labels[b]).mean() < _LEAST_AGREEMENT:
            return False
        distance = np.abs(sample[a] - sample[b]).sum(axis=1, dtype=np.float64).mean() / 2
        return bool(distance <= _SHARE_OF_DOUBT * min(doubt[a], doubt[b]) + _SAME)

    copies = _groups(range(len(names)), same)
    warnings = [
        f"{_listed([names[i] for i in group])} are duplicates: they give the same probabilities "
        "on every sample, so a vote gains nothing from more than one."
        for group in copies
        if len(group) > 1
    ]
    for group in _groups([group[0] for group in copies], near):
        if len(group) > 1:
            agreement = (labels[group] == labels[group[0]]).mean(axis=1).min()
            warnings.append(
                f"{_listed([names[i] for i in group])} are near duplicates: they give the same "
                f"label on {agreement:.1%} of samples, with close probabilities, so a vote gains "
                "little from more than one."
            )
    return warnings


def _groups(members: Iterable[int], alike: Callable[[int, int], bool]) -> list[list[int]]:
    """Each member joins the first group whose first member it is like."""
    groups: list[list[int]] = []
    for member in members:
        for group in groups:
            if alike(group[0], member):
                group.append(member)
                break
        else:
            groups.append([member])
    return groups


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"
