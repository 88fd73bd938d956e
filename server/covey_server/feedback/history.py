"""Keeping one deployment's answers with their inputs: behind them, and within a stated size.

An answer only joins a bounded queue. If the queue is full, or the disk or the database fails,
answers go on with no id.
"""

import asyncio
import logging
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Row

from covey_core.errors import CoveyError, NotFound
from covey_core.inputs.base import Item
from covey_server.deployments.ranking import Ranking
from covey_server.feedback.duplicates import NearDuplicates
from covey_server.feedback.entries import HistoryEntry, row_of
from covey_server.feedback.input_files import InputFiles
from covey_server.feedback.table import Filter, HistoryTable
from covey_server.predict.ballot import Ballot
from covey_server.storage.database import Database
from covey_tasks.answers import Answer
from covey_tasks.voting import Vote

log = logging.getLogger("covey.history")

Result = TypeVar("Result")
_RowAndInput = tuple[dict[str, Any], bytes]

_WRITE_EVERY = 0.5
_RETRY_SECONDS = 3.0
_QUEUED_BYTES = 64 << 20
_QUEUED_ITEMS = 4000
_DELETED_AT_ONCE = 200  # on a full disk, one transaction must fit the database's reserve
# The newest are spared if others can go, since a caller may yet label them.
_FRESH_MICROSECONDS, _FRESH_SHARE = 60_000_000, 0.1
_last_number = 0


