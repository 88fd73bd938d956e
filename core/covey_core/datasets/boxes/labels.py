"""Boxes as label files give them, and as a pool keeps them.

A picture's label is rows of six numbers. The first holds its upright width and height. Each other
holds corners as shares of those, 1 for a region that counts neither way, and a class, or -1 as
padding.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from covey_core.arrays import Array
from covey_core.class_names import loose
from covey_core.errors import BadInput

# Pascal VOC and Darknet have other words than COCO for the same things.
_SYNONYMS = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
}


class Box(NamedTuple):
    name: str
    corners: Sequence[float]
    ignored: bool = False


@dataclass
class Marked:
    """One picture's boxes, in a frame of this `size`: (1, 1) for shares, None for its pixels.

    `owner` is the picture's name as the labels give it. `faults` says which boxes were passed over.
    """

    picture: Path
    size: tuple[float, float] | None
    boxes: list[Box] = field(default_factory=list)
    owner: str = ""
    faults: list[str] = field(default_factory=list)
    mended: list[str] = field(default_factory=list)

    def add(self, place: str, name: str, corners: Sequence[float], ignored: bool = False) -> None:
        """No `corners` means that they could not be read."""
        if not corners:
            self.faults.append(f"{place}, has no box: it needs four numbers.")
            return
        left, right = sorted(corners[::2])
        top, bottom = sorted(corners[1::2])
        width, height = self.size or (math.inf, math.inf)
        if left >= width or top >= height or min(right, bottom) < 0:
            self.faults.append(f"{place}, lies outside the picture.")
            return
        if [left, top] != list(corners[:2]):
            self.mended.append(f"{place}, had its corners reversed.")
        self.boxes.append(Box(name, [left, top, right, bottom], ignored))


@dataclass(frozen=True)
class BoxLabels:
    packed: Array

    @classmethod
    def pack(
        cls, sizes: Sequence[tuple[int, int]], boxes: Sequence[Sequence[Sequence[float]]]
    ) -> "BoxLabels":
        packed = np.full((len(sizes), 1 + max(map(len, boxes)), 6), -1, np.float32)
        for label, size, rows in zip(packed, sizes, boxes, strict=True):
            label[0, :2], label[1 : 1 + len(rows)] = size, np.reshape(rows, (-1, 6))
        return cls(packed)

    def among(self, names: Sequence[str]) -> Array:
        return self.numbers()

    def numbers(self) -> Array:
        raise BadInput("These labels are boxes, which only a pool of detectors can use.")


def size_of(label: Array) -> tuple[int, int]:
    return int(label[0, 0]), int(label[0, 1])


def true_boxes(label: Array) -> Array:
    boxes: Array = label[label[:, 5] >= 0].astype(float)
    return boxes


def places_among(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The index in `classes` of each name, or -1. An exact match comes before a loose one."""
    exact = {name: index for index, name in enumerate(classes)}
    similar = {_plain(name): index for index, name in reversed(list(enumerate(classes)))}
    return [exact.get(name, similar.get(_plain(name), -1)) for name in names]


def _plain(name: str) -> str:
    joined = loose(name).replace(" ", "")
    return _SYNONYMS.get(joined, joined)
