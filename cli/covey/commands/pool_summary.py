"""What `covey train` and the `covey pool` commands say about a pool."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.options import percent, report, say, table
from covey_core.names import printable
from covey_core.pool import Pool, Scored
from covey_core.pool.manifest import Classes, InputSpec, Member, PictureSpec
from covey_selector.classes.duplicates import duplicate_warnings
from covey_selector.classes.voting import member_accuracy, soft_vote
from covey_selector.intervals import coverage_and_width

_FEW_SAMPLES = 200
_FEW_IN_A_CLASS = 10
_MOST_CLASS_ROWS = 30


def report_pool(pool: Pool, as_json: bool, warnings: Sequence[str] = (), **more: Any) -> None:
    """Print the members and classes, then every warning. Figures are over all of its samples."""
    scored = pool.both_splits() if pool.is_scored else None
    members = [_describe(member) for member in pool.members]
    value: dict[str, Any] = {
        "pool": str(pool.folder),
        "version": pool.version,
        "task": "classes" if isinstance(pool.task, Classes) else "interval",
        "samples": len(scored.labels) if scored else 0,
        "members": members,
    }
    lines = [f"{pool.folder}, version {pool.version}"]
    warnings = list(warnings)
    if isinstance(pool.task, Classes):
        value["classes"] = classes = list(pool.task.names)
        lines.append(f"{len(classes)} classes: {_some(classes)}")
    else:
        value["target"] = pool.task.target
        lines.append(f"{pool.task.coverage:.0%} intervals for {printable(pool.task.target)}")
    if scored is None:
        lines.append("Not scored yet. Run `covey pool score POOL DATA` on labelled data.")
        warnings += _same_sources(pool.members)
    elif isinstance(pool.task, Classes):
        accuracies = member_accuracy(scored.outputs, scored.labels)
        for member, accuracy in zip(members, accuracies, strict=True):
            member["accuracy"] = float(accuracy)
        value["per_class"] = _recalls(scored, classes)
        warnings += _too_small(value["per_class"]) + duplicate_warnings(scored.outputs, pool.names)
    else:
        for member, bounds in zip(members, scored.outputs, strict=True):
            member["coverage"], member["width"] = coverage_and_width(bounds, scored.labels)
    if scored:
        chosen_on = len(pool.selection.labels)
        lines.append(f"Scored on {len(scored.labels):,} samples; selection uses {chosen_on:,}.")
    lines += ["", _member_table(members, value["task"]), *_class_table(value.get("per_class", []))]
    report(as_json, {**value, **more, "warnings": warnings}, "\n".join(lines))
    for warning in warnings:
        say(f"Warning: {warning}")


def _describe(member: Member) -> dict[str, Any]:
    return {
        "name": member.name,
        "sha256": member.sha256,
        "size": member.size,
        "input": _input(member.input),
        "cost_ms": member.cost_ms,
        "origin": member.origin,
        "accuracy": None,
    }


def _input(spec: InputSpec) -> str:
    if isinstance(spec, PictureSpec):
        return (
            f"{spec.height}×{spec.width} {'grey' if spec.channels == 1 else 'RGB'}, {spec.resize}"
        )
    return f"{len(spec.columns)} columns"


def _member_table(members: list[dict[str, Any]], task: str) -> str:
    measure = "accuracy" if task == "classes" else "coverage"
    rows = [
        (
            m["name"],
            percent(m.get(measure)),
            m["input"],
            f"{m['size'] / 1000:,.0f}",
            f"{m['cost_ms']:.3g}",
            printable(m["origin"]),
        )
        for m in members
    ]
    return table(["member", measure, "input", "kB", "ms", "origin"], rows)


def _recalls(scored: Scored, classes: list[str]) -> list[dict[str, Any]]:
    """How much of each class the vote of all members finds."""
    found = scored.labels[soft_vote(scored.outputs).argmax(axis=1) == scored.labels]
    counts, hits = (np.bincount(x, minlength=len(classes)).tolist() for x in (scored.labels, found))
    return [
        {"class": name, "samples": count, "recall": hit / count if count else None}
        for name, count, hit in zip(classes, counts, hits, strict=True)
    ]


def _class_table(per_class: list[dict[str, Any]]) -> list[str]:
    rows = [row for row in per_class if row["samples"]]
    if not rows:
        return []
    heading = "Recall of the vote of all members"
    if len(rows) > _MOST_CLASS_ROWS:
        rows = sorted(rows, key=lambda row: row["recall"])[:_MOST_CLASS_ROWS]
        heading += f" (the lowest {_MOST_CLASS_ROWS}; --json has all)"
    cells = [(printable(row["class"]), row["samples"], percent(row["recall"])) for row in rows]
    return ["", f"{heading}:", table(["class", "samples", "recall"], cells)]


def _too_small(per_class: list[dict[str, Any]]) -> list[str]:
    total = sum(row["samples"] for row in per_class)
    warnings = []
    if total < _FEW_SAMPLES:
        warnings.append(
            f"{total} validation samples are too few to trust: an accuracy may be off by "
            f"{100 / math.sqrt(total):.0f} points, which can hide the differences between members."
        )
    if absent := [row["class"] for row in per_class if not row["samples"]]:
        warnings.append(f"There are no validation samples of {_some(absent)}.")
    if few := [row["class"] for row in per_class if 0 < row["samples"] < _FEW_IN_A_CLASS]:
        warnings.append(
            f"There are under {_FEW_IN_A_CLASS} validation samples of {_some(few)}: "
            "too few to trust the recall."
        )
    return warnings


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


def _some(names: Sequence[str]) -> str:
    rest = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(printable(name.split(",")[0], 40) for name in names[:10]) + rest
