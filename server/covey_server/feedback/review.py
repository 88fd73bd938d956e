"""The queue of answers that are most worth labelling, with a random share among them.

Every tenth place goes to an answer that was drawn at random when it was kept. Their labels are a
fair sample of what the fleet sees, which the others, chosen for being hard, are not.
"""

import math
from typing import Any

import msgspec
from sqlalchemy import Row, func, select, tuple_, update

from covey_core.errors import BadInput
from covey_server.feedback.entries import RANDOM_SHARE
from covey_server.feedback.table import (
    REVIEWED,
    UNINDEXED_ID,
    UNLABELLED,
    Filter,
    HistoryTable,
    LabelState,
    Queue,
)
from covey_server.storage.schema import HISTORY

_EVERY = round(1 / RANDOM_SHARE)
_Z = 1.96

FAIR = (HISTORY.c.queue == int(Queue.RANDOM)) & HISTORY.c.offered
"""Drawn at random, and reached through the queue: not picked out of the history for being wrong."""

_Place = tuple[float, int] | None


def page(table: HistoryTable, only: Filter, cursor: str | None, limit: int) -> dict[str, Any]:
    # Counting from the labels given, one who always asks for the first few meets the random share.
    reviewed = select(func.count()).where(table.own, REVIEWED)
    start, *places = _read(cursor) if cursor else (table.execute(reviewed).scalar_one(), None, None)
    ranked, drawn = (
        _after(table, only, queue, place, limit + 1)
        for queue, place in zip((Queue.RANKED, Queue.RANDOM), places, strict=True)
    )
    rows: list[Row[Any]] = []
    while (ranked or drawn) and len(rows) < limit:
        is_drawn = bool(drawn) and (not ranked or (start + len(rows)) % _EVERY == _EVERY // 2)
        rows.append((drawn if is_drawn else ranked).pop(0))
        places[is_drawn] = (rows[-1].priority, rows[-1].id)
    offered = [row.id for row in rows if row.queue == Queue.RANDOM and not row.offered]
    if offered and only.label is None and only.unfamiliar is None:
        table.execute(update(HISTORY).where(HISTORY.c.id.in_(offered)).values(offered=True))
    further = msgspec.json.encode([start + len(rows), *places]).hex()
    return {"items": list(map(table.view, rows)), "next": further if ranked or drawn else None}


def waiting(table: HistoryTable) -> int:
    queues = HISTORY.c.queue.in_([int(Queue.RANKED), int(Queue.RANDOM)])
    return table.count(UNLABELLED, queues)


def live_accuracy(table: HistoryTable, pool: str) -> dict[str, Any]:
    """The accuracy of this pool version on the fair labels, with Wilson's 95% interval.

    An input of no class counts as wrong if it passed as familiar, and otherwise not at all.
    """
    c = HISTORY.c
    rightly_doubted = (c.verdict == int(LabelState.OTHER)) & c.unfamiliar
    query = select(c.was_right, func.count()).where(table.own, REVIEWED, ~rightly_doubted)
    rows = table.execute(query.where(FAIR, c.pool == pool).group_by(c.was_right))
    counts = {row[0]: row[1] for row in rows}
    count = sum(counts.values())
    if not count:
        return {"count": 0, "value": None, "low": None, "high": None}
    share, pull = counts.get(True, 0) / count, _Z**2 / count
    reach = _Z * math.sqrt((share * (1 - share) + pull / 4) / count)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return {"count": count, "value": share, "low": max(0.0, low), "high": min(1.0, high)}


def _after(
    table: HistoryTable, only: Filter, queue: Queue, place: _Place, limit: int
) -> list[Row[Any]]:
    if only.scene is not None:  # near duplicates wait in no queue
        return []
    c = HISTORY.c
    found = [UNLABELLED, c.queue == int(queue), *only.conditions(UNINDEXED_ID)]
    found += [tuple_(c.priority, c.id) < place] if place else []
    return table.first(found, (c.priority, c.id), limit)


def _read(cursor: str) -> tuple[int, _Place, _Place]:
    try:
        found: tuple[int, _Place, _Place] = msgspec.json.decode(
            bytes.fromhex(cursor), type=tuple[int, _Place, _Place]
        )
        if all(abs(place[1]) < 2**62 for place in found[1:] if place):
            return found
    except (ValueError, msgspec.DecodeError):
        pass
    raise BadInput("The cursor is not one that a page gave as `next`.", "bad_query")
