"""Writing what the fleet decides by itself to the database, behind it and never in its way."""

import logging

from msgspec.structs import replace

from covey_core.errors import Unavailable
from covey_server.deployments.deployment import HISTORY, Fleet
from covey_server.storage.database import Database
from covey_server.storage.records import DeviceRecord
from covey_server.storage.schema import DEVICES, GENERATIONS
from covey_server.storage.store import Store

log = logging.getLogger("covey.store")


class Keeper:
    def __init__(self, fleet: Fleet, database: Database) -> None:
        self._fleet = fleet
        self._database = database
        self._saved = fleet.history[-1].number if fleet.history else 0

    async def run(self) -> None:
        failing = False
        while True:
            await self._fleet.changed(1.0)
            try:
                await self.save()
                failing = False
            except Unavailable as error:
                if not failing:
                    log.error("Predictions go on, but changes cannot be stored. %s", error)
                failing = True

    async def save(self) -> None:
        generations = [record for record in self._fleet.history if record.number > self._saved]
        moved = {
            d.id: d.target for d in self._fleet.devices.values() if d.target != d.record.target
        }
        if not generations and not moved:
            return

        def write(store: Store) -> None:
            for record in generations:
                store.put(GENERATIONS, record.number, record)
            store.keep_last(GENERATIONS, HISTORY)
            for device_id, target in moved.items():
                if stored := store.get(DEVICES, device_id, DeviceRecord):
                    store.put(DEVICES, device_id, replace(stored, target=target))

        await self._database.run(write)
        self._saved = max([self._saved, *(record.number for record in generations)])
        for device_id, target in moved.items():
            if device := self._fleet.devices.get(device_id):
                device.record = replace(device.record, target=target)
