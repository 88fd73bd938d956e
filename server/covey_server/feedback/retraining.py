"""Learning from the history's labels, in a process of its own, while answers go on."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from covey_core.errors import Conflict, CoveyError, NotFound
from covey_core.pool import Pool
from covey_core.retraining import Retrained, RetrainingOrder, can_be_taught, lack_of_labels
from covey_server.deployments.policies import Policies
from covey_server.feedback import labels
from covey_server.feedback.history import History
from covey_server.feedback.rollout import Rollout, RolloutOptions
from covey_server.feedback.worker import run_worker
from covey_server.storage.database import Database
from covey_server.storage.records import RetrainingRecord
from covey_server.storage.schema import SETTINGS

log = logging.getLogger("covey.history")

Job = dict[str, Any]
"""As `GET /v1/admin/retrain` gives it."""


class Retraining:
    """One job at a time. Its state is fitting, comparing, shipping, and then done, compared (a
    dry run), stored (no device is there), refused or failed. The last is stored for a restart; a
    failure to store it is logged, and fails no retraining."""

    def __init__(
        self, policies: Policies, history: History, database: Database, worker: Sequence[str]
    ) -> None:
        self.deployment = policies.deployment
        self.history = history
        self.worker = worker
        self._rollout = Rollout(policies, history)
        self._database = database
        self._key = f"retraining/{self.deployment.name}"
        self.last: Job | None = None
        self._task: asyncio.Task[None] | None = None
        self._restoring = asyncio.create_task(self._restore())

    async def _restore(self) -> None:
        try:
            record = await self._database.run(
                lambda store: store.get(SETTINGS, self._key, RetrainingRecord)
            )
            self.last = _after_restart(record.job) if record else None
        except CoveyError as error:
            log.warning("The last retraining's state was not read: %s", error)

    async def _save(self, job: Job) -> None:
        record = RetrainingRecord(dict(job))
        try:
            await self._database.run(lambda store: store.put(SETTINGS, self._key, record))
        except CoveyError as error:
            log.warning("The retraining's state was not stored: %s", error)

    def is_busy(self) -> bool:
        return self._task is not None and not self._task.done()

    async def status(self) -> Job:
        await asyncio.shield(self._restoring)
        if self.last is None:
            raise NotFound("This pool has not been retrained. `covey retrain` starts that.")
        return self.last

    async def start(self, options: RolloutOptions) -> Job:
        labels.teacher_of(self.deployment.ranking.task)
        await asyncio.shield(self._restoring)
        rows = await self.history.use(labels.labelled_rows)
        if self.is_busy():
            raise Conflict("An earlier retraining is still running. Wait for it to end.", "busy")
        ranking = self.deployment.ranking
        counts = labels.counts(rows, ranking.task.vocabulary())
        if ranking.pool.is_untaught and not can_be_taught(counts):
            raise Conflict(lack_of_labels(counts), "no_labels")
        if not rows and not ranking.pool.has_history_labels:
            raise Conflict(
                "No answer has a label yet. Label some on the review page, or with `covey label`.",
                "no_labels",
            )
        self.last = {"state": "fitting", "labels": len(rows), "notes": [], "comparison": None}
        log.info("Retraining %s on %d labels.", self.deployment.title, len(rows))
        self.last["started"] = time.time()
        self._task = asyncio.create_task(self._run(self.last, rows, options))
        await self._save(self.last)
        return self.last

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def cancel(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    @asynccontextmanager
    async def taught(self, base: Pool, rows: Any) -> AsyncIterator[tuple[Pool, list[str]]]:
        """`base` once it has learnt these labels, and notes. Unless it serves, it then goes."""
        copies = self._rollout.policies.copies
        given = await asyncio.to_thread(labels.with_inputs, self.history, rows)
        notes = []
        if lost := len(rows) - len(given):
            notes.append(f"{lost} labels are left out: their inputs are not here.")
        await asyncio.to_thread(copies.mend, base.manifest.files())
        unlabelled = await self.history.use(lambda t: labels.unlabelled_inputs(t, self.history))
        with copies.left_alone():
            order = RetrainingOrder(str(base.folder), base.manifest_json, given, unlabelled)
            result = await run_worker(self.worker, order, Retrained)
            pool = Pool(base.folder, result.manifest)
            if result.advice and self.last:
                self.last["advice"] = result.advice
            await asyncio.to_thread(copies.admit, pool)
        try:
            yield pool, [*notes, *result.notes, *filter(None, [result.advice])]
        finally:
            copies.release(pool)

    async def _run(self, job: Job, rows: Any, options: RolloutOptions) -> None:
        async def tell(**news: Any) -> None:
            await self._save({**job, **news})  # so whoever sees it will after a restart too
            job.update(news)

        base = self.deployment.ranking.pool
        try:
            async with self.taught(base, rows) as (pool, notes):
                await tell(state="comparing", notes=notes)
                reason = f"retrained on {len(rows):,} labels"
                result = await self._rollout.replace(pool, options, reason, tell, base.version)
        except Exception as error:  # the admin is polling, and must not wait for ever
            known = isinstance(error, CoveyError | OSError)
            log.warning("The retrained pool does not serve: %s", error, exc_info=not known)
            refused = isinstance(error, CoveyError) and error.code == "worse_model"
            result = {"state": "refused" if refused else "failed", "error": str(error)}
        await tell(**result)


def _after_restart(job: Job) -> Job:
    """What became of a job that was stored in this state."""
    if job["state"] == "shipping":
        note = "The coordinator restarted while it was sending the new model to the devices."
        return {**job, "state": "stored", "ensemble": None, "notes": [*job["notes"], note]}
    if job["state"] in ("fitting", "comparing"):
        error = "A restart of the coordinator cut this retraining short. Retrain again."
        return {**job, "state": "failed", "error": error}
    return job
