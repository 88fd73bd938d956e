"""Collecting one generation's votes on one input, until there are enough or time is up."""

import asyncio
from collections.abc import Collection, Sequence

from covey_core.arrays import Outputs
from covey_core.inputs.base import Packed, Prepared
from covey_server.deployments.generation import AskingOrder, Generation
from covey_server.devices.batcher import Batcher
from covey_server.devices.device import Device
from covey_server.devices.jobs import Fault, Job
from covey_tasks.answers import Missing
from covey_tasks.voting import Vote

_LATE = "no reply by the deadline"


class Ballot:
    """Mode `all`: ask every member and wait for each. Slots number the generation's seats."""

    def __init__(self, generation: Generation, prepared: Sequence[Prepared | Packed]) -> None:
        self.generation = generation
        self.votes: dict[int, Vote] = {}
        self.missing: dict[int, Missing] = {}
        self.asked: dict[int, list[Device]] = {}  # each slot's devices, in the order tried
        self.faults: list[tuple[Device, str, Fault]] = []  # that the input may have caused
        self.timed_out = False
        self.unread = False  # a device could not take the item packed, so the ballot is void
        self.spans = prepared[0].spans if prepared else ()
        self._prepared = prepared
        self._payloads = [each.payload for each in prepared]
        self.packed = bool(prepared) and isinstance(prepared[0], Packed)
        self._hopeless: Collection[int] = ()
        self._jobs: dict[int, Job] = {}
        self._loop = asyncio.get_running_loop()
        self._done: asyncio.Future[None] = self._loop.create_future()

    async def collect(self, seconds: float, hopeless: Collection[int] = ()) -> None:
        """The `hopeless` slots are not asked: they could not reply in time."""
        generation = self.generation
        generation.ballots += 1
        self._hopeless = hopeless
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

    def windows(self) -> Sequence[dict[int, Vote]]:
        """The votes on each of `spans`."""
        return [self.votes]

    def way_of_asking(self) -> tuple[tuple[int, ...], tuple[float, ...]]:
        """The slots, and any cascade's thresholds, by which stored scores give the same answers."""
        return tuple(sorted(self.votes)), ()

    def answered(self, job: Job, outputs: Sequence[Outputs]) -> None:
        generation = self.generation
        for slot, its in zip(job.slots, outputs, strict=True):
            del self._jobs[slot]
            geometry = self._prepared[generation.spec_of[slot]].geometry
            self.votes[slot] = Vote(generation.seats[slot].index, its, geometry)
        self._advance()

    def failed(self, job: Job, reason: str, fault: Fault) -> None:
        for slot in job.slots:
            del self._jobs[slot]
        if job.packed and fault is Fault.RAISED:
            self.unread = True
            return self._finish()
        for slot in job.slots:
            if len(job.slots) > 1:  # one member may have failed them all, so each is tried alone
                self.asked[slot].pop()
            elif fault is not Fault.DEVICE:
                self.faults.append((self.asked[slot][-1], job.form.sha256, fault))
            self._ask(slot, reason)
        self._advance()

    def _advance(self) -> None:
        self._ask_the_rest()
        if not self._jobs:
            self._finish()

    def _ask_the_rest(self) -> None:
        generation = self.generation
        if len(self.asked) == len(generation.seats):
            return
        rest = [slot for slot in range(len(generation.seats)) if slot not in self.asked]
        if not generation.shares_devices:
            for slot in rest:
                self._ask(slot)
            return
        # Seats on one device get the input once. Idle devices share the seats out, for speed.
        groups: dict[tuple[Batcher, int], list[int]] = {}
        claimed: dict[Device, float] = {}
        for slot in rest:
            if found := self._choose(slot, None, claimed):
                device, batcher = found
                payload = 0 if self.packed else generation.spec_of[slot]
                groups.setdefault((batcher, payload), []).append(slot)
                if not batcher.outstanding:
                    pace = batcher.pace(generation.seats[slot].form.sha256)
                    claimed[device] = claimed.get(device, 0.0) + pace
        for (batcher, _), slots in groups.items():
            self._submit(batcher, tuple(slots))

    def _ask(self, slot: int, reason: str | None = None) -> None:
        if found := self._choose(slot, reason):
            self._submit(found[1], (slot,))

    def _choose(
        self, slot: int, reason: str | None, claimed: dict[Device, float] | None = None
    ) -> tuple[Device, Batcher] | None:
        """The slot's soonest device that has not failed it. With none, it is noted as missing."""
        seat, tried = self.generation.seats[slot], self.asked.setdefault(slot, [])
        if slot in self._hopeless:
            self._miss(slot, next(iter(seat.devices), None), _LATE)
        elif found := seat.soonest(tried, claimed):
            tried.append(found[0])
            if not self.packed or found[0].takes_files(seat.form.sha256):
                return found
            self.unread = True
            self._loop.call_soon(self._finish)
        elif reason and tried:
            self._miss(slot, tried[-1], reason)
        elif seat.devices:
            self._miss(slot, seat.devices[0], seat.devices[0].absence())
        else:
            self._miss(slot, None, "no device is ready for it")
        return None

    def _submit(self, batcher: Batcher, slots: tuple[int, ...]) -> None:
        payload = self._payloads[self.generation.spec_of[slots[0]]]
        job = Job(self, slots, self.generation.form_for(slots), payload, self.packed)
        for slot in slots:
            self._jobs[slot] = job
        batcher.submit(job)

    def _miss(self, slot: int, device: Device | None, reason: str) -> None:
        name = self.generation.record.names[slot]
        self.missing[slot] = {
            "member": name,
            "device": device.name if device else None,
            "reason": reason,
        }

    def _half_time(self, left: float) -> None:
        self._timer = self._loop.call_later(left, self._expire)
        if not self._done.done():
            self._ask_the_rest()

    def _expire(self) -> None:
        self.timed_out = not self._done.done()
        for slot in self._jobs:
            self._miss(slot, self.asked[slot][-1], _LATE)
        self._finish()

    def _finish(self) -> None:
        for job in self._jobs.values():
            job.abandon()
        self._jobs.clear()
        if not self._done.done():
            self._done.set_result(None)


