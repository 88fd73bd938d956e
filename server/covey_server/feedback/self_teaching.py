"""A pool that began untaught learns from its labels by itself, a moment after the last one."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from covey_core.errors import CoveyError
from covey_core.retraining import FEWEST_LABELS, Described, DescribingOrder, lack_of_labels
from covey_server.feedback import first_labels, labels
from covey_server.feedback.retraining import Retraining
from covey_server.feedback.rollout import RolloutOptions
from covey_server.feedback.worker import run_worker

log = logging.getLogger("covey.history")

MOST_LABELS = 200  # beyond these a retraining takes long, and is the admin's to start
_QUIET_SECONDS = 2.0
_RETRY_SECONDS = 60.0
_ORDER_EVERY_SECONDS = 15.0
_LONGEST_WAIT_SECONDS = 45.0


class SelfTeaching:
    def __init__(self, retraining: Retraining) -> None:
        self._retraining = retraining
        self._deployment = retraining.deployment
        self._history = retraining.history
        self._due = time.monotonic() if self._is_untaught else None  # when to look at the labels
        self._own_job: dict[str, Any] | None = None
        self._ordering: asyncio.Task[None] | None = None
        self._ordered = (-1, 0.0)  # the history's count at the last ordering, and its time
        self._ordering_error: str | None = None

    @property
    def _is_untaught(self) -> bool:
        return self._deployment.ranking.pool.is_untaught

    def labels_changed(self) -> None:
        if self._deployment.ranking.pool.began_untaught:
            self._due = time.monotonic() + _QUIET_SECONDS

    async def run(self) -> None:
        fetching = asyncio.create_task(self._fetch_weights())
        try:
            while True:
                await asyncio.sleep(0.25)
                if self._due and time.monotonic() >= self._due and not self._retraining.is_busy():
                    self._due = None
                    await self._teach()
                elif self._is_untaught and self._own_job and self._own_job["state"] == "failed":
                    self._due = self._due or time.monotonic() + _RETRY_SECONDS
                if time.monotonic() > self._ordered[1] + _ORDER_EVERY_SECONDS:
                    self._start_ordering()
        finally:
            fetching.cancel()
            if self._ordering:
                self._ordering.cancel()

    async def make_way(self) -> None:
        """For a retraining that the admin starts, which learns the same labels."""
        self._due = None
        while self._own_job and self._own_job["state"] == "comparing":
            await asyncio.sleep(0.05)  # it may be storing its policy
        if self._own_job and self._own_job["state"] in ("fitting", "shipping"):
            await self._retraining.cancel()
        self._own_job = None

    async def in_order(self) -> None:
        """Wait, for a while, until the queue has taken account of all that is kept."""
        await self._history.flush()
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        for _ in range(2):  # one that is under way may have missed the newest
            self._start_ordering()
            if self._ordering and self._is_untaught:
                await asyncio.wait([self._ordering], timeout=max(0, deadline - time.monotonic()))

    async def status(self) -> dict[str, Any] | None:
        """How far the pool has come, and what would help it. None unless it began untaught."""
        ranking = self._deployment.ranking
        if not ranking.pool.began_untaught:
            return None
        rows = await self._history.use(labels.labelled_rows)
        counts = labels.counts(rows, ranking.task.vocabulary())
        job = self._retraining.last or {}
        lack = lack_of_labels(counts)
        if self._retraining.is_busy() or (self._due and not lack):
            state, advice = "teaching", "covey is learning from the labels."
        elif job.get("state") in ("failed", "refused") and not lack:
            state, advice = "failed", job["error"]
        elif self._is_untaught:
            state = "ordering" if self._ordering and not self._ordering.done() else "waiting"
            advice = " ".join(filter(None, [lack, self._ordering_error]))
        else:
            state, advice = "taught", lack or job.get("advice", "")
        lacking = [name for name, count in counts.items() if count < FEWEST_LABELS]
        return {
            "untaught": self._is_untaught,
            "state": state,
            "labels": counts,
            "lacking": lacking,
            "advice": advice,
        }

    async def _fetch_weights(self) -> None:
        """While the user labels. If this fails, teaching tries again and says why."""
        while self._is_untaught and not self._ordered[1]:
            await asyncio.sleep(1)
        if self._is_untaught:
            pool = self._deployment.ranking.pool
            with suppress(CoveyError, OSError):
                order = DescribingOrder(str(pool.folder), pool.input, [])
                await run_worker(self._retraining.worker, order, Described)

    async def _teach(self) -> None:
        try:
            rows = await self._history.use(labels.labelled_rows)
            counts = labels.counts(rows, self._deployment.ranking.task.vocabulary())
            is_due = (
                not lack_of_labels(counts) if self._is_untaught else 0 < len(rows) <= MOST_LABELS
            )
            if is_due:
                self._own_job = await self._retraining.start(RolloutOptions())
        except CoveyError as error:
            log.warning("%s cannot teach itself now: %s", self._deployment.title, error)
            self._due = time.monotonic() + _RETRY_SECONDS

    def _start_ordering(self) -> None:
        is_running = self._ordering and not self._ordering.done()
        is_due = self._history.count and self._history.count != self._ordered[0]
        if self._is_untaught and is_due and not is_running and not self._retraining.is_busy():
            self._ordering = asyncio.create_task(self._order())

    async def _order(self) -> None:
        count, pool = self._history.count, self._deployment.ranking.pool
        self._ordering_error = None
        try:
            await first_labels.put_in_order(self._history, pool, self._retraining.worker)
        except (CoveyError, OSError) as error:
            self._ordering_error = f"The newest come first, not the most typical. {error}"
            log.warning("%s: %s", self._deployment.title, self._ordering_error)
        self._ordered = (count, time.monotonic())
