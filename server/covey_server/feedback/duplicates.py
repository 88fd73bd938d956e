"""Folding an input into an earlier one that shows the same scene."""

import hashlib
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from covey_core.arrays import FEATURES, Array
from covey_core.errors import CoveyError
from covey_selector.novelty import unit
from covey_server.deployments.ranking import Ranking
from covey_tasks.voting import Vote

_REMEMBERED = 512
_SKETCHES_TRIED = 32
_SHADES, _CELLS = 24, 3  # so many cells of two sketches that differ by so much are a change
_LIGHT = 20  # the shades by which a whole sketch may be lighter or darker


class Scene(NamedTuple):
    """What tells one input from another. `direction` is the unit vector of `member`'s features,
    and those within `radius` of it are alike. Features can miss a small door, so the input's
    `sketch` must agree too; it decides alone if no member voted."""

    digest: bytes
    answer: str
    member: int | None = None
    direction: Array | None = None
    radius: float = 0.0
    sketch: Array | None = None


def scene_of(data: bytes, answer: str, votes: list[Vote], ranking: Ranking) -> Scene:
    scene, teacher = Scene(hashlib.sha256(data).digest(), answer), ranking.task.teacher
    if votes:
        member, outputs, _ = votes[0]
        radius = teacher.near(ranking.pool, member) if teacher and FEATURES in outputs else None
        if not radius:
            return scene
        direction = unit(outputs[FEATURES][None])[0]
        scene = scene._replace(member=member, direction=direction, radius=radius)
    with suppress(CoveyError):  # no member has vouched for an input without votes
        return scene._replace(sketch=ranking.kind.display.sketch(data))
    return scene


def look_alike(one: Array, other: Array) -> bool:
    change = one.astype(np.int16) - other
    light = np.clip(change.mean(), -_LIGHT, _LIGHT)
    return bool((np.abs(change - light).max(axis=-1) > _SHADES).sum() < _CELLS)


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
        for number, known in reversed(self._scenes.items()):
            if known.digest == scene.digest:
                return number
            if (known.answer, known.member) == (scene.answer, scene.member):
                alike[number] = known
        numbers = list(alike)
        if alike and scene.direction is not None:
            distances = 1 - np.array([k.direction for k in alike.values()]) @ scene.direction
            numbers = [numbers[i] for i in np.argsort(distances) if distances[i] < scene.radius]
        if scene.sketch is None:
            return numbers[0] if numbers and scene.direction is not None else None
        for number in numbers[:_SKETCHES_TRIED]:
            if (sketch := alike[number].sketch) is not None and look_alike(scene.sketch, sketch):
                return number
        return None
