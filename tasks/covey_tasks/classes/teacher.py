"""Labelling a classifier's answers."""

import heapq
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from covey_core.arrays import Array
from covey_core.class_names import UnknownClass, loose, places_in
from covey_core.errors import BadInput
from covey_core.pool import Pool
from covey_core.text import some
from covey_selector.classes.voting import vote_labels
from covey_tasks.classes.answers import ClassAnswer
from covey_tasks.classes.familiarity import remembered
from covey_tasks.teaching import UsedLabels

_LONGEST_NAME = 100
_MOST_NEW = 1000
_WORDNET_ID = re.compile(r"n\d{8} ")
_NEAR_SHARE = 0.3  # of the usual distance from a known sample to the nearest other


def _caseless(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class ClassTeacher:
    merit_name: str | None = None

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def offered(self, used: UsedLabels) -> list[str]:
        return list(dict.fromkeys([*self._names, *used()]))

    def parse(self, value: str, used: UsedLabels, new: bool) -> str:
        known = self.offered(used)
        name = " ".join(unicodedata.normalize("NFC", value).split())
        # Case never makes a class new. Other spacing or separators do, if the user says so.
        for spelling in (str, _caseless) if new else (str, _caseless, loose):
            found = [each for each in known if spelling(each) == spelling(value)]
            if len(found) == 1:
                return found[0]
        if not new:
            hint = ""
            with suppress(BadInput):
                meant = known[places_in([value], known)[0]]
                if _WORDNET_ID.match(meant):  # the commas of such a class part its synonyms
                    return meant
                hint = f" Did you mean {meant!r}?"
            raise UnknownClass(
                f"The class {name[:_LONGEST_NAME]!r} is not among {some(known)}.{hint} To add it, "
                'say that it is new: --new, or "new": true in JSON.'
            )
        if not loose(name) or len(name) > _LONGEST_NAME or not name.isprintable():
            raise BadInput(
                f"{name[:40]!r} is no class name: use 1 to {_LONGEST_NAME} printable characters.",
                "bad_name",
            )
        if len(known) - len(self._names) >= _MOST_NEW:
            raise BadInput(f"There are {_MOST_NEW} new classes already. Retrain first.")
        return name

    def text(self, label: Array) -> str:
        return self._names[int(label)]

    def encode(self, texts: Sequence[str]) -> tuple[Array, Array]:
        index = {name: place for place, name in enumerate(self._names)}
        labels = np.array([index.get(text, -1) for text in texts], np.int64)
        return labels, labels >= 0

    def is_right(self, answer: ClassAnswer, text: str) -> bool:
        return bool(answer.get("label") == text)

    def merits(
        self, pool: Pool, members: Sequence[int], outputs: Array, texts: Sequence[str]
    ) -> tuple[Array, list[str]]:
        said = [self._names[index] for index in vote_labels(outputs).tolist()]
        own = set(self._names)  # another pool's label may be spelt otherwise
        right = [
            answer == label if label in own else loose(answer) == loose(label)
            for answer, label in zip(said, texts, strict=True)
        ]
        return np.array(right, float), said

    def priority(self, answer: ClassAnswer) -> float:
        first, second = heapq.nlargest(2, [*answer["probabilities"], 0.0])
        doubts = min(answer["disagreement"], 1) + bool(answer["unfamiliar"])
        return float(1 - (first - second) + 0.25 * doubts + (answer.get("sure") is False))

    def near(self, pool: Pool, member: int) -> float | None:
        found = remembered(pool, member)
        return _NEAR_SHARE * found.spacing if found else None
