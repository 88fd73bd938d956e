"""Readings of detectors that give a candidate for each cell of their grids, as YOLOs do."""

import math
from collections.abc import Sequence

import numpy as np

from covey_core.arrays import Array
from covey_export.importing.detectors.trial import (
    Decoded,
    Nodes,
    Reading,
    Trial,
    are_shares,
    exactly,
    in_pixels,
)

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))


def yolov5(trial: Trial) -> Reading | None:
    """Rows of centre and size in pixels, objectness and classes, for three anchors a cell."""
    name, rows = trial.first
    if not (_has_scores(rows, 5) and in_pixels(rows)):
        return None

    def decode(n: Nodes) -> Decoded:
        x = n.picture(name)
        return n.shares(n.corners(n.columns(x, 0, 4))), _times_objectness(n, x)

    return Reading(exactly(rows.shape[1] - 5), grid_of(trial, len(rows) / 3) is not None, decode)


def yolov8(trial: Trial) -> Reading | None:
    """A column for each cell: centre and size in pixels, and classes. Some tools transpose it."""
    name, table = trial.first
    is_wide = grid_of(trial, len(table)) is None and len(table) < table.shape[1]
    rows = table.T if is_wide else table
    if not (_has_scores(rows, 4) and in_pixels(rows)):
        return None

    def decode(n: Nodes) -> Decoded:
        x = n.op("Transpose", n.picture(name), perm=[1, 0]) if is_wide else n.picture(name)
        return n.shares(n.corners(n.columns(x, 0, 4))), n.columns(x, 4)

    likely = is_wide and grid_of(trial, len(rows)) is not None
    return Reading(exactly(rows.shape[1] - 4), likely, decode)


def yolox(trial: Trial) -> Reading | None:
    """As YOLOv5's, but with an offset from the cell and a log of the size, both in strides."""
    if decoded := yolov5(trial):  # exported with --decode_in_inference
        return decoded._replace(likely=False)
    name, rows = trial.first
    grid = grid_of(trial, len(rows))
    if grid is None or not _has_scores(rows, 5):
        return None

    def decode(n: Nodes) -> Decoded:
        x = n.picture(name)
        centres = n.by("Add", n.columns(x, 0, 2), grid[:, :2])
        sizes = n.op("Exp", n.by("Min", n.columns(x, 2, 4), 20))
        pixels = n.by("Mul", n.op("Concat", centres, sizes, axis=1), grid[:, 2:])
        return n.shares(n.corners(pixels)), _times_objectness(n, x)

    return Reading(exactly(rows.shape[1] - 5), True, decode)


def yolo_nas(trial: Trial) -> Reading | None:
    """One table of corners in pixels, and one of classes."""
    if len(trial.tables) != 2:
        return None
    (corners_name, corners), (scores_name, scores) = trial.tables.items()
    if corners.shape != (len(scores), 4) or not are_shares(scores) or np.median(corners) < 4:
        return None

    def decode(n: Nodes) -> Decoded:
        return n.shares(n.picture(corners_name)), n.picture(scores_name)

    are_corners = bool((corners[:, 2:] >= corners[:, :2]).all())
    return Reading(exactly(scores.shape[1]), are_corners, decode)


def grid_of(trial: Trial, cells: float) -> Array | None:
    """The column, row and stride of each cell, if some usual grids have so many in all."""
    for strides in _STRIDES:
        sides = _sides(trial, strides)
        if sum(rows * columns for _, rows, columns in sides) == cells:
            return np.array([(x, y, s) for s, h, w in sides for y in range(h) for x in range(w)])
    return None


def _sides(trial: Trial, strides: Sequence[int]) -> list[tuple[int, int, int]]:
    return [(s, math.ceil(trial.height / s), math.ceil(trial.width / s)) for s in strides]


def _has_scores(rows: Array, before: int) -> bool:
    return rows.shape[1] > before and len(rows) > 0 and are_shares(rows[:, 4:])


def _times_objectness(n: Nodes, x: str) -> str:
    return n.op("Mul", n.columns(x, 5), n.columns(x, 4, 5))
