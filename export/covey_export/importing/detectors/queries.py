"""Readings of detectors that give a box and a score of each class for each query, as DETRs do."""

from typing import NamedTuple

import numpy as np

from covey_core.arrays import Array
from covey_export.importing.detectors.grids import grid_of
from covey_export.importing.detectors.trial import (
    Decoded,
    Nodes,
    Reading,
    Trial,
    are_shares,
    exactly,
)

_CLEARLY_SURER = 1.0  # in logits


class _Pair(NamedTuple):
    logits_name: str
    boxes_name: str
    logits: Array

    @property
    def last_wins(self) -> bool:
        return bool(np.mean(self.logits.argmax(axis=1) == self.logits.shape[1] - 1) > 0.5)

    @property
    def suits_sigmoids(self) -> bool:
        """Whether most queries would then find nothing, as they should."""
        return bool(np.median(self.logits.max(axis=1)) < 0)


def detr(trial: Trial) -> Reading | None:
    """A softmax over the classes and a last column, "no object", which most queries choose."""
    pair = _pair(trial)
    if pair is None or pair.logits.shape[1] < 2:
        return None

    def decode(n: Nodes) -> Decoded:
        chances = n.op("Softmax", n.picture(pair.logits_name), axis=1)
        return n.corners(n.picture(pair.boxes_name)), n.columns(chances, 0, -1)

    classes = pair.logits.shape[1] - 1
    likely = (pair.last_wins and trial.names != classes + 1) or not pair.suits_sigmoids
    return Reading(exactly(classes), likely, decode)


def sigmoids(trial: Trial) -> Reading | None:
    """A sigmoid for each class."""
    pair = _pair(trial)
    if pair is None:
        return None

    def decode(n: Nodes) -> Decoded:
        logits = n.columns(n.picture(pair.logits_name), 0, n.classes)
        return n.corners(n.picture(pair.boxes_name)), n.op("Sigmoid", logits)

    classes = pair.logits.shape[1]
    likely = pair.suits_sigmoids and (trial.names == classes or not pair.last_wins)
    return Reading(exactly(classes), likely, decode)


def rf_detr(trial: Trial) -> Reading | None:
    """Sigmoids, and one spare column. It is the last, unless the classes' ids count from 1."""
    pair, reading = _pair(trial), sigmoids(trial)
    if pair is None or reading is None:
        return None
    first, *_, last = np.resize(pair.logits.max(axis=0), max(2, pair.logits.shape[1]))
    if pair.logits.shape[1] == 1 or last > first + _CLEARLY_SURER:
        return reading  # the last column is in use, so all must be named
    return reading._replace(counts=range(reading.counts.start - 1, reading.counts.stop))


def scored_queries(trial: Trial) -> Reading | None:
    """Ultralytics' earlier RT-DETR: rows of centre and size as shares, and each class's score."""
    name, rows = trial.first
    is_grid = any(grid_of(trial, side) is not None for side in rows.shape)
    if rows.shape[1] < 5 or not len(rows) or is_grid or not are_shares(rows):
        return None
    if (rows[:, -1] % 1 == 0).all():  # those are numbers of classes
        return None

    def decode(n: Nodes) -> Decoded:
        x = n.picture(name)
        return n.corners(n.columns(x, 0, 4)), n.columns(x, 4)

    are_corners = bool((rows[:, 2:4] >= rows[:, :2]).all())
    return Reading(exactly(rows.shape[1] - 4), not are_corners, decode)


def _pair(trial: Trial) -> _Pair | None:
    """Logits, and centres and sizes as shares, in either order."""
    tables = trial.tables
    names = ["logits", "pred_boxes"] if {"logits", "pred_boxes"} <= set(tables) else [*tables][:2]
    for logits_name, boxes_name in (names, names[::-1]) if len(names) == 2 else ():
        logits, boxes = tables[logits_name], tables[boxes_name]
        # Some networks let a centre stray a little from the picture.
        is_boxes = boxes.shape == (len(logits), 4) and np.mean((boxes >= 0) & (boxes <= 1)) > 0.9
        if is_boxes and logits.min() < 0:
            return _Pair(logits_name, boxes_name, logits)
    return None
