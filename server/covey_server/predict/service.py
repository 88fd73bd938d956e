"""Answering predictions. Every transport calls this, and it knows none of them."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey_core.errors import BadInput, CoveyError, Overloaded, TimedOut, TooLarge, Unavailable
from covey_core.pool.manifest import InputSpec, TableSpec
from covey_server import metrics
from covey_server.deployments.deployment import Fleet
from covey_server.deployments.generation import Generation
from covey_server.predict.ballot import Ballot, CascadeBallot, EarlyBallot
from covey_server.predict.decoding import Item, encoder_for
from covey_server.settings import Limits

Answer = dict[str, Any]

_WINDOW = 64  # the most items of one batch request that are queued at once
_INVALID_TRIES = 3


@dataclass(frozen=True)
class Options:
    mode: str | None = None
    timeout: float | None = None
    top: int | None = None
    explain: bool = False
    coverage: float | None = None


class Service:
    def __init__(self, fleet: Fleet, limits: Limits) -> None:
        spec = fleet.choice.pool.members[0].input
        self.takes_rows = isinstance(spec, TableSpec)
        self._fleet = fleet
        self._limits = limits
        self._batch_workers = 0
        self._encoder = encoder_for(spec, limits.pixels)

    def admit(self) -> None:
        """Refuse at once what would spend most of its time in a queue."""
        generation = self._fleet.generation
        waits = []
        for seat in generation.seats if generation else ():
            if found := seat.least_busy():
                waits.append(found[1].outstanding * found[1].pace)
        # One slow member need not turn callers away, since the others can answer without it.
        if waits and sorted(waits)[len(waits) // 2] > self._fleet.serving.timeout / 2:
            raise Overloaded(
                "The devices have more work queued than they can do in time. Retry shortly."
            )

    async def predict(self, item: Item, options: Options) -> Answer:
        fleet = self._fleet
        mode, coverage = self._check(options)
        seconds = options.timeout or fleet.serving.timeout
        deadline = time.monotonic() + seconds
        specs: Sequence[InputSpec] = ()
        ballot: Ballot | None = None
        invalid_tries = 0
        while True:
            generation = fleet.generation
            needed = generation.specs if generation else (fleet.choice.pool.members[0].input,)
            if needed is not specs and needed != specs:
                started, specs = time.monotonic(), needed
                payloads = await self._encoder.encode(item, specs)
                metrics.DECODE_SECONDS.observe(time.monotonic() - started)
                continue  # the generation may have changed meanwhile
            if generation and len(generation.seats) >= generation.quorum:
                cascades = await generation.cascades() if mode == "cascade" else None
                if generation is not fleet.generation:
                    continue
                if cascades:
                    ballot = CascadeBallot(generation, payloads, cascades)
                else:
                    ballot = (EarlyBallot if mode == "early" else Ballot)(generation, payloads)
                await ballot.collect(max(0.0, deadline - time.monotonic()))
                self._blame(ballot)
                if len(ballot.votes) >= generation.quorum:
                    return await self._answer(ballot, coverage, options)
                invalid_tries += bool(ballot.invalid)
            # Too few could answer. If the fleet heals in time, ask the next generation.
            left = deadline - time.monotonic()
            if (ballot and ballot.timed_out) or invalid_tries >= _INVALID_TRIES:
                assert ballot is not None
                raise _no_quorum(ballot, seconds)
            if left <= 0 or not fleet.may_answer_soon():
                raise fleet.not_ready()
            if generation is fleet.generation:
                await fleet.changed(min(left, 0.2))

    async def predict_many(
        self, items: Sequence[Item], options: Options
    ) -> list[Answer | CoveyError]:
        """In order, each item failing alone. An item's deadline starts when its turn comes."""
        if len(items) > self._limits.batch_items:
            raise too_many_items(self._limits.batch_items)
        self._check(options)
        if not (self._fleet.can_answer() or self._fleet.may_answer_soon()):
            raise self._fleet.not_ready()
        results: dict[int, Answer | CoveyError] = {}
        waiting = iter(enumerate(items))

        async def work() -> None:
            for index, item in waiting:
                try:
                    results[index] = await self.predict(item, options)
                except CoveyError as error:
                    results[index] = error
                    await asyncio.sleep(0)

        # All batches share one allowance, which bounds the decoded pictures held at once.
        spare = max(1, self._limits.queued_requests - self._batch_workers)
        workers = min(len(items), self._window(), spare)
        self._batch_workers += workers
        try:
            await asyncio.gather(*(work() for _ in range(workers)))
        finally:
            self._batch_workers -= workers
        return [results[index] for index in range(len(items))]

    def _window(self) -> int:
        """About a tenth of the default deadline's worth of work on the slowest voter."""
        generation, slowest = self._fleet.generation, 1e-6
        for seat in generation.seats if generation else ():
            if found := seat.least_busy():
                lane = found[1]
                item = max(lane.pace, lane.item_seconds[seat.form.member.sha256])
                slowest = max(slowest, item / len(seat.devices))
        return max(2, min(_WINDOW, int(self._fleet.serving.timeout / 10 / slowest)))

    def _check(self, options: Options) -> tuple[str, float | None]:
        fleet = self._fleet
        judge = (fleet.generation or fleet.choice).judge
        coverage = options.coverage or judge.default_coverage
        mode = options.mode
        if mode is None:
            usable = coverage is None and fleet.serving.mode in judge.modes
            mode = fleet.serving.mode if usable else "all"
        if mode not in judge.modes:
            raise BadInput(
                f"This pool answers in mode {' or '.join(judge.modes)}, not {mode}: the others "
                "need classifiers, and cascade needs a scored pool.",
                "unknown_mode",
            )
        if coverage is not None and mode != "all":
            raise BadInput(
                f"Coverage cannot be promised in mode {mode}, where the input decides who votes. "
                "Use mode=all.",
                "coverage_unavailable",
            )
        return mode, coverage

    def _blame(self, ballot: Ballot) -> None:
        """An odd input can break every member, so a device is blamed only if others coped."""
        for device in ballot.invalid:
            device.probe_at = 0.0
            if ballot.votes and device.blames.note(time.monotonic()):
                self._fleet.set_aside(device, "invalid output: NaN or out of range")

    async def _answer(self, ballot: Ballot, coverage: float | None, options: Options) -> Answer:
        generation: Generation = ballot.generation
        judge, names = generation.judge, generation.record.names
        slots = tuple(sorted(ballot.votes))
        rows = np.array([ballot.votes[slot] for slot in slots])
        calibration = generation.calibration
        if ballot.missing:
            if coverage is not None and ballot.invalid and not all(d.aside for d in ballot.invalid):
                raise Unavailable(
                    "A member gave invalid output on this very input, so coverage cannot be "
                    "promised for it. Check the input's values, and `covey status`.",
                    "coverage_unavailable",
                )
            if len(slots) + len(ballot.missing) == len(names):
                calibration = await generation.calibration_for(slots)
        answer = judge.answer(rows, calibration, coverage, options.top)
        missing = [ballot.missing[slot] for slot in sorted(ballot.missing)] + generation.vacancies
        answer["generation"] = generation.record.number
        answer["voters"] = [names[slot] for slot in slots]
        answer["missing"] = missing
        answer["degraded"] = bool(missing)
        if options.explain:
            answer["votes"] = [
                {"member": names[slot], "device": ballot.asked[slot][-1].name, **judge.explain(row)}
                for slot, row in zip(slots, rows, strict=True)
            ]
        for slot, agreed in zip(slots, judge.agrees(rows, answer), strict=True):
            generation.seats[slot].votes[agreed].inc()
        metrics.MEMBER_RUNS.observe(len(ballot.asked))
        if missing:
            metrics.DEGRADED.inc()
        return answer


def too_many_items(limit: int) -> TooLarge:
    return TooLarge(f"A batch may hold {limit} items at most. Send it in parts.", "too_many_items")


def _no_quorum(ballot: Ballot, seconds: float) -> CoveyError:
    causes = "; ".join(f"{m['member']}: {m['reason']}" for m in list(ballot.missing.values())[:5])
    text = f"{len(ballot.votes)} members answered, and the quorum is {ballot.generation.quorum}"
    if ballot.timed_out:
        return TimedOut(
            f"After {1000 * seconds:g} ms, {text} ({causes}). Raise timeout_ms, or retry."
        )
    return Unavailable(
        f"{text} ({causes}). Check the input's values, and `covey status`.", "no_quorum"
    )
