"""What `covey evaluate` says of the answers: one record, its text, and a reliability plot."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey.client.answers import Prediction
from covey.evaluation.sending import Outcome
from covey.options import percent, table
from covey_core.arrays import Array
from covey_core.errors import CoveyError
from covey_core.pool.manifest import Classes, Task
from covey_selector.classes.uncertainty import calibration_error, reliability
from covey_selector.intervals import coverage_and_width

Record = dict[str, Any]

_INTERVAL_BINS = 10


def summarise(outcomes: Sequence[Outcome], task: Task, all_asked: int | None) -> Record:
    """Figures are over the requests that were answered.

    `all_asked` is the number of members that run although the answer does not wait for them all.
    """
    answered = [o for o in outcomes if isinstance(o.answer, Prediction)]
    answers = [o.answer for o in outcomes if isinstance(o.answer, Prediction)]
    failures = Counter(o.answer.code for o in outcomes if isinstance(o.answer, CoveyError))
    labels = np.array([o.label for o in answered])
    p50, p99 = np.percentile([1000 * o.seconds for o in answered], [50, 99]).tolist()
    asked = [len(a.voters) + sum(m.device is not None for m in a.missing) for a in answers]
    return {
        "count": len(outcomes),
        "failed": len(outcomes) - len(answers),
        "failures": dict(failures),
        "degraded": sum(a.degraded for a in answers),
        "latency_ms": {"p50": p50, "p99": p99},
        "member_runs": float(all_asked or np.mean(asked)),
        "voters": float(np.mean([len(a.voters) for a in answers])),
        "promised_coverage": answers[0].coverage,
        **(
            _of_classes(answers, labels.astype(np.int64), task.names)
            if isinstance(task, Classes)
            else _of_intervals(answers, labels)
        ),
    }


def _of_classes(answers: list[Prediction], labels: Array, names: Sequence[str]) -> Record:
    right = np.array([a.index for a in answers]) == labels
    confidence = np.array([a.confidence for a in answers])
    flags = [a.unfamiliar for a in answers if a.unfamiliar is not None]
    covered = [names[label] in a.label_set for a, label in zip(answers, labels, strict=True)]
    has_sets = answers[0].coverage is not None
    counts = np.bincount(labels, minlength=len(names)).tolist()
    hits = np.bincount(labels, right, len(names)).tolist()
    return {
        "accuracy": float(right.mean()),
        "calibration_error": calibration_error(confidence, right),
        "unfamiliar": float(np.mean(flags)) if flags else None,
        "coverage": float(np.mean(covered)) if has_sets else None,
        "set_size": float(np.mean([len(a.label_set) for a in answers])) if has_sets else None,
        "classes": [
            {"name": name, "count": count, "recall": hit / count if count else None}
            for name, count, hit in zip(names, counts, hits, strict=True)
        ],
        "reliability": [
            {"count": int(count), "confidence": float(claimed), "accuracy": float(found)}
            for count, claimed, found in zip(*reliability(confidence, right), strict=True)
        ],
    }


def _of_intervals(answers: list[Prediction], targets: Array) -> Record:
    intervals = np.array([(a.lower, a.upper) for a in answers])
    estimates = np.array([a.estimate for a in answers])
    coverage, width = coverage_and_width(intervals, targets)
    bins = np.array_split(np.argsort(estimates), min(_INTERVAL_BINS, 1 + len(targets) // 50))
    return {
        "accuracy": None,
        "coverage": coverage,
        "width": width,
        "mean_absolute_error": float(np.abs(estimates - targets).mean()),
        "reliability": [
            {
                "count": len(rows),
                "estimate": float(estimates[rows].mean()),
                "coverage": coverage_and_width(intervals[rows], targets[rows])[0],
            }
            for rows in bins
        ],
    }


def as_text(record: Record) -> str:
    causes = ", ".join(f"{count} {code}" for code, count in record["failures"].items())
    lines = {
        "requests": f"{record['count']}: {record['degraded']} degraded, {record['failed']} failed"
        + (f" ({causes}), which the figures leave out" if causes else ""),
        "latency": "{p50:.1f} ms median, {p99:.1f} ms p99".format(**record["latency_ms"]),
        "member runs": f"{record['member_runs']:.2f} a request",
    }
    if "classes" in record:
        lines["accuracy"] = percent(record["accuracy"])
        lines["calibration error"] = percent(record["calibration_error"])
        lines["unfamiliar"] = percent(record["unfamiliar"])
    if record["coverage"] is not None:
        lines["coverage"] = f"{record['coverage']:.2%} for {record['promised_coverage']:.2%} asked"
    for key in ("set_size", "width", "mean_absolute_error"):
        if record.get(key) is not None:
            lines[key.replace("_", " ")] = f"{record[key]:.4g}"
    first, *others = lines.items()
    parts = [table(first, others)]
    if "classes" in record:
        rows = [(c["name"], c["count"], percent(c["recall"])) for c in record["classes"]]
        parts.append(table(["class", "count", "recall"], rows))
    return "\n\n".join(parts)


def draw(record: Record, path: Path) -> None:
    """Accuracy against confidence; for intervals, coverage against the estimate."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 5.5), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    x, y = ("confidence", "accuracy") if "classes" in record else ("estimate", "coverage")
    xs, ys, counts = ([b[key] for b in record["reliability"]] for key in (x, y, "count"))
    if "classes" in record:
        upper.plot([0, 1], [0, 1], "--", color="grey", label="calibrated")
        upper.set_title(f"Calibration error {record['calibration_error']:.2%}")
    else:
        upper.axhline(record["promised_coverage"], linestyle="--", color="grey", label="asked")
        upper.set(title=f"Coverage {record['coverage']:.2%}", ylim=(min(0.5, *ys) - 0.02, 1.02))
    upper.plot(xs, ys, "o-", label="measured")
    upper.set_ylabel(y)
    upper.legend(loc="lower right")
    lower.vlines(xs, 0, counts, linewidth=5)
    lower.set(xlabel=x, ylabel="answers")
    figure.savefig(path, dpi=110)
