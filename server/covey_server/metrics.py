"""The Prometheus metrics. Labels come from fixed lists or from the pool, never from callers."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import HistogramMetricFamily

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Histogram:
    """For the event loop alone. The library's own takes locks, at 3% of a small request's time."""

    def __init__(self, bounds: Sequence[float] = SECONDS) -> None:
        self._bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self._bounds, value)] += 1
        self.sum += value

    def add_to(self, family: HistogramMetricFamily, *labels: str) -> HistogramMetricFamily:
        bounds = [*(str(float(bound)) for bound in self._bounds), "+Inf"]
        family.add_metric(labels, list(zip(bounds, accumulate(self.counts), strict=True)), self.sum)
        return family


def _counter(name: str, text: str, *labels: str) -> Counter:
    return Counter(f"covey_{name}", text, labels, registry=REGISTRY)


def _gauge(name: str, text: str, *labels: str) -> Gauge:
    return Gauge(f"covey_{name}", text, labels, registry=REGISTRY)


REQUESTS = _counter("requests", "Prediction requests, by route and HTTP status.", "route", "status")
REQUEST_SECONDS = Histogram()
_STAGES = {stage: Histogram() for stage in ("decode", "queue", "network", "inference")}
DECODE_SECONDS, QUEUE_SECONDS, NETWORK_SECONDS, INFERENCE_SECONDS = _STAGES.values()
BATCH_SIZE = Histogram((1, 2, 4, 8, 16, 32, 64))
MEMBER_RUNS = Histogram((1, 2, 3, 4, 5, 7, 10, 20))
DEGRADED = _counter("degraded_answers", "Answers that lacked a member.")
PACKED = _counter("packed_answers", "Answers for which devices were sent the caller's own file.")
DOWNLOAD_BYTES = _counter("download_bytes", "Bytes of members sent to devices.")
ACTIVE = _gauge("active", "1 on the active coordinator, 0 on one that stands by.")
DATABASE_UP = _gauge("database_up", "Whether the last use of the database worked.")


def histograms() -> list[HistogramMetricFamily]:
    text = "Time in each stage: decode for an input, the others for a batch."
    stages = HistogramMetricFamily("covey_stage_seconds", text, labels=["stage"])
    for stage, histogram in _STAGES.items():
        histogram.add_to(stages, stage)
    plain = (
        (REQUEST_SECONDS, "covey_request_seconds", "Time to answer a prediction request."),
        (BATCH_SIZE, "covey_batch_size", "Inputs in a batch sent to a device."),
        (MEMBER_RUNS, "covey_member_runs", "Members asked for one answer."),
    )
    return [stages, *(each.add_to(HistogramMetricFamily(name, text)) for each, name, text in plain)]
