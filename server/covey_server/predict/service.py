"""Answering one deployment's predictions. Every transport calls this, and it knows none of them."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from covey_core.errors import BadInput, CoveyError, TimedOut, TooLarge, Unavailable
from covey_core.inputs.base import InputKind, Item, Packed, Prepared
from covey_core.inputs.specs import InputSpec
from covey_server import metrics
from covey_server.deployments.deployment import Deployment
from covey_server.deployments.generation import Generation
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.samples import similar_samples
from covey_server.devices.jobs import Fault
from covey_server.predict import admission
from covey_server.predict.answers import answer_of
from covey_server.predict.ballot import Ballot
from covey_server.predict.decoding import Decoder
from covey_server.predict.modes import ballot_for, check_mode
from covey_server.predict.tally import Tally
from covey_tasks.answers import Answer
from covey_tasks.voting import Options

_WINDOW = 64  # the most items of one batch request that are queued at once
_MOST_NUMBERS = 6_000_000  # in one batch's answers; each takes about 60 bytes meanwhile
_FAULTY_TRIES = 3
_LONGEST_TURN_SECONDS = 600.0


@dataclass(slots=True)
class _Request:
    """One item on its way to an answer. Times are monotonic."""

    item: Item
    options: Options
    patient: bool
    seconds: float  # that it is allowed
    arrived: float
    deadline: float
    specs: Sequence[InputSpec] = ()  # that it is prepared for
    prepared: Sequence[Prepared | Packed] = ()
    may_pack: bool = True
    ballot: Ballot | None = None  # the last one
    faulty_tries: int = 0


class Service:
    def __init__(self, deployment: Deployment, decoder: Decoder) -> None:
        self.kind: InputKind[Any] = deployment.ranking.kind
        self._deployment = deployment
        self._serving = deployment.registry.serving
        self._decoder = decoder
        self._batch_workers = 0
        self._threads = decoder.ordinary_threads()
        self.tally = Tally()
        self.on_answer: Callable[[Item, Ballot, Answer], None] | None = None
        # Answers in the members' place, while the pool is untaught.
        self.collect: Callable[[Item, Ranking, bool], Awaitable[Answer]] | None = None

    def admit(self, options: Options) -> None:
        """Refuse, before its body is read, what would spend most of its time in a queue."""
        generation = self._deployment.generation
        seen = generation and admission.pressing(generation)
        if generation and seen and not self._has_room(generation, seen, options):
            raise admission.overloaded()

    async def predict(self, item: Item, options: Options, patient: bool = False) -> Answer:
        """A `patient` item waits for room, and its deadline starts only then."""
        seconds, now = options.timeout or self._serving.timeout, time.monotonic()
        request = _Request(item, options, patient, seconds, now, now + seconds)
        while True:
            check_mode(options, self._deployment.serving)
            generation = await self._prepare(request)
            if self.collect and (ranking := self._deployment.ranking).pool.is_untaught:
                return await self.collect(item, ranking, options.keep)
            if generation and len(generation.seats) >= generation.quorum:
                ballot = await self._vote(request, generation)
                if ballot is None:
                    continue
                if len(ballot.votes) >= generation.quorum:
                    return await self._answer(request, ballot)
                request.faulty_tries += bool(ballot.faults)
            await self._wait_for_healing(request, generation)

    async def ask(self, item: Item, options: Options) -> Answer:
        """`predict`, for a caller that does not come through the gateway and wait there."""
        self.tally.waiting += 1
        try:
            return await self.predict(item, options)
        finally:
            self.tally.waiting -= 1

    async def _prepare(self, request: _Request) -> Generation | None:
        """Make what the serving generation takes. Another may take over while that is done."""
        deployment, limits = self._deployment, self._decoder.limits
        while True:
            generation = deployment.generation
            specs = generation.specs if generation else (deployment.ranking.pool.input,)
            if specs is request.specs or specs == request.specs:
                return generation
            request.specs = specs
            packed = None
            if request.may_pack and generation and generation.takes_files():
                packed = self.kind.packer.pack(request.item, specs, limits.pixels)
            deadline = None if request.patient else request.deadline
            request.prepared = packed or await self._decoder.prepare(
                self.kind, request.item, specs, deadline, self._threads
            )

    async def _vote(self, request: _Request, generation: Generation) -> Ballot | None:
        """The finished ballot, or None if the request must start again."""
        ballot = await ballot_for(generation, request.prepared, request.options)
        if generation is not self._deployment.generation:
            return None
        outlooks = admission.pressing(generation)
        if request.ballot is None and not await self._take_turn(request, generation, outlooks):
            return None
        request.ballot = ballot
        left = max(0.0, request.deadline - time.monotonic())
        late = admission.hopeless(outlooks, generation.quorum, left) if outlooks else []
        if outlooks and request.options.timeout is None:
            # A deadline that the caller did not set allows for what is excused.
            left += max((o.excused for slot, o in outlooks.items() if slot not in late), default=0)
        await ballot.collect(left, late)
        if ballot.unread:  # decoding it here gives the tensors, or the right error
            request.specs, request.may_pack = (), False
            return None
        self._blame(ballot)
        return ballot

    async def _take_turn(
        self, request: _Request, generation: Generation, outlooks: dict[int, admission.Outlook]
    ) -> bool:
        """Whether the devices have room now. Only a patient request may wait for it."""
        if outlooks and not self._has_room(generation, outlooks, request.options, request.patient):
            if not request.patient or time.monotonic() > request.arrived + _LONGEST_TURN_SECONDS:
                raise admission.overloaded()
            await asyncio.sleep(0.05)
            return False
        if request.patient:
            request.deadline = time.monotonic() + request.seconds
        return True

    async def _answer(self, request: _Request, ballot: Ballot) -> Answer:
        answer = await answer_of(ballot, request.options)
        self.tally.note_answer(answer)
        if ballot.packed:
            metrics.PACKED.inc()
        if self.on_answer and request.options.keep:
            self.on_answer(request.item, ballot, answer)
        if request.options.similar:
            ranking, votes = ballot.generation.ranking, list(ballot.votes.values())
            answer["similar"] = await asyncio.to_thread(similar_samples, ranking, votes)
        return answer

    async def _wait_for_healing(self, request: _Request, generation: Generation | None) -> None:
        """Too few could answer. If the fleet heals in time, the next generation is asked."""
        deployment, ballot = self._deployment, request.ballot
        if ballot and (ballot.timed_out or request.faulty_tries >= _FAULTY_TRIES):
            raise _no_quorum(ballot, request.seconds)
        left = request.deadline - time.monotonic()
        if left <= 0 or not deployment.may_answer_soon():
            raise deployment.not_ready()
        if generation is deployment.generation:
            await deployment.registry.changed(min(left, 0.2))

    async def predict_many(
        self, values: Sequence[Any], read: Callable[[Any], Item], options: Options
    ) -> list[Answer | CoveyError]:
        """In order, each item failing alone. An item's deadline starts when its turn comes."""
        deployment, limits = self._deployment, self._decoder.limits
        if len(values) > limits.batch_items:
            raise too_many_items(limits.batch_items)
        ranking = deployment.serving
        check_mode(options, ranking)
        numbers = math.prod(ranking.task.shape) * (1 + ranking.k * options.explain)
        if len(values) > (fitting := max(1, _MOST_NUMBERS // numbers)):
            raise too_many_items(fitting, " with answers as large as these")
        if not (deployment.can_answer() or deployment.may_answer_soon()):
            raise deployment.not_ready()
        results: dict[int, Answer | CoveyError] = {}
        waiting = iter(enumerate(values))

        async def work() -> None:
            for index, value in waiting:
                try:
                    results[index] = await self._predict_in_turn(read(value), options)
                except CoveyError as error:
                    results[index] = error
                    await asyncio.sleep(0)

        # All batches share one allowance, which bounds the decoded items held at once.
        spare = max(1, limits.queued_requests - self._batch_workers)
        workers = min(len(values), self._window(), spare)
        self._batch_workers += workers
        try:
            await asyncio.gather(*(work() for _ in range(workers)))
        finally:
            self._batch_workers -= workers
        return [results[index] for index in range(len(values))]

    async def _predict_in_turn(self, item: Item, options: Options) -> Answer:
        """If the devices slowed down under it, it was queued too early, and gets another turn."""
        before = self._slowest()
        try:
            return await self.predict(item, options, patient=True)
        except TimedOut:
            if not 2 * before < self._slowest() < (options.timeout or self._serving.timeout):
                raise
        return await self.predict(item, options, patient=True)

    def _has_room(
        self,
        generation: Generation,
        seen: dict[int, admission.Outlook],
        options: Options,
        patient: bool = False,
    ) -> bool:
        """A busy member need not turn callers away; but an item that can wait, waits for it."""
        seconds = max(options.timeout or 0.0, self._serving.timeout)
        return admission.has_room(seen, len(seen) if patient else generation.quorum, seconds)

    def _slowest(self) -> float:
        generation = self._deployment.generation
        seen = admission.outlooks(generation) if generation else {}
        return max((outlook.pace for outlook in seen.values()), default=0.0)

    def _window(self) -> int:
        """About a tenth of the default deadline's worth of work, and enough for every replica."""
        generation = self._deployment.generation
        replicas = (
            max((len(seat.devices) for seat in generation.seats), default=1) if generation else 1
        )
        worth = int(replicas * self._serving.timeout / 10 / max(self._slowest(), 1e-6))
        return min(_WINDOW, max(replicas + 1, worth))

    def _blame(self, ballot: Ballot) -> None:
        """An odd input can break any member, so a probe decides. Only NaN that keeps coming, where
        others cope, sets a device aside without one."""
        for device, member, fault in ballot.faults:
            device.suspect(member)
            if fault is Fault.INVALID and ballot.votes and device.blames.note(time.monotonic()):
                self._deployment.registry.blame(
                    device, member, "invalid output: NaN or out of range"
                )


def too_many_items(limit: int, when: str = "") -> TooLarge:
    text = f"A batch may hold {limit} items at most{when}. Send it in parts."
    return TooLarge(text, "too_many_items")


def _no_quorum(ballot: Ballot, seconds: float) -> CoveyError:
    causes = "; ".join(f"{m['member']}: {m['reason']}" for m in list(ballot.missing.values())[:5])
    text = f"{len(ballot.votes)} members answered, and the quorum is {ballot.generation.quorum}"
    if ballot.timed_out:
        return TimedOut(
            f"After {1000 * seconds:g} ms, {text} ({causes}). Raise timeout_ms, or retry."
        )
    if all(fault is Fault.RAISED and not device.aside for device, _, fault in ballot.faults):
        return BadInput(f"The members cannot run on this input ({causes}).", "bad_value")
    return Unavailable(
        f"{text} ({causes}). Check the input's values, and `covey status`.", "no_quorum"
    )
