"""One numbered ensemble: its members, the devices that answer for them, and its thresholds."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from covey_core.text import some
from covey_selector.classes.stopping import cascade_orders
from covey_selector.precision import Promise
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.stages import ReachCounter, reach_of
from covey_server.devices.batcher import Batcher
from covey_server.devices.device import Device
from covey_server.devices.jobs import Form
from covey_server.settings import ServingOptions
from covey_server.storage.records import GenerationRecord
from covey_tasks.answers import Missing

_MOST_CALIBRATIONS = 256
_LEAST_SECONDS = 0.005

AskingOrder = tuple[Sequence[int], Sequence[float]]
"""The slots in the order in which they are asked, and the lead at which each stage stops."""


@dataclass
class Seat:
    """A voting member. Its devices change as replicas come and go."""

    form: Form
    index: int  # in the pool
    votes: list[int] = field(default_factory=lambda: [0, 0])  # that disagreed, and agreed
    devices: list[Device] = field(default_factory=list)

    def soonest(
        self, excluded: Sequence[Device] = (), claimed: Mapping[Device, float] | None = None
    ) -> tuple[Device, Batcher] | None:
        """The device that would answer first. `claimed` holds the seconds of work that idle
        devices are about to be given for the same input."""
        best, least, member = None, math.inf, self.form.sha256
        for device in self.devices:
            batcher = device.batcher_for(member)
            if batcher is None or device in excluded:
                continue
            if len(self.devices) == 1:
                return device, batcher
            # With a floor, so that the noise in short runs does not decide.
            pace = max(batcher.pace(member), _LEAST_SECONDS)
            ahead = batcher.outstanding * pace + (claimed.get(device, 0.0) if claimed else 0.0)
            if (seconds := ahead / batcher.workers + pace) < least:
                best, least = (device, batcher), seconds
        return best


class Generation:
    """Making one reads stored scores, so do that on a thread. Slots number its seats."""

    def __init__(self, record: GenerationRecord, ranking: Ranking, serving: ServingOptions) -> None:
        self.record = record
        self.ranking = ranking
        self.task = task = ranking.task
        pool, indices = ranking.pool, [ranking.index[member] for member in record.members]
        self.specs = tuple(dict.fromkeys(pool.members[index].input for index in indices))
        self.spec_of = [self.specs.index(pool.members[index].input) for index in indices]
        self._recipes = [] if serving.send_pixels else ranking.kind.packer.recipes(self.specs)
        self.seats = []
        for index, spec in zip(indices, self.spec_of, strict=True):
            recipe = self._recipes[spec] if self._recipes else b""
            form = Form(
                pool.members[index], task, ranking.owner, task.voting.reader(pool, index), recipe
            )
            self.seats.append(Seat(form, index))
        self.vacancies = _vacancies(record, ranking)
        self.quorum = min(serving.quorum, record.k)
        self.calibration = task.voting.calibrate(pool, indices, serving.false_alarms)
        _, cascade = ranking.as_asked(record.members)
        self._thresholds = cascade.thresholds if cascade else ()
        self.usual_mode = "cascade" if self._thresholds else "all"
        if serving.mode:
            self.usual_mode = serving.mode if serving.mode in ranking.modes else "all"
        self.reach_counter = ReachCounter(record.members, reach_of(record.members, cascade))
        self.on_reach_counted: Callable[[], None] | None = None
        self.shares_devices = False  # whether any device has several of its seats
        self._forms: dict[tuple[int, ...], Form] = {}
        self.ballots = 0  # still being voted on
        self.on_drained: Callable[[], None] | None = None
        self.turn = 0
        self._serving = serving
        self._summary = ranking.summary(record.members)
        self._calibrations: dict[tuple[int, ...], asyncio.Future[Any]] = {}
        self._promises: dict[object, asyncio.Future[Promise]] = {}
        self._cascades: asyncio.Future[list[AskingOrder]] | None = None

    def voters_ready(self) -> int:
        return sum(seat.soonest() is not None for seat in self.seats)

    def form_for(self, slots: tuple[int, ...]) -> Form:
        """The form in which one input goes to these seats on one device."""
        if slots not in self._forms:
            first, *others = (self.seats[slot].form for slot in slots)
            self._forms[slots] = first.together_with(others) if others else first
        return self._forms[slots]

    def single_points(self) -> list[str]:
        """A warning for each device whose loss would take several voters."""
        alone = defaultdict(list)
        for seat in self.seats:
            if len(seat.devices) == 1:
                alone[seat.devices[0].name].append(seat.form.member.name)
        return [
            f"Only {device} holds {some(members)}, so its loss would take {len(members)} voters "
            "at once. Another device would spread them."
            for device, members in alone.items()
            if len(members) > 1
        ]

    def count_asked(self, slots: Iterable[int]) -> None:
        if self._thresholds and self.reach_counter.note(slots) and self.on_reach_counted:
            self.on_reach_counted()

    def takes_files(self) -> bool:
        """Whether the devices next in turn can all be sent an item packed."""
        if not self._recipes:
            return False
        turns = ((seat.soonest(), seat.form.sha256) for seat in self.seats)
        return all(found[0].takes_files(member) for found, member in turns if found)

    async def calibration_for(self, slots: tuple[int, ...]) -> Any:
        """For just the seats that answered, so that the guarantee holds in degraded answers."""
        if slots not in self._calibrations:
            if len(self._calibrations) >= _MOST_CALIBRATIONS:
                self._calibrations.clear()
            members, share = [self.seats[slot].index for slot in slots], self._serving.false_alarms
            work = asyncio.to_thread(self.task.voting.calibrate, self.ranking.pool, members, share)
            self._calibrations[slots] = asyncio.ensure_future(work)
        return await asyncio.shield(self._calibrations[slots])

    async def promise_for(self, slots: tuple[int, ...], thresholds: tuple[float, ...]) -> Promise:
        """For the seats that answered; or for a cascade's, in its order and with its thresholds."""
        if (slots, thresholds) not in self._promises:
            if len(self._promises) >= _MOST_CALIBRATIONS:
                self._promises.clear()
            members = [self.record.members[slot] for slot in slots]
            work = asyncio.to_thread(self.ranking.promise, members, thresholds)
            self._promises[slots, thresholds] = asyncio.ensure_future(work)
        return await asyncio.shield(self._promises[slots, thresholds])

    async def cascades(self) -> list[AskingOrder]:
        """The policy's own; or else several that take turns, fitted at first use."""
        if self._thresholds:
            return [(range(len(self.seats)), self._thresholds)]
        if self._cascades is None:
            self._cascades = asyncio.ensure_future(asyncio.to_thread(self._fit_cascades))
        if self._cascades.done():
            return self._cascades.result()
        return await asyncio.shield(self._cascades)

    def _fit_cascades(self) -> list[AskingOrder]:
        stopping, share = self.task.voting.stopping, self._serving.cascade_disagreement
        scored = self.ranking.pool.selection.of([seat.index for seat in self.seats])
        assert stopping and scored.costs_ms
        orders = cascade_orders(scored.costs_ms)
        return [(order, stopping.thresholds(scored, order, share)) for order in orders]

    def view(self) -> dict[str, Any]:
        record, pool = self.record, self.ranking.pool
        return {
            "generation": record.number,
            "method": record.policy.method,
            "k": record.k,
            "mode": self.usual_mode,
            "members": [
                {
                    "name": seat.form.member.name,
                    "sha256": seat.form.sha256,
                    "devices": sorted(
                        d.name for d in seat.devices if d.batcher_for(seat.form.sha256)
                    ),
                }
                for seat in self.seats
            ],
            **self._summary,
            "degraded": bool(self.vacancies) or self.voters_ready() < record.k,
            "reason": record.reason,
            "pool": pool.version,
            "task": pool.task,
            "input": msgspec.to_builtins(self.specs[0]),
            **({"front": self.ranking.front} if self.ranking.front else {}),
        }


def _vacancies(record: GenerationRecord, ranking: Ranking) -> list[Missing]:
    """A vote is whole with any k members. A cascade is not, since its members are unlike."""
    absent = [member for member in ranking.order if member not in record.members]
    if ranking.cascade:
        absent = [member for member in absent if member in ranking.wanted]
    else:
        absent = absent[: record.k - len(record.members)]
    reason = "no device is ready for it"
    return [{"member": ranking.members[m].name, "device": None, "reason": reason} for m in absent]
