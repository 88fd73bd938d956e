"""A deployment's last retraining, stored so that a restart does not lose what became of it."""

import logging
from typing import Any

from covey_core.errors import CoveyError
from covey_server.storage.database import Database
from covey_server.storage.records import RetrainingRecord
from covey_server.storage.schema import SETTINGS

log = logging.getLogger("covey.history")

Job = dict[str, Any]
"""As `GET /v1/admin/retrain` gives it."""


class JobRecord:
    """The database's failures are logged, and fail no retraining."""

    def __init__(self, database: Database, deployment: str) -> None:
        self._database = database
        self._key = f"retraining/{deployment}"

    async def save(self, job: Job) -> None:
        record = RetrainingRecord(dict(job))
        try:
            await self._database.run(lambda store: store.put(SETTINGS, self._key, record))
        except CoveyError as error:
            log.warning("The retraining's state was not stored: %s", error)

    async def load(self) -> Job | None:
        try:
            record = await self._database.run(
                lambda store: store.get(SETTINGS, self._key, RetrainingRecord)
            )
        except CoveyError as error:
            log.warning("The last retraining's state was not read: %s", error)
            return None
        return after_restart(record.job) if record else None


def after_restart(job: Job) -> Job:
    """What became of a job that was stored in this state."""
    if job["state"] == "shipping":
        note = "The coordinator restarted while it was sending the new model to the devices."
        return {**job, "state": "stored", "ensemble": None, "notes": [*job["notes"], note]}
    if job["state"] in ("fitting", "comparing"):
        error = "A restart of the coordinator cut this retraining short. Retrain again."
        return {**job, "state": "failed", "error": error}
    return job
