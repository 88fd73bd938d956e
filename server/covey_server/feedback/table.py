"""One deployment's rows of the history: adding, finding and removing them.

An id is the time of its answer in microseconds. The column `said` holds the answer, and `shown`
holds the label or else the answer. Where a task takes no labels, both list what the answer found.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Row, delete, exists, func, insert, select, update

from covey_core.errors import BadInput, NotFound
from covey_server.storage.schema import HISTORY
from covey_server.storage.store import Store

_SMALL_COLUMNS = [column for column in HISTORY.c if column.name not in ("input", "features")]
_MOST_COUNTED = 10_000
_IN_A_SCENE = HISTORY.c.scene.is_not(None)

FOLDED_WORTH = -1.0  # below any other, so near duplicates are the first to make room

UNINDEXED_ID = HISTORY.c.id + 0
"""Keeps the database from choosing an index for the id's sake, where another is far quicker."""


class Queue(IntEnum):
    FOLDED = 0  # a near duplicate of the answer that its `scene` names
    RANKED = 1
    RANDOM = 2
    LOOK = 3  # a further look at the object that its `scene` names, whose label it shares


class LabelState(IntEnum):
    NONE = 0
    LABELLED = 1
    OTHER = 2  # none of the classes


UNLABELLED = HISTORY.c.verdict == int(LabelState.NONE)
REVIEWED = HISTORY.c.verdict.in_([int(LabelState.LABELLED), int(LabelState.OTHER)])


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

    def conditions(self, time: ColumnElement[int] = HISTORY.c.id) -> list[ColumnElement[bool]]:
        c, found = HISTORY.c, []
        if self.since is not None:
            found.append(time >= int(self.since * 1e6))
        if self.until is not None:
            found.append(time < int(self.until * 1e6))
        if self.label is not None:
            found.append(c.shown == self.label)
        if self.unfamiliar is not None:
            found.append(c.unfamiliar == self.unfamiliar)
        if self.labelled is not None:
            found.append(REVIEWED if self.labelled else UNLABELLED)
        if self.scene is not None:
            found.append(c.scene == self.scene)
        if self.finding is not None:
            found.append(c.shown.icontains(listed([self.finding]), autoescape=True))
        return found


