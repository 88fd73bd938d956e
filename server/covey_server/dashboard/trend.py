"""A pool's answers over time, in as many bins as a chart can show."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

BINS = 60
_LABELS = 8


def binned(minutes: Sequence[Mapping[str, Any]], now: float, hours: int) -> dict[str, Any]:
    """The last bin holds `now`. Each counts the span's commonest labels, and the rest as one."""
    step = 3600 * hours // BINS
    start = (now // step + 1 - BINS) * step
    groups: list[list[Mapping[str, Any]]] = [[] for _ in range(BINS)]
    totals: Counter[str] = Counter()
    for minute in minutes:
        if 0 <= (place := int((minute["time"] - start) // step)) < BINS:
            groups[place].append(minute)
            totals.update(minute["labels"])
    labels = sorted(label for label, _ in totals.most_common(_LABELS))
    bins = [_bin(group, labels) for group in groups]
    return {"start": start, "step": step, "labels": labels, "bins": bins}


def _bin(minutes: Sequence[Mapping[str, Any]], labels: Sequence[str]) -> dict[str, Any]:
    def mean(field: str) -> float | None:
        known = [minute for minute in minutes if minute[field] is not None]
        weight = sum(minute["answers"] for minute in known)
        return sum(m[field] * m["answers"] for m in known) / weight if weight else None

    counts = [sum(minute["labels"].get(label, 0) for minute in minutes) for label in labels]
    rest = sum(minute["answers"] for minute in minutes) - sum(counts)
    return {
        "counts": [*counts, rest],
        "confidence": mean("confidence"),
        "unfamiliar": mean("unfamiliar"),
    }
