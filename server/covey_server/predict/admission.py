"""Whether the devices can take a request, and which of them could answer it in time."""

from typing import NamedTuple

from covey_core.errors import Overloaded
from covey_server.deployments.generation import Generation
from covey_server.devices.batcher import BRISK_SECONDS

_QUEUE_SHARE = 0.5  # of the deadline
_WHOLE_SHARE = 0.9


class Outlook(NamedTuple):
    """In seconds, for one seat.

    `excused` is the part of `wait` that goes to covey's own self-checks and to other deployments.
    """

    wait: float
    pace: float
    excused: float

    @property
    def total(self) -> float:
        """Less what is excused."""
        return self.wait - self.excused + self.pace


def outlooks(generation: Generation) -> dict[int, Outlook]:
    """For each seat that has a device."""
    found = {}
    for slot, seat in enumerate(generation.seats):
        if soonest := seat.soonest():
            device, batcher = soonest
            wait, others = batcher.backlog(seat.form.owner, seat.form.sha256)
            probe = min(wait, others + device.probe_delay()) if device.probing else others
            found[slot] = Outlook(wait, batcher.pace(seat.form.sha256), probe)
    return found


def pressing(generation: Generation) -> dict[int, Outlook]:
    """The same, or none while every seat would answer within moments."""
    seen = None
    for seat in generation.seats:
        member = seat.form.sha256
        batcher = seat.devices[0].batcher_for(member) if seat.devices else None
        if batcher is None or batcher.pace(member) > BRISK_SECONDS:
            return outlooks(generation)
        if batcher is not seen and not batcher.is_brisk(seat.form.owner):
            return outlooks(generation)
        seen = batcher
    return {}


def has_room(seen: dict[int, Outlook], needed: int, seconds: float) -> bool:
    """Whether so many seats would answer without the request spending most of its time queued.

    An idle device always has room, however slow it is.
    """
    roomy = 0
    for outlook in seen.values():
        queued = outlook.wait - outlook.excused
        roomy += queued < 0.01 or (
            queued <= _QUEUE_SHARE * seconds and outlook.total <= _WHOLE_SHARE * seconds
        )
    return roomy >= min(needed, len(seen))


def hopeless(seen: dict[int, Outlook], quorum: int, seconds: float) -> list[int]:
    """The seats that would miss the deadline, if enough others would not."""
    late = [
        slot
        for slot, outlook in seen.items()
        if outlook.total > seconds * (1 if outlook.wait == outlook.excused else _WHOLE_SHARE)
    ]
    return late if len(seen) - len(late) >= quorum else []


def overloaded() -> Overloaded:
    return Overloaded("The devices have more work queued than they can do in time. Retry shortly.")
