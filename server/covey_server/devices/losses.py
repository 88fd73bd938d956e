"""The latest losses of devices: what each held, and who took over. They are stored behind."""

import time
from collections import deque
from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass

from covey_server.devices.device import Device, Lookup
from covey_server.storage.database import Database
from covey_server.storage.records import Holding, Loss, LossLog
from covey_server.storage.schema import SETTINGS
from covey_server.storage.store import Store

MOST_LOSSES = 50
_RECORD = "losses"


@dataclass(frozen=True, eq=False)
class Vacancy:
    """A seat that nobody has taken yet. `others` are the devices that voted beside the lost one."""

    holding: Holding
    deployment: str
    member: str
    others: Collection[str]


class Losses:
    def __init__(self, stored: Iterable[Loss] = ()) -> None:
        self.latest = deque(stored, maxlen=MOST_LOSSES)  # oldest first
        self._vacancies: deque[Vacancy] = deque(maxlen=10 * MOST_LOSSES)
        self._saved = deepcopy(list(self.latest))

    @classmethod
    def stored(cls, store: Store) -> "Losses":
        log = store.get(SETTINGS, _RECORD, LossLog)
        return cls(log.losses if log else ())

    def note(self, device: str, what: str, held: list[Holding], seats: list[Vacancy]) -> None:
        self.latest.append(Loss(time.time(), device, what, held))
        self._vacancies.extend(seats)

    def follow(self, devices: Collection[Device], members: Lookup) -> None:
        """After a plan: a seat is taken by a device with the same member, or by a new voter."""
        for vacancy in list(self._vacancies):
            posts = ((d, d.posts.get(vacancy.deployment)) for d in devices if d.link)
            roles = {device: post.roles for device, post in posts if post and post.role}
            same = [device for device, held in roles.items() if vacancy.member in held]
            new = [device for device in roles if device.id not in vacancy.others]
            if successor := next(iter(same + new), None):
                member = members(vacancy.member if same else roles[successor][0])
                vacancy.holding.successor = successor.name
                vacancy.holding.successor_member = member.name if member else None
                self._vacancies.remove(vacancy)

    async def save(self, database: Database) -> None:
        if list(self.latest) != self._saved:
            log = LossLog(deepcopy(list(self.latest)))
            await database.run(lambda store: store.put(SETTINGS, _RECORD, log))
            self._saved = log.losses
