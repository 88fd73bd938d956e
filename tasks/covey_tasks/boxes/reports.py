"""What the commands say of a pool of detectors."""

from collections.abc import Iterable

import numpy as np

from covey_core.arrays import Array
from covey_core.pool import Scored
from covey_selector.boxes.precision import CLASS, CROWD, SCORE, overlaps
from covey_tasks.boxes.answers import USUAL_CONFIDENCE
from covey_tasks.boxes.evaluation import figures_of
from covey_tasks.boxes.stored import Stored
from covey_tasks.remedies import OtherPreprocessing, better_order
from covey_tasks.reporting import PoolReports

_SAME_OBJECT = 0.5
_HOPELESS_AP = 0.02
_NAMELESS = np.arange(6) != CLASS


class BoxReports(PoolReports):
    def describe_members(self, scored: Scored) -> list[dict[str, float]]:
        stored = Stored(scored, len(scored.labels))
        return [figures_of(stored.together([member])) for member in range(len(scored.outputs))]

    def diagnose(
        self, scored: Scored, member: int, options: Iterable[OtherPreprocessing]
    ) -> str | None:
        """Whether its classes are in another order, or it finds nothing that was labelled."""
        stored = Stored(scored)
        said, labels = _named(stored, member).T
        if remedy := next(better_order(said, labels, self.names), None):
            return (
                f"names {np.mean(said == labels):.0%} of the objects that it finds as the labels "
                f"do, but {remedy[0]:.0%} {remedy[1]}"
            )
        if stored.together([member]).ap() < _HOPELESS_AP:
            return (
                "finds almost none of the labelled objects. Check that the labels are for the "
                "upright pictures, that their class names are in order, and that it was added "
                "with the preprocessing that it was trained with."
            )
        return None


def _named(stored: Stored, member: int) -> Array:
    """For each labelled object that the member finds: the class that it says, and the label's."""
    pairs = []
    for found, truth in zip(stored.found(member), stored.truths, strict=True):
        sure, objects = found[found[:, SCORE] >= USUAL_CONFIDENCE], truth[truth[:, CROWD] == 0]
        shared = overlaps(objects * _NAMELESS, sure * _NAMELESS)
        for label, near in zip(objects, shared > _SAME_OBJECT, strict=True):
            if near.any():
                pairs.append((sure[near][sure[near, SCORE].argmax(), CLASS], label[CLASS]))
    return np.array(pairs, int).reshape(-1, 2)