class HistoryTable:
    """One deployment's rows, within one transaction."""

    def __init__(self, store: Store, deployment: str) -> None:
        self.execute = store.connection.execute
        self.own = HISTORY.c.deployment == deployment

    def first(
        self, conditions: Sequence[ColumnElement[bool]], order: Sequence[Any], limit: int
    ) -> list[Row[Any]]:
        """The rows that come highest in this order. An index alone finds their ids first."""
        query = select(HISTORY.c.id).where(self.own, *conditions).limit(limit)
        numbers = self.execute(query.order_by(*(by.desc() for by in order))).scalars().all()
        rows = {
            row.id: row
            for row in self.execute(select(*_SMALL_COLUMNS).where(HISTORY.c.id.in_(numbers)))
        }
        return [rows[number] for number in numbers]

    def add(self, rows: Sequence[dict[str, Any]]) -> None:
        self.execute(insert(HISTORY), list(rows))
        if scenes := {row["scene"] for row in rows if row.get("scene")}:
            self.unfold_orphans(HISTORY.c.scene.in_(scenes))  # their first may have made room
        if objects := {row["scene"] for row in rows if row.get("queue") == Queue.LOOK}:
            labelled = select(HISTORY).where(self.own, REVIEWED, HISTORY.c.id.in_(objects))
            for first in self.execute(labelled).all():
                self.share_label(first)

    def share_label(self, row: Row[Any]) -> None:
        """Give the row's label, or its lack of one, to the other looks at its object."""
        c = HISTORY.c
        first = row.scene if row.queue == Queue.LOOK else row.id
        shown = row.shown if row.verdict == LabelState.LABELLED else c.said
        for others in ((c.scene == first, c.queue == int(Queue.LOOK)), (c.id == first,)):
            change = update(HISTORY).where(self.own, c.id != row.id, *others)
            self.execute(change.values(verdict=row.verdict, shown=shown, was_right=None))

    def totals(self) -> tuple[int, int, int]:
        """The count, the bytes and the last id."""
        c = HISTORY.c
        found = self.execute(select(func.count(), func.sum(c.size), func.max(c.id)).where(self.own))
        count, size, last = (int(value or 0) for value in found.one())
        return count, size, last

    def count(self, *conditions: ColumnElement[bool], most: int | None = _MOST_COUNTED) -> int:
        """The count stops at `most`, so that it stays quick."""
        some = select(HISTORY.c.id).where(self.own, *conditions).limit(most).subquery()
        return int(self.execute(select(func.count()).select_from(some)).scalar_one())

    def one(self, number: int) -> Row[Any]:
        found = self.execute(select(HISTORY).where(self.own, HISTORY.c.id == number)).first()
        if found is None:
            raise NotFound(
                f"This pool's history has no answer {number}. It may be another pool's, or have "
                "been dropped for room.",
                "unknown_id",
            )
        return found

    def absent(self, numbers: Sequence[int]) -> set[int]:
        query = select(HISTORY.c.id).where(HISTORY.c.id.in_(numbers))
        return set(numbers) - set(self.execute(query).scalars())

    def page(self, only: Filter, before: int | None, limit: int) -> Sequence[Row[Any]]:
        time = UNINDEXED_ID if only.labelled or only.scene else HISTORY.c.id
        older = [] if before is None else [time < before]
        return self.first([*only.conditions(time), *older], [time], limit)

    def least_useful(self, before: int, size: int) -> list[Any]:
        """Unlabelled rows older than `before`, least useful first, until they free `size` bytes."""
        c, rows = HISTORY.c, []
        query = select(c.id, c.size).where(self.own, UNLABELLED, before > UNINDEXED_ID)
        for row in self.execute(query.order_by(c.worth, c.id).limit(min(2000, 2 + size // 500))):
            if size > 0:
                rows.append(row)
                size -= row.size
        return rows

    def remove(self, numbers: Sequence[int]) -> None:
        for start in range(0, len(numbers), 500):
            part = numbers[start : start + 500]
            self.execute(delete(HISTORY).where(HISTORY.c.id.in_(part)))
            self.unfold_orphans(HISTORY.c.scene.in_(part))

    def unfold_orphans(self, among: ColumnElement[bool] = _IN_A_SCENE) -> None:
        """Where the first answer of a scene has gone, the next takes its place in the queue."""
        c = HISTORY.c
        scenes = select(c.scene).where(self.own, among).distinct().subquery()
        gone = select(scenes.c.scene).where(~exists().where(c.id == scenes.c.scene))
        for scene in self.execute(gone).scalars().all():
            folded = (self.own, c.scene == scene)
            first = select(c.id).where(*folded).order_by(c.verdict + 0, UNINDEXED_ID).limit(1)
            successor = self.execute(first).scalar_one()
            self.execute(update(HISTORY).where(*folded).values(scene=successor))
            worth = c.worth - FOLDED_WORTH + c.priority
            ranked = {"scene": None, "queue": int(Queue.RANKED), "worth": worth}
            self.execute(update(HISTORY).where(c.id == successor).values(ranked))

    def view(self, row: Row[Any]) -> dict[str, Any]:
        label, other = label_of(row)
        return {
            "id": str(row.id),
            "time": row.id / 1e6,
            "label": label,
            "other": other,
            "right": row.was_right,
            "unfamiliar": row.unfamiliar,
            "random": row.queue == Queue.RANDOM,
            "priority": None if row.queue == Queue.RANDOM else row.priority,
            "similar": self.count(HISTORY.c.scene == row.id) if row.queue == Queue.RANKED else 0,
            "pool": row.pool,
            "answer": msgspec.Raw(row.answer),
        }


def label_of(row: Row[Any]) -> tuple[str | None, bool]:
    """The row's label, and whether it was marked as none of the classes."""
    label = row.shown if row.verdict == LabelState.LABELLED else None
    return label, row.verdict == LabelState.OTHER


def listed(names: Iterable[str]) -> str:
    return "".join(f"\n{name}\n" for name in names)


def parse_id(text: object) -> int:
    text = str(text).strip()
    if not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise BadInput(f"{text[:40]!r} is not the id of an answer, which is a number.", "bad_id")
    return int(text)
