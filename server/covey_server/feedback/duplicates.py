"""Folding an input into an earlier one that shows the same scene."""

import hashlib
from collections import OrderedDict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from covey_core.arrays import FEATURES, Array
from covey_selector.novelty import unit
from covey_server.deployments.ranking import Ranking
from covey_tasks.voting import Vote

_REMEMBERED = 512


class Scene(NamedTuple):
    """What tells one input from another. `direction` is the unit vector of `member`'s features,
    and those within `radius` of it are alike."""

    digest: bytes
    answer: str
    member: int | None = None
    direction: Array | None = None
    radius: float = 0.0


def scene_of(data: bytes, answer: str, votes: list[Vote], ranking: Ranking) -> Scene:
    digest, teacher = hashlib.sha256(data).digest(), ranking.task.teacher()
    if votes and teacher and FEATURES in votes[0].outputs:
        member, outputs, _ = votes[0]
        if radius := teacher.near(ranking.pool, member):
            return Scene(digest, answer, member, unit(outputs[FEATURES][None])[0], radius)
    return Scene(digest, answer)


class NearDuplicates:
    """The latest scenes of one pool version, by the id of the answer that opened each."""

    def __init__(self) -> None:
        self._scenes: OrderedDict[int, Scene] = OrderedDict()
        self._version = ""

    def fold(self, number: int, scene: Scene, version: str) -> int | None:
        """The id of the earlier answer that this one repeats. If none does, it opens a scene."""
        if version != self._version:
            self._scenes.clear()
            self._version = version
        found = self._match(scene)
        if found is None:
            self._scenes[number] = scene
            if len(self._scenes) > _REMEMBERED:
                self._scenes.popitem(last=False)
        else:
            self._scenes.move_to_end(found)
        return found

    def forget(self, numbers: Collection[int]) -> None:
        for number in numbers:
            self._scenes.pop(number, None)

    def _match(self, scene: Scene) -> int | None:
        alike = {}
        for number, known in self._scenes.items():
            if known.digest == scene.digest:
                return number
            if (known.answer, known.member) == (scene.answer, scene.member):
                alike[number] = known.direction
        if not alike or scene.direction is None:
            return None
        distances = 1 - np.array(list(alike.values())) @ scene.direction
        return list(alike)[distances.argmin()] if distances.min() < scene.radius else None
