"""One deployment's rows of the history: adding, finding and removing them.

An id is the time of its answer in microseconds. `shown` is the label, or else what was `said`.
Where a task takes no labels, both list what the answer found.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Row, Select, delete, func, insert, select

from covey_core.errors import BadInput, NotFound
from covey_server.storage.schema import HISTORY
from covey_server.storage.store import Store

_SHOWN = [column for column in HISTORY.c if column.name != "input"]
_MOST_COUNTED = 10_000


class Queue(IntEnum):
    FOLDED = 0  # a near duplicate of the answer that its `scene` names
    RANKED = 1
    RANDOM = 2


class Verdict(IntEnum):
    NONE = 0
    LABELLED = 1
    OTHER = 2  # none of the classes


@dataclass(frozen=True)
class Filter:
    """Times are Unix times."""

    since: float | None = None
    until: float | None = None
    label: str | None = None
    unfamiliar: bool | None = None
    labelled: bool | None = None
    scene: int | None = None
    finding: str | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        c, found = HISTORY.c, []
        if self.since is not None:
            found.append(c.id >= int(self.since * 1e6))
        if self.until is not None:
            found.append(c.id < int(self.until * 1e6))
        if self.label is not None:
            found.append(c.shown == self.label)
        if self.unfamiliar is not None:
            found.append(c.unfamiliar == self.unfamiliar)
        if self.labelled is not None:
            verdicts = [Verdict.LABELLED, Verdict.OTHER] if self.labelled else [Verdict.NONE]
            found.append(c.verdict.in_(list(map(int, verdicts))))
        if self.scene is not None:
            found.append(c.scene == self.scene)
        if self.finding is not None:
            found.append(c.shown.icontains(listed([self.finding]), autoescape=True))
        return found


class Kept:
    """Within one transaction."""

    def __init__(self, store: Store, deployment: str) -> None:
        self.execute = store.connection.execute
        self.own = HISTORY.c.deployment == deployment

    def query(self, *conditions: ColumnElement[bool]) -> Select[Any]:
        return select(*_SHOWN).where(self.own, *conditions)

    def add(self, rows: Sequence[dict[str, Any]]) -> None:
        self.execute(insert(HISTORY), list(rows))

    def totals(self) -> tuple[int, int, int]:
        """The count, the bytes and the last id."""
        c = HISTORY.c
        found = self.execute(select(func.count(), func.sum(c.size), func.max(c.id)).where(self.own))
        count, size, last = (int(value or 0) for value in found.one())
        return count, size, last

    def count(self, *conditions: ColumnElement[bool]) -> int:
        """Up to ten thousand, so that it stays quick."""
        some = select(HISTORY.c.id).where(self.own, *conditions).limit(_MOST_COUNTED).subquery()
        return int(self.execute(select(func.count()).select_from(some)).scalar_one())

    def one(self, number: int) -> Row[Any]:
        found = self.execute(select(HISTORY).where(self.own, HISTORY.c.id == number)).first()
        if found is None:
            raise no_such(number)
        return found

    def page(self, only: Filter, before: int | None, limit: int) -> Sequence[Row[Any]]:
        older = [] if before is None else [HISTORY.c.id < before]
        query = self.query(*only.conditions(), *older).order_by(HISTORY.c.id.desc())
        return self.execute(query.limit(limit)).all()

    def least_useful(self, before: int, limit: int) -> Sequence[Any]:
        """Never a labelled one."""
        c = HISTORY.c
        # `+ 0` keeps the database from choosing the index on the id.
        query = select(c.id, c.size).where(
            self.own, c.verdict == int(Verdict.NONE), c.id + 0 < before
        )
        return self.execute(query.order_by(c.worth, c.id).limit(limit)).all()

    def remove(self, numbers: Sequence[int]) -> None:
        for start in range(0, len(numbers), 500):
            self.execute(delete(HISTORY).where(HISTORY.c.id.in_(numbers[start : start + 500])))

    def view(self, row: Row[Any]) -> dict[str, Any]:
        return {
            "id": str(row.id),
            "time": row.id / 1e6,
            "label": row.shown if row.verdict == Verdict.LABELLED else None,
            "other": row.verdict == Verdict.OTHER,
            "right": row.was_right,
            "unfamiliar": row.unfamiliar,
            "random": row.queue == Queue.RANDOM,
            "priority": None if row.queue == Queue.RANDOM else row.priority,
            "similar": self.count(HISTORY.c.scene == row.id) if row.queue == Queue.RANKED else 0,
            "pool": row.pool,
            "answer": msgspec.Raw(row.answer),
        }


def listed(names: Iterable[str]) -> str:
    return "".join(f"\n{name}\n" for name in names)


def number_of(text: object) -> int:
    text = str(text).strip()
    if not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise BadInput(f"{text[:40]!r} is not the id of an answer, which is a number.", "bad_id")
    return int(text)


def no_such(number: int) -> NotFound:
    return NotFound(
        f"This pool's history has no answer {number}. It may be another pool's, or have been "
        "dropped for room.",
        "unknown_id",
    )
