"""A pool's answers over time, in as many bins as a chart can show."""

from collections.abc import Iterable, Sequence
from typing import Any

from covey_server.predict.tally import Counts

BINS = 60
_LABELS = 8


def binned(minutes: Iterable[Counts], now: float, hours: int) -> dict[str, Any]:
    """The last bin holds `now`. Each counts the span's commonest labels, and the rest as one."""
    step = 3600 * hours // BINS
    start = (now // step + 1 - BINS) * step
    bins = [Counts() for _ in range(BINS)]
    for minute in minutes:
        if 0 <= (place := int((minute.start - start) // step)) < BINS:
            bins[place].add(minute)
    total = Counts()
    for each in bins:
        total.add(each)
    labels = sorted(label for label, _ in total.labels.most_common(_LABELS))
    views = [_view(each, labels) for each in bins]
    return {"start": start, "step": step, "labels": labels, "bins": views}


def _view(counts: Counts, labels: Sequence[str]) -> dict[str, Any]:
    named = [counts.labels[label] for label in labels]
    return {
        "counts": [*named, counts.answers - sum(named)],
        "confidence": counts.confidence / counts.confident if counts.confident else None,
        "unfamiliar": counts.unfamiliar / counts.answers if counts.answers else None,
    }
