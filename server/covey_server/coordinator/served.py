"""A deployment, and the parts that work for it alone."""

import asyncio
from typing import Any

from covey_core.errors import Conflict
from covey_core.pool import Pool
from covey_server.deployments.policies import Policies
from covey_server.deployments.ranking import kinds_of
from covey_server.deployments.rescoring import Rescoring
from covey_server.feedback import labels
from covey_server.feedback.collecting import Collector
from covey_server.feedback.history import History
from covey_server.feedback.retraining import Retraining
from covey_server.feedback.rollout import Rollout, RolloutOptions
from covey_server.feedback.self_teaching import SelfTeaching
from covey_server.predict.decoding import Decoder
from covey_server.predict.service import Service
from covey_server.settings import Settings
from covey_server.storage.database import Database

_LABELS_DROPPED = (
    "This drops what the pool had learnt from reviewed labels. They stay in its history, and "
    "`covey retrain` learns them again."
)


class Served:
    def __init__(
        self, policies: Policies, settings: Settings, database: Database, decoder: Decoder
    ) -> None:
        self.policies = policies
        self.deployment = policies.deployment
        self.service = Service(self.deployment, decoder)
        self.rescoring = Rescoring(policies, settings.limits)
        self.tasks = [asyncio.create_task(policies.writer.run())]
        self.history: History | None = None
        self.retraining: Retraining | None = None
        self.self_teaching: SelfTeaching | None = None
        self._settings = settings
        self._database = database
        if settings.history or self.deployment.ranking.pool.began_untaught:
            self.keep_history()

    @property
    def rollout(self) -> Rollout:
        return Rollout(self.policies, self.history)

    @property
    def is_learning(self) -> bool:
        return self.retraining is not None and self.retraining.is_busy()

    def keep_history(self) -> History:
        if self.history is None:
            settings, key = self._settings, self.deployment.name
            self.history = History(key, self._database, settings.state, settings.history_bytes)
            self.retraining = Retraining(
                self.policies, self.history, self._database, settings.retraining_worker
            )
            self.self_teaching = SelfTeaching(self.retraining)
            self.service.on_answer = self.history.offer
            self.service.collect = Collector(self.history).take
            self.tasks.append(asyncio.create_task(self.history.run()))
            self.tasks.append(asyncio.create_task(self.self_teaching.run()))
        return self.history

    async def replace(
        self, pool: Pool, options: RolloutOptions, keep_labels: bool
    ) -> dict[str, Any]:
        """By a pool that was sent. To keep the labels, it learns the history's before it serves."""
        old = self.deployment.ranking.pool
        if not keep_labels or kinds_of(pool) != kinds_of(old):
            drops = old.has_history_labels and old.version != pool.version
            result = await self.rollout.replace(pool, options, "deployed")
            return {**result, "notes": [_LABELS_DROPPED] if drops else []}
        rows = await self.keep_history().use(labels.labelled_rows)
        if not rows:
            raise Conflict("The history holds no labels to keep. Deploy without them.", "no_labels")
        assert self.retraining is not None
        async with self.retraining.taught(pool, rows) as (taught, notes):
            reason = f"deployed, and taught {len(rows):,} labels"
            return {**await self.rollout.replace(taught, options, reason), "notes": notes}

    def stop(self) -> None:
        self.rescoring.stop()
        if self.retraining:
            self.retraining.stop()
        for task in self.tasks:
            task.cancel()
