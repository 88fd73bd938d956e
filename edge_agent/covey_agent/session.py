"""One stream to the coordinator: take assignments, report state, answer batches."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any

import grpc

from covey_agent.shelf import Shelf
from covey_agent.unpacking import count_of
from covey_agent.work import Work
from covey_core.link import fleet_pb2 as pb
from covey_core.waiting import until_set

_STATUS_SECONDS = 5.0
# Work shorter than this runs on the event loop: a hop to a thread and back would cost more.
_INLINE_MS = 20.0
_INLINE_MS_AMONG_WORKERS = 3.0  # since the other cores would idle meanwhile


class Session:
    def __init__(
        self,
        call: Any,
        shelf: Shelf,
        worker: Executor,
        status: Callable[[], pb.Status],
        workers: int = 1,
    ) -> None:
        self._inline_ms = _INLINE_MS if workers == 1 else _INLINE_MS_AMONG_WORKERS
        self.blocked_since: float | None = None  # while a member runs on the event loop
        self._call = call
        self._shelf = shelf
        self._worker = worker
        self._status = status
        self._serial = 0
        self._writing = asyncio.Lock()
        self._stale = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._item_ms: dict[str, float] = {}  # each member's, in its latest run

    def report_soon(self) -> None:
        self._stale.set()

    async def run(self, hello: pb.Hello, on_accepted: Callable[[], None]) -> None:
        """Serve until the stream ends. Raises gRPC's error if it ended with one."""
        await self._send(pb.FromAgent(hello=hello))
        reporter = None
        try:
            while (message := await self._call.read()) is not grpc.aio.EOF:
                if reporter is None:
                    reporter = asyncio.create_task(self._keep_reporting())
                    on_accepted()
                kind = message.WhichOneof("kind")
                if kind == "batch":
                    await self._take(message.batch)
                    continue
                if kind == "assign":
                    self._serial = message.assign.serial
                    self._shelf.assign(message.assign.members)
                self.report_soon()
        finally:
            for task in [*self._tasks, *([reporter] if reporter else [])]:
                task.cancel()
            self._call.cancel()

    async def _take(self, batch: pb.Batch) -> None:
        names = [batch.member, *(part.member for part in batch.further)]
        members = list(filter(None, map(self._shelf.get, names)))
        if len(members) < len(names):
            await self._send(pb.FromAgent(reply=pb.Reply(id=batch.id, error="not loaded")))
            return
        work, count = Work(batch, members), count_of(batch)
        times = [self._item_ms.get(n, m.item_ms) for n, m in zip(names, members, strict=True)]
        if not self._tasks and sum(times) * count < self._inline_ms:
            for places in work.runs:
                self.blocked_since = time.monotonic()
                replies = work.do(places)
                self.blocked_since = None
                await self._reply(replies, names, count)
            return
        # Handed over at once, so a worker starts on it the moment it is free.
        loop = asyncio.get_running_loop()
        runs = [loop.run_in_executor(self._worker, work.do, places) for places in work.runs]

        async def finish() -> None:
            await self._reply([reply for run in runs for reply in await run], names, count)

        task = asyncio.create_task(finish())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _reply(self, messages: list[pb.FromAgent], names: list[str], count: int) -> None:
        """A member that has become slow must leave the event loop free to answer pings."""
        for message in messages:
            reply = message.reply
            if not reply.error:
                self._item_ms[names[reply.place]] = reply.run_ms / max(count, 1)
            await self._send(message)

    async def _keep_reporting(self) -> None:
        while True:
            await until_set(self._stale, _STATUS_SECONDS)
            self._stale.clear()
            status = self._status()
            status.serial = self._serial
            await self._send(pb.FromAgent(status=status))

    async def _send(self, message: pb.FromAgent) -> None:
        # If the stream has ended, the next read says why.
        async with self._writing:
            with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                await self._call.write(message)
