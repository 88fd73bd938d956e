"""Ordering detectors by the AP of their fused boxes."""

from collections.abc import Callable, Sequence

import numpy as np

from covey_selector.arrays import Array
from covey_selector.boxes.fusion import Scale, fuse
from covey_selector.boxes.precision import Matched, resamples
from covey_selector.search.choice import Selection, Size, check_choice, random_order

BOX_METHODS = ("fused-ap", "accuracy", "random")
_RESAMPLES = 30
_ALONE = "Fusing does not clearly beat the best member, so it answers alone, on all spare devices."


def fused(found: Sequence[Sequence[Array]], scales: Sequence[Scale], knows: Array) -> list[Array]:
    """Each picture's merged boxes, from each member's boxes in each picture."""
    return [
        fuse([scale(boxes) for scale, boxes in zip(scales, picture, strict=True)], knows)[0]
        for picture in zip(*found, strict=True)
    ]


def select_detectors(
    together: Callable[[Sequence[int]], Matched],
    members: int,
    pictures: int,
    k: Size,
    method: str,
    seed: int = 0,
    tolerance: float | None = None,
) -> Selection:
    """`together` scores a set of members. `fused-ap` adds whichever leaves the best fusion.

    `auto` takes the fewest whose AP is within `tolerance` of the best, or else within one
    standard error of the difference. A weak member drags a strong one down, so that is often one.
    """
    size = check_choice(members, k, method, BOX_METHODS)
    order = random_order(members, seed) if method == "random" else []
    while left := [member for member in range(members) if member not in order]:
        before = order if method == "fused-ap" else []
        order.append(max(left, key=lambda member: together(sorted([*before, member])).ap()))
    if size is not None or members == 1:
        return Selection(method, tuple(order), size or 1)
    steps = [together(sorted(order[:n])) for n in range(1, members + 1)]
    best, draws = max(steps, key=Matched.ap), resamples(pictures, _RESAMPLES, seed)

    def enough(step: Matched) -> bool:
        if step is best or tolerance is not None:
            return best.ap() - step.ap() <= (tolerance or 0)
        return bool(best.ap() - step.ap() <= np.std([best.ap(w) - step.ap(w) for w in draws]))

    size = next(n for n, step in enumerate(steps, 1) if enough(step))
    alone = _ALONE if size == 1 and method != "random" else ""
    return Selection(method, tuple(order), size, alone=alone)
