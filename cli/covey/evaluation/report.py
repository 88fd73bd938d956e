"""What `covey evaluate` says of the answers: one record, and its text."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.evaluation.sending import Outcome
from covey_core.arrays import Array
from covey_core.errors import CoveyError
from covey_core.text import percent, table
from covey_tasks import Task
from covey_tasks.answers import Answer
from covey_tasks.shown import Report

_WRONG_SHOWN = 10


def answered(outcomes: Sequence[Outcome]) -> dict[int, Answer]:
    return {o.index: o.answer for o in outcomes if not isinstance(o.answer, CoveyError)}


def summarise(
    outcomes: Sequence[Outcome],
    task: Task,
    labels: Array,
    places: Sequence[str],
    all_asked: int | None = None,
) -> Report:
    """Figures are over the requests that were answered.

    `all_asked` is the number of members that run although the answer does not wait for them all.
    """
    by_index = answered(outcomes)
    answers = list(by_index.values())
    failures = Counter(o.answer.code for o in outcomes if isinstance(o.answer, CoveyError))
    times = [1000 * o.seconds for o in outcomes if o.index in by_index]
    p50, p99 = np.percentile(times, [50, 99]).tolist()
    asked = [len(a["voters"]) + sum(bool(m["device"]) for m in a["missing"]) for a in answers]
    measured, wrong = task.evaluation.measure_answers(answers, labels[list(by_index)]), []
    for index, answer in by_index.items():
        if (badness := task.evaluation.mistake(answer, labels[index])) is not None:
            label, summary = task.data.label_text(labels[index]), task.answers.summarise(answer)
            entry = {"file": places[index], "index": index, "label": label, "answer": summary.title}
            wrong.append((badness, {**entry, "summary": summary.text}))
    value: dict[str, Any] = {
        "count": len(outcomes),
        "failed": len(outcomes) - len(answers),
        "failures": dict(failures),
        "degraded": sum(a["degraded"] for a in answers),
        "latency_ms": {"p50": p50, "p99": p99},
        "member_runs": float(all_asked or np.mean(asked)),
        "voters": float(np.mean([len(a["voters"]) for a in answers])),
        "promised_coverage": answers[0].get("coverage"),
        "accuracy": None,
        **measured.value,
        "wrong": [entry for _, entry in sorted(wrong, key=lambda pair: -pair[0])],
    }
    causes = ", ".join(f"{count} {code}" for code, count in failures.items())
    facts = {
        "requests": f"{value['count']}: {value['degraded']} degraded, {value['failed']} failed"
        + (f" ({causes}), which the figures leave out" if causes else ""),
        "latency": f"{p50:.1f} ms median, {p99:.1f} ms p99",
        "member runs": f"{value['member_runs']:.2f} a request",
        **measured.facts,
    }
    return Report(value, [*measured.lines, *_wrong_text(value["wrong"])], facts=facts)


def foreign(outcomes: Sequence[Outcome] | None) -> Report:
    """The share of inputs from elsewhere that the fleet called unfamiliar."""
    if outcomes is None:
        return Report({"foreign_caught": None})
    flags = [answer["unfamiliar"] for answer in answered(outcomes).values()]
    caught = None if None in flags else sum(map(bool, flags)) / len(flags)
    fact = f"{percent(caught)} of {len(flags):,}"
    return Report({"foreign_caught": caught}, facts={"foreign caught": fact})


def as_text(*reports: Report) -> str:
    first, *others = (fact for report in reports for fact in report.facts.items())
    return "\n\n".join([table(first, others), *(x for report in reports for x in report.lines)])


def _wrong_text(wrong: Sequence[dict[str, Any]]) -> list[str]:
    if not wrong:
        return []
    rows = [(w["file"], w["label"], w["summary"]) for w in wrong[:_WRONG_SHOWN]]
    more = (
        f"\nThese are the worst of {len(wrong):,}; --json lists all." if wrong[len(rows) :] else ""
    )
    return [table(["wrong", "label", "answer"], rows) + more]
