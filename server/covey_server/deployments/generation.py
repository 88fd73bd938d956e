"""One numbered ensemble: its members, the devices that answer for them, and its thresholds."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from covey_server import metrics
from covey_server.deployments.ranking import Choice
from covey_server.devices.batcher import Form, Lane
from covey_server.devices.device import Device
from covey_server.judges import Calibration
from covey_server.settings import Serving
from covey_server.storage.records import GenerationRecord

_MOST_CALIBRATIONS = 256


@dataclass
class Seat:
    """A voting member. Its devices change as replicas come and go."""

    form: Form
    index: int  # in the pool
    votes: tuple[Any, Any]  # the counters of those that disagreed and agreed
    devices: list[Device] = field(default_factory=list)

    def least_busy(self, excluded: list[Device] | None = None) -> tuple[Device, Lane] | None:
        best, member = None, self.form.member.sha256
        for device in self.devices:
            lane = device.lane_for(member)
            if lane is None or (excluded and device in excluded):
                continue
            if best is None or lane.outstanding < best[1].outstanding:
                best = (device, lane)
        return best


class Generation:
    """Making one reads stored scores, so do that on a thread."""

    def __init__(self, record: GenerationRecord, choice: Choice, serving: Serving) -> None:
        self.record = record
        self.choice = choice
        self.judge = choice.judge
        self.seats = [
            Seat(
                choice.forms[member],
                choice.index[member],
                (metrics.VOTES.labels(name, "false"), metrics.VOTES.labels(name, "true")),
            )
            for member, name in zip(record.members, record.names, strict=True)
        ]
        self.specs = tuple(dict.fromkeys(seat.form.member.input for seat in self.seats))
        self.spec_of = [self.specs.index(seat.form.member.input) for seat in self.seats]
        absent = [m for m in choice.order if m not in record.members][: record.k - len(self.seats)]
        self.vacancies = [
            {
                "member": choice.members[m].name,
                "device": None,
                "reason": "no device is ready for it",
            }
            for m in absent
        ]
        self.quorum = min(serving.quorum, record.k)
        self.calibration = self.judge.calibrate([s.index for s in self.seats], serving.false_alarms)
        self.ballots = 0  # still being voted on
        self.on_drained: Callable[[], None] | None = None
        self.turn = 0
        self._serving = serving
        self._summary = choice.summary(record.members)
        self._calibrations: dict[tuple[int, ...], asyncio.Future[Calibration]] = {}
        self._cascades: asyncio.Future[list[tuple[float, ...]]] | None = None

    def voters_ready(self) -> int:
        return sum(seat.least_busy() is not None for seat in self.seats)

    async def calibration_for(self, slots: tuple[int, ...]) -> Calibration:
        """For just the seats that answered, so that the guarantee holds in degraded answers."""
        if slots not in self._calibrations:
            if len(self._calibrations) >= _MOST_CALIBRATIONS:
                self._calibrations.clear()
            members = [self.seats[slot].index for slot in slots]
            work = asyncio.to_thread(self.judge.calibrate, members, self._serving.false_alarms)
            self._calibrations[slots] = asyncio.ensure_future(work)
        return await asyncio.shield(self._calibrations[slots])

    async def cascades(self) -> list[tuple[float, ...]]:
        """The thresholds for each rotation of the seats, fitted at first use."""
        if self._cascades is None:
            members, allowed = [s.index for s in self.seats], self._serving.cascade_disagreement
            orders = [members[first:] + members[:first] for first in range(len(members))]
            work = asyncio.to_thread(lambda: [self.judge.cascade(o, allowed) for o in orders])
            self._cascades = asyncio.ensure_future(work)
        if self._cascades.done():
            return self._cascades.result()
        return await asyncio.shield(self._cascades)

    def view(self) -> dict[str, Any]:
        record, pool = self.record, self.choice.pool
        return {
            "generation": record.number,
            "method": record.policy.method,
            "k": record.k,
            "members": [
                {
                    "name": seat.form.member.name,
                    "sha256": seat.form.member.sha256,
                    "devices": [
                        d.name for d in seat.devices if d.lane_for(seat.form.member.sha256)
                    ],
                }
                for seat in self.seats
            ],
            **self._summary,
            "degraded": self.voters_ready() < record.k,
            "reason": record.reason,
            "pool": pool.version,
            "task": msgspec.to_builtins(pool.task),
            "input": msgspec.to_builtins(self.specs[0]),
            **({"front": self.choice.front} if self.choice.front else {}),
        }
