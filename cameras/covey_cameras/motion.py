"""Telling whether a frame differs enough from the last one to be worth an answer."""

import math

import numpy as np

from covey_cameras.sources.stream import Frame
from covey_core.arrays import Array

_STILL_SECONDS = 60.0
_CHANGED_GREY = 20


class Motion:
    """Whether `share` of the picture has changed since the last frame that was answered.

    One frame a minute passes regardless, so that a wrong answer does not stand for ever.
    """

    def __init__(self, share: float) -> None:
        self._share = share
        self._grey: Array = np.zeros(())
        self._last: tuple[Array, float] = (self._grey, -math.inf)

    def moved(self, frame: Frame) -> bool:
        if not self._share:
            return True
        small = frame.picture.reformat(160, 120, "gray", interpolation="AREA")
        self._grey, (before, then) = small.to_ndarray().astype(np.int16), self._last
        changed = np.mean(np.abs(self._grey - before) > _CHANGED_GREY)
        return bool(changed >= self._share or frame.arrived - then > _STILL_SECONDS)

    def answered(self, frame: Frame) -> None:
        self._last = (self._grey, frame.arrived)

    def forget(self) -> None:
        self._last = (self._grey, -math.inf)
