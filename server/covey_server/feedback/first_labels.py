"""Ordering an untaught pool's review queue, so that the most typical of each look comes first.

No member can say what an input is like yet, so the retraining worker gives their features.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import bindparam, select, update

from covey_core.errors import NotFound
from covey_core.pool import Pool
from covey_core.retraining import Described, DescribingOrder
from covey_selector.typical import typical_order
from covey_server.feedback import reranking
from covey_server.feedback.entries import unpack_features
from covey_server.feedback.history import History
from covey_server.feedback.table import HistoryTable, LabelState
from covey_server.feedback.worker import run_worker
from covey_server.storage.schema import HISTORY

_MOST_INPUTS = 2000  # the newest
_MOST_BYTES = 128 << 20  # in one order
_ORDERED = 100
_LEFT_OVER = 0.5  # the priority of the rest, below that of an input which has just come


async def put_in_order(history: History, pool: Pool, worker: Sequence[str]) -> None:
    lacking = [row.id for row in await history.use(_newest) if row.features is None]
    while lacking:
        inputs = await history.use(lambda table: _inputs(table, history, lacking))
        if not inputs:
            break
        order = DescribingOrder(str(pool.folder), pool.input, list(inputs.values()))
        described = await run_worker(worker, order, Described)
        await history.use(lambda table: _store(table, list(inputs), described))  # noqa: B023
    priorities = await asyncio.to_thread(_priorities, await history.use(_newest))
    await history.use(lambda table: reranking.reorder(table, priorities))


def _newest(table: HistoryTable) -> Sequence[Any]:
    query = select(HISTORY.c.id, HISTORY.c.verdict, HISTORY.c.features).where(table.own)
    return table.execute(query.order_by(HISTORY.c.id.desc()).limit(_MOST_INPUTS)).all()


def _inputs(table: HistoryTable, history: History, numbers: list[int]) -> dict[int, bytes]:
    """Takes from `numbers` as many as one order holds."""
    inputs, size = {}, 0
    while numbers and size < _MOST_BYTES:
        number = numbers.pop()
        with suppress(NotFound):
            inputs[number] = history.input_of(table.one(number))
            size += len(inputs[number])
    return inputs


def _store(table: HistoryTable, numbers: Sequence[int], described: Described) -> None:
    rows = [
        {"number": number, "packed": msgspec.msgpack.encode({described.backbone: features})}
        for number, features in zip(numbers, described.features, strict=True)
        if features
    ]
    if rows:
        change = update(HISTORY).where(HISTORY.c.id == bindparam("number"))
        table.execute(change.values(features=bindparam("packed")), rows)


def _priorities(rows: Sequence[Any]) -> dict[int, float]:
    """Features of other backbones, which an earlier pool of this name left, do not count."""
    unpacked = [(row, unpack_features(row.features)) for row in rows if row.features]
    if not unpacked:
        return {}
    backbone = next(iter(unpacked[0][1]))
    rows = [row for row, features in unpacked if backbone in features]
    values = np.array([each[backbone] for _, each in unpacked if backbone in each], np.float32)
    labelled = [place for place, row in enumerate(rows) if row.verdict != LabelState.NONE]
    priorities = dict.fromkeys((row.id for row in rows), _LEFT_OVER)
    for rank, place in enumerate(typical_order(values, labelled, _ORDERED)):
        priorities[rows[place].id] = 2 - rank / _ORDERED
    return priorities
