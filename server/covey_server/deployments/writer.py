"""Writing what a deployment decides by itself to the database, behind it and never in its way."""

import logging

from covey_core.errors import CoveyError
from covey_server.deployments.deployment import HISTORY, Deployment
from covey_server.storage.database import Database
from covey_server.storage.store import Store

log = logging.getLogger("covey.store")


class Writer:
    def __init__(self, deployment: Deployment, database: Database) -> None:
        self._deployment = deployment
        self._database = database
        self._saved = deployment.history[-1].number if deployment.history else 0
        self._targets = self._current_targets()

    async def run(self) -> None:
        failing = False
        while True:
            await self._deployment.registry.changed(1.0)
            try:
                await self.save()
                failing = False
            except CoveyError as error:
                if not failing:
                    log.error("Predictions go on, but changes cannot be stored. %s", error)
                failing = True

    async def save(self) -> None:
        deployment = self._deployment
        name = deployment.name
        generations = [record for record in deployment.history if record.number > self._saved]
        targets = self._current_targets()
        if deployment.removed or (not generations and targets == self._targets):
            return

        def write(store: Store) -> None:
            store.add_generations(name, generations, HISTORY)
            store.set_placements(name, targets)

        await self._database.run(write)
        self._saved = max([self._saved, *(record.number for record in generations)])
        self._targets = targets

    def _current_targets(self) -> dict[str, str]:
        name = self._deployment.name
        devices = self._deployment.registry.devices.values()
        return {d.id: target for d in devices if (target := d.posts[name].target)}
