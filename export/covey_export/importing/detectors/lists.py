"""Readings of detectors that list their finished boxes, each with a score and a class's number."""

import numpy as np

from covey_core.arrays import Array
from covey_export.importing.detectors.trial import Decoded, Nodes, Reading, Trial, are_shares

_MOST_ROWS = 1000
_MOST_CLASSES = 100_000
_SHARES_UP_TO = 2.0  # boxes that all lie within this are not in pixels


def corner_rows(trial: Trial) -> Reading | None:
    """Rows of corners in pixels, score and class. Rows that hold no box are all 0."""
    name, rows = trial.first
    counts = _counts_of_six(rows)
    if counts is None or not _are_pixels(rows[:, :4]):
        return None

    def decode(n: Nodes) -> Decoded:
        x = n.picture(name)
        return n.shares(n.columns(x, 0, 4)), n.by_class(n.columns(x, 4, 5), n.columns(x, 5))

    return Reading(counts, True, decode)


def centre_rows(trial: Trial) -> Reading | None:
    """Rows of centre and size as shares, score and class."""
    name, rows = trial.first
    counts = _counts_of_six(rows)
    if counts is None or _are_pixels(rows[:, :4]):
        return None

    def decode(n: Nodes) -> Decoded:
        x = n.picture(name)
        return n.corners(n.columns(x, 0, 4)), n.by_class(n.columns(x, 4, 5), n.columns(x, 5))

    return Reading(counts, not _are_corners(rows[:, :4]), decode)


def flat(trial: Trial, score: int, label: int) -> Reading | None:
    """The rows of a whole batch: the picture's index, corners in pixels, and these two columns."""
    name, rows = next(iter(trial.outputs.items()), ("", np.zeros(0)))
    if rows.ndim != 2 or rows.shape[1] != 7:
        return None
    counts = _counts(rows[:, score], rows[:, label])
    if counts is None or (rows[:, 0] % 1).any() or not _are_pixels(rows[:, 1:5]):
        return None

    def decode(n: Nodes) -> Decoded:
        x = n.op("Concat", n.as_float(name), n.floats(np.zeros((1, 7))), axis=0)  # never empty
        scores = n.op("Mul", n.columns(x, score, score + 1), n.equal(n.columns(x, 0, 1), 0))
        return n.shares(n.columns(x, 1, 5)), n.by_class(scores, n.columns(x, label, label + 1))

    return Reading(counts, _are_corners(rows[:, 1:5]), decode)


def paddle_rows(trial: Trial) -> Reading | None:
    """Rows of class, score, and corners in pixels, with no axis for the batch."""
    name, rows = next(iter(trial.outputs.items()), ("", np.zeros(0)))
    if "im_shape" not in trial.inputs or rows.ndim != 2 or rows.shape[1] != 6:
        return None
    counts = _counts(rows[:, 1], rows[:, 0])
    if counts is None or not _are_pixels(rows[:, 2:]):
        return None

    def decode(n: Nodes) -> Decoded:
        x = n.as_float(name)
        return n.shares(n.columns(x, 2)), n.by_class(n.columns(x, 1, 2), n.columns(x, 0, 1))

    # Paddle's YOLOs have this layout too, but other preprocessing and a varying number of rows.
    return Reading(counts, len(rows) == 300, decode)


def separate(trial: Trial, takes_size: bool) -> Reading | None:
    """Corners in pixels, scores and classes, as three outputs. Rows that hold no box have -1."""
    boxes_name, boxes = trial.first
    if boxes.shape[1] != 4 or ("orig_target_sizes" in trial.inputs) != takes_size:
        return None
    lists = {n: v[0] for n, v in trial.outputs.items() if v.shape[1:] == (len(boxes),)}
    scores_name = next((name for name in lists if "score" in name), None)
    labels_name = next((name for name in lists if "class" in name or "label" in name), None)
    if scores_name is None or labels_name is None:
        return None
    found = lists[scores_name] > 0
    counts = _counts(lists[scores_name][found], lists[labels_name][found])
    if counts is None or not _are_pixels(boxes[found]):
        return None

    def decode(n: Nodes) -> Decoded:
        scores = n.op("Relu", n.picture(scores_name))
        return n.shares(n.picture(boxes_name)), n.by_class(scores, n.picture(labels_name))

    return Reading(counts, _are_corners(boxes[found]), decode)


def _counts_of_six(rows: Array) -> range | None:
    if len(rows) > _MOST_ROWS or rows.shape[1] != 6:
        return None
    return _counts(rows[:, 4], rows[:, 5])


def _counts(scores: Array, labels: Array) -> range | None:
    """How many classes there may be, if these can be scores and numbers of classes."""
    if not are_shares(scores) or (labels % 1).any() or labels.max(initial=0) >= _MOST_CLASSES:
        return None
    return range(int(labels.max(initial=0)) + 1, _MOST_CLASSES + 1)


def _are_pixels(boxes: Array) -> bool:
    return not 0 < abs(boxes).max(initial=0) <= _SHARES_UP_TO


def _are_corners(boxes: Array) -> bool:
    return bool((boxes[:, 2:] >= boxes[:, :2]).sum() >= 0.95 * boxes[:, 2:].size)
