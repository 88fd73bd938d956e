"""Turning items into members' tensors, within one budget of memory and the request's deadline.

Small items are done on the event loop. Large ones have threads of their own, so that they cannot
hold up the ordinary ones, and are refused at once if their turn would come too late.
"""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from covey_core.errors import Overloaded, TimedOut
from covey_core.inputs.base import InputKind, Item, Opened, Prepared
from covey_core.waiting import until_set
from covey_server import metrics
from covey_server.settings import Limits

Result = TypeVar("Result")

_THREADS = min(4, os.cpu_count() or 1)
_INLINE_BYTES = 128 << 10
_LARGE_SHARE = 1 / 32  # of the budget; a deployment's ordinary threads stay within an eighth


class Decoder:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._most_large = max(1, _THREADS - 1)
        self._large = ThreadPoolExecutor(self._most_large, "decode-large")
        self._running: list[int] = []  # the memory of each large item under way
        self._owed = 0  # the memory of those and of the waiting ones, as a measure of work
        self._seconds_a_byte = 2e-9
        self._freed = asyncio.Event()

    def ordinary_threads(self) -> Executor:
        """Each deployment has its own, so that a flooded one's items queue apart."""
        return ThreadPoolExecutor(_THREADS, "decode")

    async def prepare(
        self,
        kind: InputKind[Any],
        item: Item,
        specs: Sequence[Any],
        deadline: float | None,
        threads: Executor,
    ) -> list[Prepared]:
        """Without a deadline, a large item takes its turn however long that is."""
        started, loop = time.monotonic(), asyncio.get_running_loop()
        if isinstance(item, bytes) and len(item) > _INLINE_BYTES:
            pixels = self.limits.pixels
            opened = await loop.run_in_executor(threads, kind.open, item, specs, pixels)
        else:
            opened = kind.open(item, specs, self.limits.pixels)
        if opened.quick and not (isinstance(item, bytes) and len(item) > _INLINE_BYTES):
            prepared = opened.prepare()
        elif opened.memory <= _LARGE_SHARE * self.limits.decode_bytes:
            work = loop.run_in_executor(threads, opened.prepare)
            prepared = await (_by(work, deadline, kind.noun) if deadline else work)
        else:
            self.limits.require_memory(opened.memory, kind.noun)
            prepared = await self._run_large(opened, opened.prepare, deadline, kind.noun)
        metrics.DECODE_SECONDS.observe(time.monotonic() - started)
        return prepared

    async def preview(self, kind: InputKind[Any], data: bytes, spec: Any) -> dict[str, bytes]:
        """It decodes the file again, so it takes its turn with the large items."""
        opened = await asyncio.to_thread(kind.open, data, [spec], self.limits.pixels)
        decode = partial(kind.display.preview, data)
        if opened.memory <= _LARGE_SHARE * self.limits.decode_bytes:
            return await asyncio.to_thread(decode)
        self.limits.require_memory(opened.memory, kind.noun)
        return await self._run_large(opened, decode, None, kind.noun)

    async def _run_large(
        self, opened: Opened, decode: Callable[[], Result], deadline: float | None, noun: str
    ) -> Result:
        busy = Overloaded(f"The coordinator is busy decoding other large {noun}s. Retry shortly.")
        ahead = self._owed * self._seconds_a_byte
        if deadline and not self._has_room(opened) and time.monotonic() + 2 * ahead > deadline:
            raise busy
        self._owed += opened.memory
        try:
            while not self._has_room(opened):
                if deadline and time.monotonic() >= deadline:
                    raise busy
                await until_set(self._freed, 0.05)
        except BaseException:
            self._owed -= opened.memory
            raise
        self._running.append(opened.memory)
        started = time.monotonic()
        work = asyncio.get_running_loop().run_in_executor(self._large, decode)
        work.add_done_callback(lambda _: self._done(work, opened.memory, started))
        # Shielded: its memory is held until the thread ends, whoever stops waiting.
        return await (
            _by(asyncio.shield(work), deadline, noun) if deadline else asyncio.shield(work)
        )

    def _has_room(self, opened: Opened) -> bool:
        fits = sum(self._running) + opened.memory <= self.limits.decode_bytes
        return fits and len(self._running) < self._most_large

    def _done(self, work: "asyncio.Future[Any]", memory: int, started: float) -> None:
        self._running.remove(memory)
        self._owed -= memory
        if work.exception() is None:
            self._seconds_a_byte += 0.3 * (
                (time.monotonic() - started) / memory - self._seconds_a_byte
            )
        self._freed.set()
        self._freed = asyncio.Event()


async def _by(work: "asyncio.Future[Result]", deadline: float, noun: str) -> Result:
    try:
        return await asyncio.wait_for(work, max(0.0, deadline - time.monotonic()))
    except asyncio.TimeoutError:
        raise TimedOut(
            f"The deadline passed while the coordinator was decoding the {noun}, before any member "
            "was asked. Send a smaller one, or raise timeout_ms."
        ) from None
