"""What an untaught pool does in place of answering: it keeps varied inputs, to be labelled."""

import asyncio
import hashlib
import time
from dataclasses import dataclass, field
from typing import Any

from covey_core.arrays import Array
from covey_core.inputs.base import Item
from covey_server.deployments.ranking import Ranking
from covey_server.feedback.duplicates import look_alike
from covey_server.feedback.history import History
from covey_tasks.answers import Answer

_COPIES = 12  # of one look, so that a scene with two looks has enough of each to label
_COPIES_AT_ONCE = 4
_GAP_GROWTH = 1.5  # from one second
_REMEMBERED = 256
_NO_VOTE: dict[str, Any] = {
    **dict.fromkeys(("label", "index", "confidence", "entropy", "disagreement")),
    **dict.fromkeys(("unfamiliar", "novelty", "sure", "id")),
    **{"probabilities": (), "voters": (), "missing": (), "generation": 0, "degraded": False},
}


@dataclass
class _Look:
    """`kept` has the id of each copy by its digest, and `next_copy` is a monotonic time."""

    sketch: Array | None
    kept: dict[bytes, str] = field(default_factory=dict)
    next_copy: float = 0.0


class Looks:
    """The latest looks, the most recent first."""

    def __init__(self) -> None:
        self._looks: list[_Look] = []

    def repeated(self, digest: bytes, sketch: Array | None, now: float) -> str | None:
        """The id of a kept input that stands for this one; None if this one is worth keeping."""
        look = self._find(digest, sketch)
        self._looks = [look, *(each for each in self._looks if each is not look)][:_REMEMBERED]
        if digest in look.kept:
            return look.kept[digest]
        if len(look.kept) >= _COPIES or now < look.next_copy:
            return next(reversed(look.kept.values()))
        return None

    def note_kept(self, digest: bytes, number: str, now: float) -> None:
        """Call this straight after `repeated`. Copies of a look are taken further and further
        apart, so that they differ as much as the look allows."""
        look = self._looks[0]
        look.kept[digest] = number
        if len(look.kept) >= _COPIES_AT_ONCE:
            look.next_copy = now + _GAP_GROWTH ** (len(look.kept) - _COPIES_AT_ONCE)

    def _find(self, digest: bytes, sketch: Array | None) -> _Look:
        for look in self._looks:
            if digest in look.kept:
                return look
        for look in self._looks:
            if sketch is not None and look.sketch is not None and look_alike(sketch, look.sketch):
                return look
        return _Look(sketch)


class Collector:
    def __init__(self, history: History) -> None:
        self._history = history
        self._looks = Looks()
        self._removals = history.removals

    async def take(self, item: Item, ranking: Ranking, keep: bool) -> Answer:
        """An answer with no label. Its id is the input's, or that of a kept one just like it."""
        answer: Answer = _NO_VOTE.copy()  # type: ignore[assignment]
        if not keep:
            return answer
        data, sketch = await asyncio.to_thread(_describe, item, ranking)
        if self._removals != self._history.removals:  # an id that it knows may be gone
            self._looks, self._removals = Looks(), self._history.removals
        digest, now = hashlib.sha256(data).digest(), time.monotonic()
        answer["id"] = self._looks.repeated(digest, sketch, now)
        if answer["id"] is None:
            self._history.keep(data, ranking, answer, votes=[])
            if number := answer["id"]:
                self._looks.note_kept(digest, number, now)
        return answer


def _describe(item: Item, ranking: Ranking) -> tuple[bytes, Array | None]:
    kind: Any = ranking.kind
    data = item if isinstance(item, bytes) else kind.samples.as_sent(item, ranking.pool.input)
    return data, kind.display.sketch(data)
