"""One device's stream: its queue of work, batched without a timer, and the batches in flight.

A lone job leaves at once. Jobs that arrive while the device is busy leave together.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from covey_core.arrays import Array
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol
from covey_core.names import printable
from covey_core.pool.manifest import Member, PictureSpec
from covey_server import metrics

_BATCH_ITEMS = 64
_BATCH_BYTES = 512 << 10
_BATCH_SECONDS = 0.05  # of expected work, so that a batch's first answers do not wait long
_PIPELINE_FROM_SECONDS = 0.002
_FLIGHTS = 2


def largest_batch(item_bytes: int) -> int:
    return max(1, min(_BATCH_ITEMS, _BATCH_BYTES // item_bytes))


class Asker(Protocol):
    def answered(self, job: "Job", row: Array) -> None: ...

    def failed(self, job: "Job", reason: str, invalid: bool = False) -> None: ...


@dataclass(frozen=True)
class Form:
    """What goes to a member, and what must come back."""

    member: Member
    outputs: int
    valid: Callable[[Array], Array]


class Job:
    """One input for one member on one device."""

    __slots__ = ("asker", "form", "lane", "payload", "queued_at", "slot")

    def __init__(self, asker: Asker, slot: int, form: Form, payload: bytes, lane: "Lane") -> None:
        self.asker: Asker | None = asker
        self.slot = slot
        self.form = form
        self.payload: bytes | None = payload  # None once it has left the queue
        self.lane = lane
        self.queued_at = time.monotonic()

    def abandon(self) -> None:
        """Nobody waits for it any more: skip it if it has not left."""
        self.asker = None
        if self.payload is not None:
            self.payload = None
            self.lane.outstanding -= 1

    def fail(self, reason: str, invalid: bool = False) -> None:
        asker = self.asker
        self.abandon()
        if asker is not None:
            asker.failed(self, reason, invalid)


@dataclass
class _Flight:
    jobs: list[Job]
    sent_at: float
    expected: float


class Lane:
    def __init__(self, patience: float, on_fault: Callable[[str], None]) -> None:
        self.outstanding = 0
        self.item_seconds: dict[str, float] = {}  # by member, as the agent measured when idle
        self.latency: float | None = None  # these three are moving averages
        self.pace = 0.0  # the time that an input really takes
        self._trip = 0.0
        self.slow_streak = 0
        self.heard = time.monotonic()
        self._patience = patience
        self._on_fault = on_fault
        self._queue: deque[Job] = deque()
        self._control: deque[pb.ToAgent] = deque()
        self._flights: dict[int, _Flight] = {}
        self._next_id = 0
        self._silence = 0.0
        self._replied_at = 0.0
        self._wake = asyncio.Event()

    @property
    def idle(self) -> bool:
        return not self._flights and not self.outstanding

    def holds_work_for(self, members: frozenset[str]) -> bool:
        """Whether jobs for these members have yet to leave, so that they must stay loaded."""
        return any(job.payload and job.form.member.sha256 in members for job in self._queue)

    def submit(self, job: Job) -> None:
        self._queue.append(job)
        self.outstanding += 1
        if len(self._flights) < _FLIGHTS:
            self._wake.set()

    def send(self, message: pb.ToAgent) -> None:
        self._control.append(message)
        self._wake.set()

    async def pump(self, write: Callable[[pb.ToAgent], Awaitable[None]]) -> None:
        """The stream's only writer."""
        while True:
            await self._wake.wait()
            self._wake.clear()
            while message := self._control.popleft() if self._control else self._next_batch():
                await write(message)

    def take_reply(self, reply: pb.Reply) -> None:
        flight = self._flights.pop(reply.id, None)
        if flight is None:
            return
        jobs, form = flight.jobs, flight.jobs[0].form
        self.outstanding -= len(jobs)
        self._measure(flight, reply.run_ms / 1000 if 0 <= reply.run_ms < 1e7 else 0.0)
        if self._queue:
            self._wake.set()
        try:
            if reply.error:
                raise ValueError(printable(reply.error))
            outputs = protocol.from_tensor(reply.output)
            if outputs.shape != (len(jobs), form.outputs):
                raise ValueError(f"shape {outputs.shape[:4]}, not {(len(jobs), form.outputs)}")
        except ValueError as error:
            self._on_fault(f"bad reply: {error}")
            for job in jobs:
                job.fail(f"bad reply: {error}")
            return
        for job, row, valid in zip(jobs, outputs, form.valid(outputs).tolist(), strict=True):
            if not valid:
                job.fail("invalid output: NaN or out of range", invalid=True)
            elif (asker := job.asker) is not None:
                job.asker = None
                asker.answered(job, row)

    def is_stalled(self, elapsed: float) -> bool:
        """Count `elapsed` seconds of waiting, and say whether a reply is now long overdue."""
        if not self._flights:
            return False
        self._silence += elapsed
        return self._silence > self.allowance(next(iter(self._flights.values())).expected)

    def allowance(self, expected: float, share: float = 1.0) -> float:
        return share * self._patience + 4 * expected

    def fail_all(self, reason: str) -> None:
        """Release everyone who waits here. Replies that come late are dropped."""
        jobs = [job for flight in self._flights.values() for job in flight.jobs] + list(self._queue)
        self._queue.clear()
        for job in jobs:
            job.fail(reason)

    def _next_batch(self) -> pb.ToAgent | None:
        queue = self._queue
        while queue and queue[0].payload is None:
            queue.popleft()
        if not queue or len(self._flights) >= _FLIGHTS:
            return None
        member = queue[0].form.member
        item_seconds = self.item_seconds.get(member.sha256, 0.0)
        by_time = int(_BATCH_SECONDS / max(item_seconds, 1e-6))
        most = max(1, min(largest_batch(len(queue[0].payload or b" ")), by_time))
        if self._flights and len(queue) < most and not self._worth_pipelining(item_seconds):
            return None

        now = time.monotonic()
        metrics.QUEUE_SECONDS.observe(now - queue[0].queued_at)
        jobs: list[Job] = []
        payloads = []
        while queue and len(jobs) < most and queue[0].form.member is member:
            job = queue.popleft()
            if job.payload is not None:
                jobs.append(job)
                payloads.append(job.payload)
                job.payload = None
        self._next_id += 1
        self._flights[self._next_id] = _Flight(jobs, now, item_seconds * len(jobs))
        message = pb.ToAgent()  # filled in place: each constructor would copy the pixels again
        batch = message.batch
        batch.id, batch.member = self._next_id, member.sha256
        batch.input.dtype = "uint8" if isinstance(member.input, PictureSpec) else "float32"
        batch.input.shape.extend((len(jobs), *member.input.shape))
        batch.input.data = b"".join(payloads)
        return message

    def _worth_pipelining(self, item_seconds: float) -> bool:
        """A second batch hides the round trip, but doubles the messages, which costs more than
        it saves when both the work and the trip are short."""
        return item_seconds + self._trip >= _PIPELINE_FROM_SECONDS

    def _measure(self, flight: _Flight, ran: float) -> None:
        now = time.monotonic()
        latency, service = now - flight.sent_at, now - max(flight.sent_at, self._replied_at)
        if flight.sent_at >= self._replied_at:  # it waited behind no other batch
            trip = max(0.0, latency - ran)
            metrics.NETWORK_SECONDS.observe(trip)
            self._trip = min(trip, self._trip + 0.01 * (trip - self._trip))
        self.latency = latency if self.latency is None else 0.8 * self.latency + 0.2 * latency
        self.pace += 0.2 * (ran / len(flight.jobs) - self.pace)
        self.slow_streak = (
            self.slow_streak + 1 if service > self.allowance(flight.expected, 0.5) else 0
        )
        self.heard = self._replied_at = now
        self._silence = 0.0
        metrics.INFERENCE_SECONDS.observe(ran)
        metrics.BATCH_SIZE.observe(len(flight.jobs))
