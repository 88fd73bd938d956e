"""Collecting one generation's votes on one input, until there are enough or time is up."""

import asyncio
from collections.abc import Sequence
from typing import Any

import numpy as np

from covey_core.arrays import Array
from covey_selector.classes.stopping import is_decided, lead
from covey_server.deployments.generation import Generation
from covey_server.devices.batcher import Job
from covey_server.devices.device import Device


class Ballot:
    """Mode `all`: ask every member and wait for each. Slots number the generation's seats."""

    def __init__(self, generation: Generation, payloads: Sequence[bytes]) -> None:
        self.generation = generation
        self.votes: dict[int, Array] = {}
        self.missing: dict[int, dict[str, Any]] = {}
        self.asked: dict[int, list[Device]] = {}  # each slot's devices, in the order tried
        self.invalid: list[Device] = []
        self.timed_out = False
        self._payloads = payloads
        self._jobs: dict[int, Job] = {}
        self._loop = asyncio.get_running_loop()
        self._done: asyncio.Future[None] = self._loop.create_future()

    async def collect(self, seconds: float) -> None:
        generation = self.generation
        generation.ballots += 1
        self._timer = self._loop.call_later(seconds / 2, self._half_time, seconds / 2)
        try:
            self._advance()
            await self._done
        finally:
            self._timer.cancel()
            self._finish()
            generation.ballots -= 1
            if generation.on_drained and not generation.ballots:
                generation.on_drained()

    def answered(self, job: Job, row: Array) -> None:
        del self._jobs[job.slot]
        self.votes[job.slot] = row
        self._advance()

    def failed(self, job: Job, reason: str, invalid: bool = False) -> None:
        del self._jobs[job.slot]
        if invalid:
            self.invalid.append(self.asked[job.slot][-1])
        self._ask(job.slot, reason)
        self._advance()

    def _advance(self) -> None:
        self._ask_the_rest()
        if not self._jobs:
            self._finish()

    def _ask_the_rest(self) -> None:
        if len(self.asked) < len(self.generation.seats):
            for slot in range(len(self.generation.seats)):
                if slot not in self.asked:
                    self._ask(slot)

    def _ask(self, slot: int, reason: str | None = None) -> None:
        """Give the slot to its least busy device that has not failed it, or note it as missing."""
        seat, tried = self.generation.seats[slot], self.asked.setdefault(slot, [])
        if found := seat.least_busy(tried):
            device, lane = found
            tried.append(device)
            payload = self._payloads[self.generation.spec_of[slot]]
            self._jobs[slot] = job = Job(self, slot, seat.form, payload, lane)
            lane.submit(job)
        elif reason:
            self._miss(slot, tried[-1], reason)
        elif seat.devices:
            self._miss(slot, seat.devices[0], seat.devices[0].absence())
        else:
            self._miss(slot, None, "no device is ready for it")

    def _miss(self, slot: int, device: Device | None, reason: str) -> None:
        name = self.generation.record.names[slot]
        self.missing[slot] = {"member": name, "device": device and device.name, "reason": reason}

    def _half_time(self, left: float) -> None:
        self._timer = self._loop.call_later(left, self._expire)
        if not self._done.done():
            self._ask_the_rest()

    def _expire(self) -> None:
        self.timed_out = not self._done.done()
        for slot in self._jobs:
            self._miss(slot, self.asked[slot][-1], "no reply by the deadline")
        self._finish()

    def _finish(self) -> None:
        for job in self._jobs.values():
            job.abandon()
        self._jobs.clear()
        if not self._done.done():
            self._done.set_result(None)

    def _total(self) -> Array:
        total: Array = np.add.reduce(np.array(list(self.votes.values()), np.float64))
        return total


class EarlyBallot(Ballot):
    """Mode `early`: ask every member, and stop once those outstanding cannot change the label."""

    def _advance(self) -> None:
        self._ask_the_rest()
        outstanding, votes = len(self._jobs), len(self.votes)
        enough = votes > outstanding and votes >= self.generation.quorum
        if not outstanding or (enough and is_decided(self._total(), outstanding)):
            self._finish()


class CascadeBallot(Ballot):
    """Mode `cascade`: ask one member after another, until the vote's lead passes a threshold.

    Thresholds hold only for the order they were fitted on. So a missing member, or half the time
    gone, has the rest asked at once.
    """

    def __init__(
        self, generation: Generation, payloads: Sequence[bytes], cascades: Sequence[Sequence[float]]
    ) -> None:
        super().__init__(generation, payloads)
        self._first = generation.turn = (generation.turn + 1) % len(cascades)
        self._thresholds = cascades[self._first]

    def _advance(self) -> None:
        stage, seats = len(self.asked), len(self.generation.seats)
        if self.missing or stage == seats:
            super()._advance()
        elif self._jobs:
            return
        elif (
            stage >= self.generation.quorum
            and lead(self._total()) / stage > self._thresholds[stage - 1]
        ):
            self._finish()
        else:
            self._ask((self._first + stage) % seats)
            if self.missing:
                super()._advance()
