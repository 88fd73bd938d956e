"""A deployment, and the parts that work for it alone."""

import asyncio

from covey_server.deployments.policies import Policies
from covey_server.deployments.rescoring import Rescoring
from covey_server.feedback.collecting import Collector
from covey_server.feedback.history import History
from covey_server.feedback.retraining import Retraining
from covey_server.feedback.rollout import Rollout
from covey_server.feedback.self_teaching import SelfTeaching
from covey_server.predict.decoding import Decoder
from covey_server.predict.service import Service
from covey_server.settings import Settings
from covey_server.storage.database import Database


class Served:
    def __init__(
        self, policies: Policies, settings: Settings, database: Database, decoder: Decoder
    ) -> None:
        self.policies = policies
        self.deployment = policies.deployment
        self.service = Service(self.deployment, decoder)
        self.rescoring = Rescoring(self.deployment, policies, settings.limits)
        self.tasks = [asyncio.create_task(policies.writer.run())]
        self.history: History | None = None
        self.retraining: Retraining | None = None
        self.self_teaching: SelfTeaching | None = None
        self.rollout = Rollout(self.deployment, policies, None)
        self._settings = settings
        self._database = database
        if settings.history or self.deployment.ranking.pool.began_untaught:
            self.keep_history()

    def keep_history(self) -> History:
        if self.history is None:
            settings, key = self._settings, self.deployment.name
            self.history = History(key, self._database, settings.state, settings.history_bytes)
            self.service.on_answer = self.history.offer
            self.tasks.append(asyncio.create_task(self.history.run()))
            self.rollout = Rollout(self.deployment, self.policies, self.history)
            self.retraining = Retraining(
                self.rollout, self.history, self._database, settings.retraining_worker
            )
            self.service.collect = Collector(self.history).take
            self.self_teaching = SelfTeaching(
                self.deployment, self.history, self.retraining, settings.retraining_worker
            )
            self.tasks.append(asyncio.create_task(self.self_teaching.run()))
        return self.history

    def stop(self) -> None:
        self.rescoring.stop()
        if self.retraining:
            self.retraining.stop()
        for task in self.tasks:
            task.cancel()
