"""A policy applied to its pool: the members in order, over the whole pool or over some of it."""

from functools import lru_cache
from typing import Any

from covey_core.errors import BadInput
from covey_core.pool import Pool
from covey_core.pool.manifest import TableSpec
from covey_selector.classes.duplicates import duplicate_warnings
from covey_selector.classes.selection import check_choice
from covey_server.devices.batcher import Form
from covey_server.judges import Judge, judge_for
from covey_server.storage.records import Policy

DEFAULT_K = 3


class Choice:
    """Making one runs the selection, so do that on a thread. Members are named by their hashes."""

    def __init__(self, policy: Policy, pool: Pool) -> None:
        self.policy = policy
        self.pool = pool
        self.judge: Judge = judge_for(pool)
        self.members = {member.sha256: member for member in pool.members}
        self.index = {member.sha256: i for i, member in enumerate(pool.members)}
        self.costs = {member.sha256: member.cost_ms for member in pool.members}
        self.forms = {m.sha256: Form(m, pool.task.outputs, self.judge.valid) for m in pool.members}
        self.standbys = policy.standbys
        try:
            check_choice(len(pool.members), policy.k, policy.method, self.judge.methods)
        except ValueError as error:
            known = policy.method in self.judge.methods
            raise BadInput(str(error), "k_out_of_range" if known else "unknown_method") from error
        selection = self.judge.select(range(len(pool.members)), policy.k, policy)
        self.k = selection.k
        if pool.is_scored:
            _ = pool.calibration  # read now, so that healing never depends on a file
        self.order = tuple(pool.members[i].sha256 for i in selection.order)
        self.front = [
            {"k": len(p.members), "members": [pool.names[i] for i in p.members], "loss": p.loss}
            for p in selection.front
        ]
        self.rank = lru_cache(maxsize=64)(self._rank)

    def _rank(self, candidates: frozenset[str]) -> tuple[str, ...]:
        """The method's order over these members alone, from stored scores."""
        if len(candidates) in (0, 1, len(self.order)) or self.policy.method == "random":
            return tuple(member for member in self.order if member in candidates)
        indices = sorted(self.index[member] for member in candidates)
        selection = self.judge.select(indices, min(self.k, len(indices)), self.policy)
        return tuple(self.pool.members[indices[i]].sha256 for i in selection.order)

    def summary(self, members: tuple[str, ...]) -> dict[str, Any]:
        """What stored scores say about an ensemble of these members."""
        indices = [self.index[member] for member in members]
        warnings = []
        if not self.pool.is_scored:
            warnings = [
                "The pool has no scores, so members vote in the order they were added. "
                "Run `covey pool score POOL DATA`, then `covey reselect`."
            ]
        elif "early" in self.judge.modes:
            names = [self.members[member].name for member in members]
            warnings = duplicate_warnings(self.pool.selection.outputs[indices], names)
        return {**self.judge.quality(indices), "warnings": warnings}


def first_policy(pool: Pool) -> Policy:
    if isinstance(pool.members[0].input, TableSpec):
        return Policy(1, pool.version, pool.version, "pareto", "auto")
    return Policy(1, pool.version, pool.version, "soft-margin", min(DEFAULT_K, len(pool.members)))
