"""Answering one deployment's predictions. Every transport calls this, and it knows none of them."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, cast

from covey_core.errors import BadInput, CoveyError, TimedOut, TooLarge, Unavailable
from covey_core.inputs.base import InputKind, Item, Packed, Prepared
from covey_server import metrics
from covey_server.deployments.deployment import Deployment
from covey_server.deployments.generation import Generation
from covey_server.devices.jobs import Fault
from covey_server.predict import admission
from covey_server.predict.answers import answer_of
from covey_server.predict.ballot import Ballot, CascadeBallot, EarlyBallot
from covey_server.predict.decoding import Decoder
from covey_server.predict.tally import Tally
from covey_server.predict.windows import WindowedBallot
from covey_tasks.voting import Answer, Options

_WINDOW = 64  # the most items of one batch request that are queued at once
_MOST_NUMBERS = 6_000_000  # in one batch's answers; each takes about 60 bytes meanwhile
_FAULTY_TRIES = 3
_LONGEST_TURN_SECONDS = 600.0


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

    def admit(self, options: Options) -> None:
        """Refuse, before its body is read, what would spend most of its time in a queue."""
        generation = self._deployment.generation
        seen = generation and admission.pressing(generation)
        if generation and seen and not self._has_room(generation, seen, options):
            raise admission.overloaded()

    async def predict(self, item: Item, options: Options, patient: bool = False) -> Answer:
        """A `patient` item waits for room, and its deadline starts only then."""
        deployment, mode = self._deployment, self._mode(options)
        seconds = options.timeout or self._serving.timeout
        deadline = (arrived := time.monotonic()) + seconds
        specs: Sequence[Any] = ()
        ballot: Ballot | None = None
        faulty_tries, may_pack = 0, True
        while True:
            generation = deployment.generation
            needed = generation.specs if generation else (deployment.ranking.pool.input,)
            if needed is not specs and needed != specs:
                specs = needed
                packed = None
                if may_pack and generation and generation.takes_files():
                    packed = self.kind.pack(item, specs, self._decoder.limits.pixels)
                prepared = packed or await self._decoder.prepare(
                    self.kind, item, specs, None if patient else deadline, self._threads
                )
                continue  # the generation may have changed meanwhile
            if generation and len(generation.seats) >= generation.quorum:
                candidate = await self._ballot(generation, prepared, mode)
                if generation is not deployment.generation:
                    continue
                seen = admission.pressing(generation)
                if seen and not ballot and not self._has_room(generation, seen, options, patient):
                    if not patient or time.monotonic() > arrived + _LONGEST_TURN_SECONDS:
                        raise admission.overloaded()
                    await asyncio.sleep(0.05)
                    continue
                if ballot is None and patient:
                    deadline = time.monotonic() + seconds
                ballot, left = candidate, max(0.0, deadline - time.monotonic())
                late = admission.hopeless(seen, generation.quorum, left) if seen else []
                # A deadline that the caller did not set allows for what is excused.
                if seen and options.timeout is None:
                    left += max((o.excused for s, o in seen.items() if s not in late), default=0)
                await ballot.collect(left, late)
                if ballot.unread:  # decoding it here gives the tensors, or the right error
                    specs, may_pack = (), False
                    continue
                self._blame(ballot)
                if len(ballot.votes) >= generation.quorum:
                    answer = await answer_of(ballot, options)
                    self.tally.note_answer(answer)
                    if packed:
                        metrics.PACKED.inc()
                    if self.on_answer and options.keep:
                        self.on_answer(item, ballot, answer)
                    return answer
                faulty_tries += bool(ballot.faults)
            # Too few could answer. If the fleet heals in time, ask the next generation.
            left = deadline - time.monotonic()
            if ballot and (ballot.timed_out or faulty_tries >= _FAULTY_TRIES):
                raise _no_quorum(ballot, seconds)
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
        self._mode(options)
        ranking = deployment.serving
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

    async def _ballot(
        self, generation: Generation, prepared: Sequence[Prepared | Packed], mode: str
    ) -> Ballot:
        if len(prepared[0].spans) > 1:
            return WindowedBallot(generation, cast(Sequence[Prepared], prepared))
        if mode == "cascade":
            return CascadeBallot(generation, prepared, await generation.cascades())
        return (EarlyBallot if mode == "early" else Ballot)(generation, prepared)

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

    def _mode(self, options: Options) -> str:
        ranking, mode = self._deployment.serving, options.mode
        coverage = options.coverage or ranking.task.usual_coverage
        if mode is None:
            usable = coverage is None and self._serving.mode in ranking.modes
            return self._serving.mode if usable else "all"
        if mode not in ranking.modes:
            raise BadInput(
                f"This pool answers in mode {' or '.join(ranking.modes)}, not {mode}: the others "
                "need one class an input, and cascade needs a scored pool.",
                "unknown_mode",
            )
        if coverage is not None and mode != "all":
            raise BadInput(
                f"Coverage cannot be promised in mode {mode}, where the input decides who votes. "
                "Use mode=all.",
                "coverage_unavailable",
            )
        return mode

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
