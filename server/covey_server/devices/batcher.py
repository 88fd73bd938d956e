"""One device's stream: its queue of work, batched without a timer, and the batches in flight.

A lone job leaves at once. Jobs that arrive while the device is busy leave together. Each
deployment has a queue of its own, and the one that has had the least of the device's time is next.
"""

import asyncio
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from covey_core.arrays import Outputs
from covey_core.link import fleet_pb2 as pb
from covey_core.names import printable
from covey_server import metrics
from covey_server.devices.jobs import Fault, Form, Job
from covey_server.devices.pace import Pace

_BATCH_SECONDS = 0.05  # of expected work, so that a batch's first answers do not wait long
_SHARED_BATCH_SECONDS = 0.005  # the same, where another deployment may be waiting
_PIPELINE_FROM_SECONDS = 0.002
BRISK_SECONDS = 0.01
_FLIGHTS = 2
_FEWEST_HALVED = 8  # inputs: a smaller batch costs more than it gains
_TELLING_SILENCE = 0.5  # it is counted in the watchdog's ticks, so less may be no delay at all
_UNKNOWN = Pace(0.0)


@dataclass
class _Flight:
    jobs: list[Job]
    sent_at: float
    rows: dict[int, list[Outputs | None]] = field(default_factory=dict)  # by place in the form
    ran: float = 0.0  # the seconds that its members took,
    expected: float = 0.0  # and would have taken when they were loaded


