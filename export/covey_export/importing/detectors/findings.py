"""What a detector's sure boxes lie on, whatever it calls them."""

import numpy as np

from covey_core.arrays import Array
from covey_selector.boxes.precision import CLASS, CROWD, SCORE, overlaps
from covey_tasks.boxes.shown import USUAL_CONFIDENCE
from covey_tasks.boxes.stored import Stored

_SAME_OBJECT = 0.5
_NAMELESS = np.arange(6) != CLASS


def named(stored: Stored, member: int) -> Array:
    """For each labelled object that the member finds: the class that it says, and the label's."""
    pairs = []
    for found, truth in zip(stored.found(member), stored.truths, strict=True):
        sure, objects = found[found[:, SCORE] >= USUAL_CONFIDENCE], truth[truth[:, CROWD] == 0]
        shared = overlaps(objects * _NAMELESS, sure * _NAMELESS)
        for label, near in zip(objects, shared > _SAME_OBJECT, strict=True):
            if near.any():
                pairs.append((sure[near][sure[near, SCORE].argmax(), CLASS], label[CLASS]))
    return np.array(pairs, int).reshape(-1, 2)
