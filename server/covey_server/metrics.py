"""The Prometheus metrics. Labels come from fixed lists or from the pool, never from callers."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


def _counter(name: str, text: str, *labels: str) -> Counter:
    return Counter(f"covey_{name}", text, labels, registry=REGISTRY)


def _gauge(name: str, text: str, *labels: str) -> Gauge:
    return Gauge(f"covey_{name}", text, labels, registry=REGISTRY)


def _histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
    return Histogram(f"covey_{name}", text, labels, registry=REGISTRY, buckets=buckets)


REQUESTS = _counter("requests", "Prediction requests, by route and HTTP status.", "route", "status")
REQUEST_SECONDS = _histogram("request_seconds", "Time to answer a prediction request.", SECONDS)
_STAGES = _histogram(
    "stage_seconds",
    "Time in each stage: decode for an input, the others for a batch.",
    SECONDS,
    "stage",
)
DECODE_SECONDS, QUEUE_SECONDS, NETWORK_SECONDS, INFERENCE_SECONDS = (
    _STAGES.labels(stage) for stage in ("decode", "queue", "network", "inference")
)
BATCH_SIZE = _histogram(
    "batch_size", "Inputs in a batch sent to a device.", (1, 2, 4, 8, 16, 32, 64)
)
MEMBER_RUNS = _histogram("member_runs", "Members asked for one answer.", (1, 2, 3, 4, 5, 7, 10, 20))
DEGRADED = _counter("degraded_answers", "Answers that lacked a member.")
PACKED = _counter("packed_answers", "Answers for which devices were sent the caller's own file.")
DOWNLOAD_BYTES = _counter("download_bytes", "Bytes of members sent to devices.")
ACTIVE = _gauge("active", "1 on the active coordinator, 0 on one that stands by.")
DATABASE_UP = _gauge("database_up", "Whether the last use of the database worked.")