class Batcher:
    def __init__(self, patience: float, on_fault: Callable[[str, str], None]) -> None:
        self.outstanding = 0
        self.paces: dict[str, Pace] = {}  # by member
        self.latency: float | None = None  # a moving average
        self.slow_streak = 0  # of batches that took far longer than when the member was loaded
        self.silence = 0.0  # how long the oldest batch has been waited for
        self.heard = self.silent_since = time.monotonic()
        self.shared = False  # whether the device votes for several deployments
        self.workers = 1  # how many runs the device makes at once
        self._owed: Counter[Form] = Counter()
        self._had: dict[str, float] = {}  # seconds, by deployment
        self._clock = 0.0
        self._trip = 0.0
        self._patience = patience
        self._on_fault = on_fault
        self._queues: defaultdict[str, deque[Job]] = defaultdict(deque)
        self._control: deque[pb.ToAgent] = deque()
        self._flights: dict[int, _Flight] = {}
        self._next_id = 0
        self._replied_at = 0.0
        self._wake = asyncio.Event()

    @property
    def idle(self) -> bool:
        return not self._flights and not self.outstanding

    def pace(self, member: str) -> float:
        """The seconds that an input has taken of late, or is taking now if that is longer."""
        recent = self.paces.get(member, _UNKNOWN).recent
        if self.silence > _TELLING_SILENCE and self._flights:
            return max(recent, self.silence / len(self._oldest().jobs))
        return recent

    def backlog(self, owner: str, member: str) -> tuple[float, float]:
        """The seconds that a new job would wait, and how many of them for other deployments."""
        if not self.outstanding:
            return 0.0, 0.0
        if self.outstanding < self.workers and all(len(form.parts) == 1 for form in self._owed):
            return 0.0, 0.0
        own, others = 0.0, []
        for form, count in self._owed.items():
            pace = sum(self.pace(part.sha256) for part in form.parts) / self.workers
            if form.owner == owner:
                own += count * pace
            else:
                others.append((count, pace))
        turn = own + self.pace(member)  # another gets as much time meanwhile, and its run in hand
        theirs = sum(min(count * pace, turn + _FLIGHTS * pace) for count, pace in others)
        # A batch that is late may take as long again.
        wait = own + theirs
        wait = wait - self.silence if self.silence < 0.9 * wait else wait / 2
        return wait, min(wait, theirs)

    def is_brisk(self, owner: str) -> bool:
        """Whether a new job would start within moments. Far cheaper to tell than `backlog`."""
        seconds = 0.0
        for form, count in self._owed.items():
            if form.owner != owner:
                return False
            seconds += count * self._usual_pace(form) / self.workers
        return seconds < BRISK_SECONDS and self.silence <= _TELLING_SILENCE

    def holds_work_for(self, members: frozenset[str]) -> bool:
        """Whether jobs for these members have yet to leave, so that they must stay loaded."""
        forms = {job.form for job in self._queued() if job.queued}
        return any(part.sha256 in members for form in forms for part in form.parts)

    def submit(self, job: Job) -> None:
        job.queued, job.on_leave = True, self._settle
        self._queues[job.form.owner].append(job)
        self._settle(job, 1)
        if len(self._flights) <= self.workers:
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
        flight = self._flights.get(reply.id)
        if flight is None:
            return
        jobs, form, now = flight.jobs, flight.jobs[0].form, time.monotonic()
        if reply.error:
            self._land(reply, now)
            self._take_error(jobs, printable(reply.error))
            return
        try:
            part = form.parts[reply.place]
            self._note_run(flight, part.sha256, reply.run_ms)
            flight.rows[reply.place] = part.read(reply, len(jobs))
        except (IndexError, ValueError) as error:
            self._land(reply, now)
            if len(form.parts) == 1:  # of several, each is now asked alone, which shows the culprit
                self._on_fault(form.sha256, f"bad reply: {error}")
            for job in jobs:
                job.fail(f"bad reply: {error}")
            return
        if len(flight.rows) < len(form.parts):
            return
        self._land(reply, now)
        rows = [flight.rows[place] for place in range(len(form.parts))]
        for job, *outputs in zip(jobs, *rows, strict=True):
            if None in outputs:
                job.fail("invalid output: NaN or out of range", Fault.INVALID)
            elif (asker := job.asker) is not None:
                job.asker = None
                asker.answered(job, outputs)

    def lateness(self) -> float:
        """How much of its allowance the oldest batch has used up. Above 1 it is overdue."""
        if not self._flights:
            return 0.0
        jobs = self._oldest().jobs
        return self.silence / self.allowance(self._usual_pace(jobs[0].form) * len(jobs))

    def tick(self, elapsed: float) -> None:
        if not self.silence:
            self.silent_since = time.monotonic()
        self.silence = self.silence + elapsed if self._flights else 0.0

    def allowance(self, expected: float, share: float = 1.0) -> float:
        return share * self._patience + 4 * expected

    def fail_all(self, reason: str, member: str | None = None) -> None:
        """Release all who wait here, or for one member. Replies that come late are only timed."""
        jobs = [job for flight in self._flights.values() for job in flight.jobs] + self._queued()
        for job in jobs:
            if member is None or any(part.sha256 == member for part in job.form.parts):
                job.fail(reason)

    def _queued(self) -> list[Job]:
        return [job for queue in self._queues.values() for job in queue]

    def _next_queue(self) -> deque[Job] | None:
        best, least = None, math.inf
        for owner, queue in self._queues.items():
            while queue and not queue[0].queued:
                queue.popleft()
            if queue and (had := max(self._had.get(owner, 0.0), self._clock)) < least:
                best, least = queue, had
        return best

    def _oldest(self) -> _Flight:
        return next(iter(self._flights.values()))

    def _settle(self, job: Job, change: int = -1) -> None:
        self.outstanding += change
        self._owed[job.form] += change
        if not self._owed[job.form]:
            self._owed.pop(job.form)

    def _usual_pace(self, form: Form) -> float:
        """The seconds that an input takes all of the form's members."""
        seconds = 0.0
        for part in form.parts:
            seconds += self.paces.get(part.sha256, _UNKNOWN).recent
        return seconds

    def _take_error(self, jobs: list[Job], error: str) -> None:
        """One input can make a run raise, so its neighbours in the batch are tried again alone."""
        if len(jobs) == 1:
            jobs[0].fail(f"it raised an error: {error}", Fault.RAISED)
            return
        for job in jobs:
            if job.asker is not None:
                job.alone = True
                self.submit(job)

    def _next_batch(self) -> pb.ToAgent | None:
        if len(self._flights) > self.workers or (queue := self._next_queue()) is None:
            return None
        form: Form = queue[0].form
        pace = self._usual_pace(form)
        most = self._batch_size(form, pace)
        if self.shared and len(self._flights) >= self.workers and pace > _BATCH_SECONDS:
            return None  # a long run sent ahead would double another deployment's wait
        # A second batch hides the round trip, but doubles the messages, which costs more than it
        # saves when both the work and the trip are short.
        if self._flights and len(queue) < most and pace + self._trip < _PIPELINE_FROM_SECONDS:
            return None

        now = time.monotonic()
        metrics.QUEUE_SECONDS.observe(now - queue[0].queued_at)
        jobs: list[Job] = []
        while queue and len(jobs) < most and queue[0].form is form:
            if jobs and (jobs[0].alone or queue[0].alone or jobs[0].packed != queue[0].packed):
                break
            job = queue.popleft()
            if job.queued:
                job.queued = False
                jobs.append(job)
        self._clock = max(self._had.get(form.owner, 0.0), self._clock)
        self._had[form.owner] = self._clock + max(pace, 1e-6) * len(jobs)
        self._next_id += 1
        self._flights[self._next_id] = _Flight(jobs, now)
        return form.batch(self._next_id, jobs)

    def _batch_size(self, form: Form, pace: float) -> int:
        seconds = _SHARED_BATCH_SECONDS if self.shared else _BATCH_SECONDS
        side_by_side = min(self.workers, len(form.parts))
        most = min(form.largest_batch, int(seconds * side_by_side / max(pace, 1e-6)))
        if len(form.parts) > 1:
            # Were nearly all callers in one batch, the coordinator would idle until its replies.
            most = min(most, max(_FEWEST_HALVED, math.ceil(self.outstanding / 2)))
        return max(1, most)

    def _note_run(self, flight: _Flight, member: str, run_ms: float) -> None:
        seconds, count = run_ms / 1000 if 0 <= run_ms < 1e7 else 0.0, len(flight.jobs)
        flight.ran += seconds
        if pace := self.paces.get(member):
            pace.note(seconds / count)
            flight.expected += pace.loaded * count

    def _land(self, last: pb.Reply, now: float) -> None:
        """End a batch's flight, and measure it."""
        flight = self._flights.pop(last.id)
        self._settle(flight.jobs[0], -len(flight.jobs))
        if self.outstanding:
            self._wake.set()
        latency, service = now - flight.sent_at, now - max(flight.sent_at, self._replied_at)
        if flight.sent_at >= self._replied_at:  # it waited behind no other batch
            trip = max(0.0, latency - flight.ran)
            metrics.NETWORK_SECONDS.observe(trip)
            self._trip = min(trip, self._trip + 0.01 * (trip - self._trip))
        self.latency = latency if self.latency is None else 0.8 * self.latency + 0.2 * latency
        if flight.jobs[0].form.sha256 in self.paces and not last.error:
            slow = service > self.allowance(flight.expected, 0.5)
            self.slow_streak = self.slow_streak + 1 if slow else 0
        self.heard = self._replied_at = now
        self.silence = 0.0
        metrics.INFERENCE_SECONDS.observe(flight.ran)
        metrics.BATCH_SIZE.observe(len(flight.jobs))
