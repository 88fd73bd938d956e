"""A policy applied to its pool: the members in order, over the whole pool or over some of it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from covey_core.errors import BadInput
from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool, Scored
from covey_core.text import some
from covey_selector.precision import Promise
from covey_selector.search.choice import Cascade, Selection, Size
from covey_server.deployments import sureness
from covey_server.deployments.stages import reach_of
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
        if not pool.is_untaught:
            self.task.selector.check_choice(len(pool.members), Choice(policy.method, policy.k))
        if policy.precision and not self.task.voting.promises_precision:
            raise BadInput(
                f"A precision is promised of one class an input, and this pool's task is "
                f"{self.task.kind}. Its answers take `coverage` or `min_confidence`, or have "
                "thresholds of their own."
            )
        self.shipments = {m.sha256: Shipment(pool, m, self.task, owner) for m in pool.members}
        selection = self._select(range(len(pool.members)), policy.k)
        self.k = selection.k
        self._alone = selection.alone
        self.standbys = 0 if selection.alone else policy.standbys
        if pool.is_scored:
            # Read now, so that healing never depends on a file.
            _ = pool.calibration
            for member in range(len(pool.members)):
                self.task.voting.reader(pool, member)
        self.order = tuple(pool.members[i].sha256 for i in selection.order)
        self.wanted = tuple(pool.members[i].sha256 for i in selection.members)
        self.cascade = selection.cascade
        self.reach = reach_of(self.wanted, self.cascade)
        self.front = [
            {"k": len(p.members), "members": [pool.names[i] for i in p.members], "loss": p.loss}
            for p in selection.front
        ]
        self.rank = lru_cache(maxsize=64)(self._rank)
        self.as_asked = lru_cache(maxsize=64)(self._as_asked)
        stopping = ("early", "cascade") if pool.is_scored else ("early",)
        self.modes = ("all", *(stopping if self.task.voting.stopping else ()))

    def _select(self, among: Sequence[int], k: Size) -> Selection:
        """Members that have seen no labelled data yet vote in the order they were added."""
        policy = self.policy
        if not self.pool.is_scored:
            size = len(among) if k == "auto" else min(k, len(among))
            return Selection(policy.method, tuple(range(len(among))), size)
        choice = Choice(policy.method, k, policy.seed, policy.tolerance)
        return self.task.selector.select(self.pool.selection.of(among), choice)

    def _rank(self, candidates: frozenset[str]) -> tuple[str, ...]:
        """The method's order over these members alone, from stored scores."""
        whole = self.cascade and candidates.issuperset(self.wanted)
        if whole or len(candidates) in (0, 1, len(self.order)) or self.policy.method == "random":
            return tuple(member for member in self.order if member in candidates)
        indices = sorted(self.index[member] for member in candidates)
        selection = self._select(indices, min(self.k, len(indices)))
        return tuple(self.pool.members[indices[i]].sha256 for i in selection.order)

    def _as_asked(self, members: tuple[str, ...]) -> tuple[tuple[str, ...], Cascade | None]:
        """These members in the order in which they are asked, and their cascade if the policy
        wants one. Any but the wanted members get thresholds of their own."""
        if self.cascade is None:
            return members, None
        if set(members) == set(self.wanted):
            return self.wanted, self.cascade
        indices = sorted(self.index[member] for member in members)
        selection = self._select(indices, len(indices))
        asked = tuple(self.pool.members[indices[i]].sha256 for i in selection.members)
        return asked, selection.cascade

    def promise(self, members: Sequence[str], thresholds: Sequence[float]) -> Promise:
        """For members in asking order, and a cascade's thresholds or none."""
        if not self.pool.is_scored:
            return Promise(None)
        scored = self.pool.independent([self.index[member] for member in members])
        return self.task.voting.promise(scored, thresholds, self.policy.precision)

    def summary(self, members: tuple[str, ...]) -> dict[str, Any]:
        """What stored scores say about an ensemble of these members, as it would be served."""
        summary: dict[str, Any] = dict.fromkeys(
            ("validation_accuracy", "quality", "stages", "precision")
        )
        if not self.pool.is_scored:
            warning = (
                "The pool has no scores, so members vote in the order they were added. "
                "Run `covey pool score POOL DATA`, then `covey deploy POOL`."
            )
            return {**summary, "warnings": [warning]}
        members, cascade = self.as_asked(members)
        names = [self.members[member].name for member in members]
        scored = self.pool.fair_selection([self.index[m] for m in members])
        selector, stopping = self.task.selector, self.task.voting.stopping
        warnings = [*selector.warnings(scored, names), *filter(None, [self._alone])]
        if cascade and cascade.thresholds and stopping:
            answers, stages = stopping.as_served(scored.outputs, cascade.thresholds)
            scored = Scored(answers[None], scored.labels)
            summary["stages"] = [
                {"member": name, "threshold": threshold, "settles": float((stages == n).mean())}
                for n, (name, threshold) in enumerate(zip_longest(names, cascade.thresholds))
            ]
        summary |= selector.quality(scored)
        summary["quality"] = selector.measure.phrase(summary[selector.measure.field])
        if precision := self.policy.precision:
            promise = self.promise(members, cascade.thresholds if cascade else ())
            summary["precision"] = sureness.view(promise, precision)
        if cascade and self.cascade and (absent := [m for m in self.wanted if m not in members]):
            warnings.append(
                f"The cascade lacks {some([self.members[m].name for m in absent])}, so the devices "
                f"serve the best that they can. With {self.k} devices, or an agent with --slots "
                f"{self.k}, it would have {self.summary(self.wanted)['quality']}, in "
                f"{self.cascade.cost / max(cascade.cost, 1e-9):.2g} times the time."
            )
        return {**summary, "warnings": warnings}


def kinds_of(pool: Pool) -> tuple[str, str]:
    return kind_of(pool.input).tag, pool.task["kind"]
