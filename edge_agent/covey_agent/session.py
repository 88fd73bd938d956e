"""One stream to the coordinator: take assignments, report state, answer batches."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any

import grpc

from covey_agent.loading import Loaded
from covey_agent.shelf import Shelf
from covey_agent.unpacking import count_of, input_of
from covey_core.arrays import MAIN
from covey_core.errors import CoveyError
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol

_STATUS_SECONDS = 5.0
# Work shorter than this runs on the event loop: a hop to a thread and back would cost more.
_INLINE_MS = 20.0


class Session:
    def __init__(
        self, call: Any, shelf: Shelf, worker: Executor, status: Callable[[], pb.Status]
    ) -> None:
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
        loaded = self._shelf.get(batch.member)
        if loaded is None:
            await self._send(pb.FromAgent(reply=pb.Reply(id=batch.id, error="not loaded")))
            return
        item_ms = self._item_ms.get(batch.member, loaded.item_ms)
        if not self._tasks and item_ms * count_of(batch) < _INLINE_MS:
            self.blocked_since = time.monotonic()
            message = self._answer(loaded, batch)
            self.blocked_since = None
            await self._send(message)
        else:
            # Handed over at once, so the worker starts on it the moment it is free.
            loop = asyncio.get_running_loop()
            reply = loop.run_in_executor(self._worker, self._answer, loaded, batch)
            task = asyncio.create_task(self._send_when_done(reply))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _answer(self, loaded: Loaded, batch: pb.Batch) -> pb.FromAgent:
        """A member that has become slow must leave the event loop free to answer pings."""
        message = answer(loaded, batch)
        if not message.reply.error:
            self._item_ms[batch.member] = message.reply.run_ms / max(count_of(batch), 1)
        return message

    async def _send_when_done(self, reply: "asyncio.Future[pb.FromAgent]") -> None:
        await self._send(await reply)

    async def _keep_reporting(self) -> None:
        while True:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _STATUS_SECONDS)
            self._stale.clear()
            status = self._status()
            status.serial = self._serial
            await self._send(pb.FromAgent(status=status))

    async def _send(self, message: pb.FromAgent) -> None:
        # If the stream has ended, the next read says why.
        async with self._writing:
            with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                await self._call.write(message)


def answer(loaded: Loaded, batch: pb.Batch) -> pb.FromAgent:
    started = time.perf_counter()
    message = pb.FromAgent()
    reply = message.reply
    reply.id = batch.id
    try:
        outputs = loaded.model.outputs(input_of(batch), loaded.chunk)
        for name, values in outputs.items():
            protocol.fill(reply.output if name == MAIN else reply.extras[name], values)
    except (CoveyError, ValueError) as error:
        return pb.FromAgent(reply=pb.Reply(id=batch.id, error=str(error)))
    reply.run_ms = 1000 * (time.perf_counter() - started)
    return message