class History:
    def __init__(self, deployment: str, database: Database, state: Path, limit: int) -> None:
        self.limit = limit
        self.count = self.used = self.missed = self.removals = 0
        self.problem: str | None = None
        self._deployment = deployment
        self._database = database
        self.files = InputFiles(state, deployment)
        self._queue: list[HistoryEntry] = []
        self._queued_bytes = self._stored = 0
        self._fresh: deque[tuple[int, int]] = deque()  # each write's first id, and its bytes
        self._duplicates = NearDuplicates()
        self._rng = random.Random()
        self._writing = asyncio.Lock()
        self._counted = self._full = False
        self._paused_until = 0.0

    def offer(self, item: Item, ballot: Ballot, answer: Answer) -> None:
        votes = [ballot.votes[slot] for slot in sorted(ballot.votes)]
        self.keep(item, ballot.generation.ranking, answer, votes)

    def keep(self, item: Item, ranking: Ranking, answer: Answer, votes: list[Vote]) -> None:
        """Queue an input, and give its answer an `id`. `votes` is empty if no member was asked."""
        global _last_number
        size = len(item) if isinstance(item, bytes) else getattr(item, "nbytes", 1000)
        size += sum(values.nbytes for vote in votes for values in vote.outputs.values())
        crowded = self._queued_bytes + size > _QUEUED_BYTES or len(self._queue) >= _QUEUED_ITEMS
        if crowded or self._full or time.monotonic() < self._paused_until:
            answer["id"] = None
            self.missed += 1
            return
        _last_number = max(_last_number + 1, time.time_ns() // 1000)
        self._queue.append(HistoryEntry(_last_number, item, answer.copy(), votes, ranking))
        self._queued_bytes += size
        answer["id"] = str(_last_number)

    def group(self, number: str, first: str | None) -> bool:
        """Make the input that was just kept the first look at an object, or a further one.

        False if that id is an earlier input's, as an untaught pool gives for a repeat.
        """
        entry = self._queue[-1] if self._queue else None
        if entry is None or entry.number != int(number) or entry.first_look is not None:
            return False
        self._queue[-1] = entry._replace(first_look=int(first or number))
        return True

    def status(self) -> dict[str, Any]:
        sizes = {"bytes": self.used, "limit_bytes": self.limit}
        return {"count": self.count, **sizes, "missed": self.missed, "problem": self.problem}

    async def run(self) -> None:
        while True:
            await self.flush()
            await asyncio.sleep(_WRITE_EVERY)

    async def flush(self) -> None:
        """Write what is queued. It never raises: a failure pauses the history."""
        async with self._writing:
            entries, self._queue, queued = self._queue, [], self._queued_bytes
            try:
                if not self._counted:
                    await self._recount()
                if entries or (self.used > self.limit and not self._full):
                    await self._write(entries)
            except Exception as error:
                self._counted, self._paused_until = False, time.monotonic() + _RETRY_SECONDS
                lost = [entry.number for entry in entries if entry.number > self._stored]
                self._miss(lost)
                await asyncio.to_thread(self.files.remove, lost)
                cause = error.strerror if isinstance(error, OSError) else error
                bug = not isinstance(error, CoveyError | OSError)
                self._report(f"The history has stopped, and answers go on: {cause}", bug)
            finally:
                self._queued_bytes -= queued

    async def use(self, work: Callable[[HistoryTable], Result]) -> Result:
        """Do `work` in one transaction, once all that has been answered so far is written."""
        await self.flush()
        return await self._transact(work)

    async def delete(self, only: Filter | int) -> int:
        """Delete the answer with this id, or all that fit a filter."""
        await self.flush()
        async with self._writing:
            if isinstance(only, int):
                deleted = await self._remove(lambda table: [table.one(only)])
            else:
                deleted = 0
                while count := await self._remove(
                    lambda table: table.page(only, None, _DELETED_AT_ONCE)
                ):
                    deleted += count
            await self._database.free_deleted()
        self.may_have_room()
        return deleted

    def may_have_room(self) -> None:
        self._full = False

    def input_of(self, row: Row[Any]) -> bytes:
        """This may read a file, so call it on a thread."""
        try:
            return self.files.path(row.id).read_bytes() if row.input is None else bytes(row.input)
        except OSError as error:
            raise NotFound(
                f"The input of {row.id} is not in this coordinator's state folder.", "input_missing"
            ) from error

    async def _transact(
        self, work: Callable[[HistoryTable], Result], adding: bool = False
    ) -> Result:
        run = self._database.run_on_history
        return await run(lambda store: work(HistoryTable(store, self._deployment)), adding)

    async def _recount(self) -> None:
        global _last_number
        orphans = await self._transact(lambda table: table.absent(self.files.unsettled()))
        await asyncio.to_thread(self.files.settle, orphans)
        await self._transact(HistoryTable.unfold_orphans)
        self.count, self.used, last = await self._transact(HistoryTable.totals)
        self._counted, _last_number = True, max(_last_number, last)  # a Pi's clock may be behind

    async def _write(self, entries: list[HistoryEntry]) -> None:
        """Entries go in parts, so that in a flood the new ones compete for room with the old."""
        made = await asyncio.to_thread(
            lambda: [row_of(e, self._duplicates, self._rng) for e in entries]
        )
        part: list[_RowAndInput] = []
        size = 0
        for row, data in made:
            if row["size"] > self.limit:
                self._miss([row["id"]])
                continue
            if part and size + row["size"] > self.limit * _FRESH_SHARE:
                await self._write_part(part)
                part, size = [], 0
            part.append((row, data))
            size += row["size"]
        await self._write_part(part)

    async def _write_part(self, made: list[_RowAndInput]) -> None:
        wanted = sum(row["size"] for row, _ in made)
        for before in (self._first_fresh(), _last_number + 1):
            while (excess := self.used + wanted - self.limit) > 0:
                victims = partial(HistoryTable.least_useful, before=before, size=excess)
                if not await self._remove(victims):
                    break
        fitting, room = [], self.limit - self.used
        for row, data in made:
            if row["size"] <= room:
                fitting.append((row, data))
                room -= row["size"]
            else:
                self._miss([row["id"]])
        if fitting:
            large = {row["id"]: data for row, data in fitting if row["input"] is None}
            if large:
                await asyncio.to_thread(self.files.store, large)
            await self._transact(lambda table: table.add([row for row, _ in fitting]), adding=True)
            if large:
                await asyncio.to_thread(self.files.settle)
            self._fresh.append((fitting[0][0]["id"], self.limit - room - self.used))
            self._stored = fitting[-1][0]["id"]
            self.count, self.used = self.count + len(fitting), self.limit - room
        if fitting or (not made and room >= 0):
            self._paused_until = 0.0
            self._report(None)
        elif self.used > self.limit / 2:
            self._full = True
            self._report(
                "Labelled answers fill the history, so no more are kept. Raise --history-mb; or "
                "save them with `covey history --export DIR`, and run `covey history --labelled "
                "--delete`. The next retraining unlearns what is deleted."
            )

    def _first_fresh(self) -> int:
        oldest, fresh = time.time_ns() // 1000 - _FRESH_MICROSECONDS, self._fresh
        size = sum(size for _, size in fresh)
        while fresh and (fresh[0][0] < oldest or size > self.limit * _FRESH_SHARE):
            size -= fresh.popleft()[1]
        return fresh[0][0] if fresh else _last_number + 1

    def _miss(self, numbers: Sequence[int]) -> None:
        self.missed += len(numbers)
        self.removals += len(numbers)
        self._duplicates.forget(numbers)

    async def _remove(self, choose: Callable[[HistoryTable], Sequence[Row[Any]]]) -> int:
        def work(table: HistoryTable) -> dict[int, int]:
            sizes = {row.id: row.size for row in choose(table)}
            self.files.unsettle(sizes)
            table.remove(list(sizes))
            return sizes

        sizes = await self._transact(work)
        self.count, self.used = self.count - len(sizes), self.used - sum(sizes.values())
        self._duplicates.forget(sizes)
        self.removals += len(sizes)
        await asyncio.to_thread(self.files.settle, sizes)
        return len(sizes)

    def _report(self, problem: str | None, bug: bool = False) -> None:
        if problem and problem != self.problem:
            log.error("%s", problem, exc_info=bug)
        elif self.problem and not problem:
            log.info("The history is being kept again.")
        self.problem = problem
