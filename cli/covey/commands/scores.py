"""The SOURCE of `covey select` and `covey study`: a scored pool, or a score file."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from covey_core.arrays import Array
from covey_core.pool import Pool
from covey_core.pool.manifest import Interval, Member, TableSpec
from covey_export.study.score_files import read_scores


@dataclass(frozen=True)
class Source:
    outputs: Array
    labels: Array
    names: list[str]
    costs_ms: list[float] | None = None
    interval: Interval | None = None
    default_method: str = "soft-margin"


def open_source(path: Path, *, both_splits: bool = False) -> Source:
    if not path.is_dir():
        scores = read_scores(path)
        return Source(scores.probabilities, scores.labels, scores.names)
    pool = Pool.open(path)
    scored = pool.both_splits() if both_splits else pool.selection
    return Source(
        scored.outputs,
        scored.labels,
        pool.names,
        [_cost_ms(member, pool.members) for member in pool.members],
        pool.task if isinstance(pool.task, Interval) else None,
        "pareto" if isinstance(pool.members[0].input, TableSpec) else "soft-margin",
    )


def _cost_ms(member: Member, members: Sequence[Member]) -> float:
    """Members of one size and input are one network, so their measured times differ by noise."""
    return statistics.median(
        other.cost_ms
        for other in members
        if other.input == member.input and abs(other.size - member.size) <= member.size / 100
    )
