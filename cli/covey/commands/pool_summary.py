"""What `covey train` and the `covey pool` commands say about a pool."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from covey.options import report
from covey_core.inputs.kinds import kind_of
from covey_core.names import printable
from covey_core.pool import Pool
from covey_core.pool.manifest import Member
from covey_core.text import table
from covey_tasks import task_of
from covey_tasks.shown import Report


def report_pool(pool: Pool, as_json: bool, warnings: Sequence[str] = (), **more: Any) -> None:
    """Print the task and the members, then every warning. Figures are over all of its samples."""
    task, members = task_of(pool.task), [_describe(member) for member in pool.members]
    about, count = task.reports.describe(), 0
    lines = [f"{pool.folder}, version {pool.version}", *about.lines]
    if pool.is_scored:
        scored = pool.both_splits()
        figures, count = task.reports.describe_members(scored), len(scored.labels)
        found, column = task.reports.describe_scores(scored, pool.names), next(iter(figures[0]))
        shown = [task.reports.member_figure(column, each[column]) for each in figures]
        members = [member | each for member, each in zip(members, figures, strict=True)]
        how = " out of fold" if pool.is_out_of_fold else ""
        lines.append(f"Scored{how} on {count:,} samples; selection uses {pool.selection_count:,}.")
    else:
        found = Report({}, warnings=_same_sources(pool.members))
        column, shown = task.selector.measure.title.lower(), ["-"] * len(members)
        lines.append("Not scored yet. Run `covey pool score POOL DATA` on labelled data.")
    rows = [
        (m["name"], text, m["input"], f"{m['size'] / 1000:,.0f}", f"{m['cost_ms']:.3g}")
        for m, text in zip(members, shown, strict=True)
    ]
    origins = [(*row, printable(m["origin"])) for row, m in zip(rows, members, strict=True)]
    lines += ["", table(["member", column, "input", "kB", "ms", "origin"], origins), *found.lines]
    warnings = [*warnings, *found.warnings]
    value = {
        "pool": str(pool.folder),
        "version": pool.version,
        "task": task.kind,
        "samples": count,
        "members": members,
        **about.value,
        **found.value,
    }
    report(as_json, {**value, **more, "warnings": warnings}, "\n".join(lines), warnings)


def _describe(member: Member) -> dict[str, Any]:
    return {
        "name": member.name,
        "sha256": member.sha256,
        "size": member.whole_size,
        "input": kind_of(member.input).describe(member.input),
        "cost_ms": member.cost_ms,
        "origin": member.origin,
        "accuracy": None,
    }


def _same_sources(members: Sequence[Member]) -> list[str]:
    """Without scores, duplicates show as one source model that gives one answer on the probe."""
    groups = defaultdict(list)
    for member in members:
        groups[member.origin.rpartition(" ")[2], member.probe, member.input].append(member.name)
    return [
        f"{' and '.join(names)} are duplicates: they are one model, fed alike."
        for names in groups.values()
        if len(names) > 1
    ]
