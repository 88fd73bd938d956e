"""From members' outputs to boxes in shares of the upright picture, and what a pool's scores say."""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeVar, cast

import numpy as np

from covey_core.arrays import Array
from covey_core.datasets.boxes.labels import size_of, true_boxes
from covey_core.inputs.base import Geometry
from covey_core.inputs.picture.fitting import geometry_of
from covey_core.inputs.specs import PictureSpec
from covey_core.pool import Scored
from covey_selector.boxes.fusion import Scale
from covey_selector.boxes.precision import SCORE, Matched
from covey_selector.boxes.selection import fused

BOXES = "boxes"
MOST_PICTURES = 500  # that choose members and fit scales: a coordinator must start soon

Value = TypeVar("Value")


def placed(rows: Array, geometry: Geometry) -> Array:
    """A member's rows, less the empty ones and those that lie wholly in the padding."""
    left, top, right, bottom, width, height = geometry
    boxes = rows[rows[:, SCORE] > 0].astype(float)
    scale = ((right - left) / width, (bottom - top) / height) * 2
    boxes[:, :4] = (boxes[:, :4] * scale + (left / width, top / height) * 2).clip(0, 1)
    kept: Array = boxes[(boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])]
    return kept


def known(summaries: Array) -> Array:
    """Which classes a member can find at all, from its first output."""
    return summaries[..., :-4] >= 0


class Stored:
    """Results are remembered by content: selecting, describing and healing ask for the same."""

    def __init__(self, scored: Scored, most: int = MOST_PICTURES) -> None:
        count = len(scored.labels)
        rows = np.sort(np.random.default_rng(0).permutation(count)[:most])
        self._labels, self._rows = scored.labels[rows], scored.extras[BOXES][:, rows]
        self._specs, self.knows = scored.specs, known(scored.outputs[:, 0])
        self.truths = list(map(true_boxes, self._labels))
        labels = hashlib.sha256(self._labels.tobytes()).digest()
        self._keys = [
            (labels, hashlib.sha256(rows.tobytes()).digest(), knows.tobytes(), spec)
            for rows, knows, spec in zip(self._rows, self.knows, self._specs, strict=True)
        ]

    def found(self, member: int) -> list[Array]:
        spec = self._specs[member]
        assert isinstance(spec, PictureSpec)
        pairs = zip(self._rows[member], map(size_of, self._labels), strict=True)
        return [placed(rows, geometry_of(size, spec)) for rows, size in pairs]

    def scale(self, member: int) -> Scale:
        return self._once("scale", [member], lambda: Scale.fit(self.together([member])))

    def together(self, members: Sequence[int]) -> Matched:
        def matched() -> Matched:
            found = list(map(self.found, members))
            if len(members) == 1:
                return Matched.of(found[0], self.truths)
            scales = list(map(self.scale, members))
            return Matched.of(fused(found, scales, self.knows[list(members)]), self.truths)

        return self._once("matched", members, matched)

    def _once(self, what: str, members: Sequence[int], work: Callable[[], Value]) -> Value:
        results = _results_of(frozenset(self._keys[member] for member in members))
        if what not in results:
            results[what] = work()
        return cast(Value, results[what])


@lru_cache(maxsize=64)
def _results_of(members: frozenset[object]) -> dict[str, object]:
    """What has been worked out for these members, which the caller adds to."""
    return {}