class EarlyBallot(Ballot):
    """Mode `early`: ask every member, and stop once those outstanding cannot change the answer."""

    def _advance(self) -> None:
        self._ask_the_rest()
        outstanding, votes = len(self._jobs), list(self.votes.values())
        enough = len(votes) > outstanding and len(votes) >= self.generation.quorum
        stopping = self.generation.task.voting.stopping
        if not outstanding or (enough and stopping and stopping.is_decided(votes, outstanding)):
            self._finish()


class CascadeBallot(Ballot):
    """Mode `cascade`: ask one member after another, until the vote's lead passes a threshold.

    Thresholds hold only for the order they were fitted on. So a missing member, or half the time
    gone, has the rest asked at once.
    """

    def __init__(
        self,
        generation: Generation,
        prepared: Sequence[Prepared | Packed],
        cascades: Sequence[AskingOrder],
    ) -> None:
        super().__init__(generation, prepared)
        generation.turn = (generation.turn + 1) % len(cascades)
        self._order, self._thresholds = cascades[generation.turn]

    def way_of_asking(self) -> tuple[tuple[int, ...], tuple[float, ...]]:
        if self.missing:
            return super().way_of_asking()
        return tuple(self._order), tuple(self._thresholds)

    def _advance(self) -> None:
        stage, stopping = len(self.asked), self.generation.task.voting.stopping
        assert stopping is not None
        if self.missing or stage == len(self._order):
            super()._advance()
        elif self._jobs:
            return
        elif (
            stage >= self.generation.quorum
            and stopping.lead(list(self.votes.values())) > self._thresholds[stage - 1]
        ):
            self._finish()
        else:
            self._ask(self._order[stage])
            if self.missing:
                super()._advance()
