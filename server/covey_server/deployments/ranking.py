"""A policy applied to its pool: the members in order, over the whole pool or over some of it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool
from covey_selector.search.choice import Selection, Size
from covey_server.devices.shipments import Shipment
from covey_server.storage.records import Policy
from covey_tasks import task_of
from covey_tasks.choosing import Choice


class Ranking:
    """Making one runs the selection, so do that on a thread. Members are named by their hashes."""

    def __init__(self, policy: Policy, pool: Pool, owner: str) -> None:
        self.owner = owner  # the deployment
        self.policy = policy
        self.pool = pool
        self.task = task_of(pool.task)
        self.kind = kind_of(pool.input)
        self.members = {member.sha256: member for member in pool.members}
        self.index = {member.sha256: i for i, member in enumerate(pool.members)}
        self.costs = {member.sha256: member.cost_ms for member in pool.members}
        self.task.selector.check_choice(len(pool.members), Choice(policy.method, policy.k))
        self.shipments = {m.sha256: Shipment(pool, m, self.task, owner) for m in pool.members}
        selection = self._select(range(len(pool.members)), policy.k)
        self.k, self._alone = selection.k, selection.alone
        self.standbys = 0 if selection.alone else policy.standbys
        if pool.is_scored:
            # Read now, so that healing never depends on a file.
            _ = (
                pool.calibration,
                [self.task.voting.reader(pool, i) for i in range(len(pool.members))],
            )
        self.order = tuple(pool.members[i].sha256 for i in selection.order)
        self.front = [
            {"k": len(p.members), "members": [pool.names[i] for i in p.members], "loss": p.loss}
            for p in selection.front
        ]
        self.rank = lru_cache(maxsize=64)(self._rank)
        stopping = ("early", "cascade") if pool.is_scored else ("early",)
        self.modes = ("all", *(stopping if self.task.voting.stopping else ()))

    def _select(self, among: Sequence[int], k: Size) -> Selection:
        """Members that have seen no labelled data yet vote in the order they were added."""
        policy = self.policy
        if not self.pool.is_scored:
            return Selection(
                policy.method, tuple(range(len(among))), len(among) if k == "auto" else k
            )
        choice = Choice(policy.method, k, policy.seed, policy.tolerance)
        return self.task.selector.select(self.pool.selection.of(among), choice)

    def _rank(self, candidates: frozenset[str]) -> tuple[str, ...]:
        """The method's order over these members alone, from stored scores."""
        if len(candidates) in (0, 1, len(self.order)) or self.policy.method == "random":
            return tuple(member for member in self.order if member in candidates)
        indices = sorted(self.index[member] for member in candidates)
        selection = self._select(indices, min(self.k, len(indices)))
        return tuple(self.pool.members[indices[i]].sha256 for i in selection.order)

    def summary(self, members: tuple[str, ...]) -> dict[str, Any]:
        """What stored scores say about an ensemble of these members."""
        summary: dict[str, Any] = {"validation_accuracy": None, "quality": None}
        if not self.pool.is_scored:
            warning = (
                "The pool has no scores, so members vote in the order they were added. "
                "Run `covey pool score POOL DATA`, then `covey reselect`."
            )
            return {**summary, "warnings": [warning]}
        scored, measure = (
            self.pool.fair_selection([self.index[m] for m in members]),
            self.task.selector.measure,
        )
        summary |= self.task.selector.quality(scored)
        summary["quality"] = measure.phrase(summary[measure.field])
        names = [self.members[member].name for member in members]
        warnings = [*self.task.selector.warnings(scored, names), *filter(None, [self._alone])]
        return {**summary, "warnings": warnings}


def kinds_of(pool: Pool) -> tuple[str, str]:
    return kind_of(pool.input).tag, pool.task["kind"]
