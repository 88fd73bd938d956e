"""Each deployment's metrics, read from its tally when Prometheus asks."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from covey_server.coordinator.served import Served
from covey_server.metrics import SECONDS

_COUNTERS = {
    "requests": ("Prediction requests, by HTTP status.", "status"),
    "answers": ("Inputs that were answered.",),
    "degraded_answers": ("Answers that lacked a member.",),
    "unfamiliar_answers": ("Answers that were called unfamiliar.",),
    "confidence": ("The sum of the answers' confidences.",),
    "labels": ("Answers, by their label.", "label"),
    "member_votes": ("Votes, by whether they agreed with the answer.", "member", "agreed"),
}
_GAUGES = {
    "voters": "Members that can vote now.",
    "wanted_voters": "The policy's k.",
    "history_bytes": "The size of the history.",
    "history_stopped": "1 while the history cannot be kept.",
    "generation": "The number of the serving generation.",
}


class PoolMetrics:
    def __init__(self, served: Iterable[Served]) -> None:
        self._served = served

    def collect(self) -> Iterator[Metric]:
        counters = {
            name: CounterMetricFamily(f"covey_pool_{name}", text, labels=["pool", *labels])
            for name, (text, *labels) in _COUNTERS.items()
        }
        gauges = {
            n: GaugeMetricFamily(f"covey_pool_{n}", t, labels=["pool"]) for n, t in _GAUGES.items()
        }
        times = HistogramMetricFamily(
            "covey_pool_request_seconds", "Time to answer.", labels=["pool"]
        )
        for served in self._served:
            deployment, tally = served.deployment, served.service.tally
            pool, total, generation = [deployment.title], tally.total(), deployment.generation
            for status, count in tally.statuses.items():
                counters["requests"].add_metric([*pool, str(status)], count)
            for label, count in total.labels.items():
                counters["labels"].add_metric([*pool, label], count)
            for member, votes in deployment.votes.items():
                for agreed, count in zip(("false", "true"), votes, strict=True):
                    counters["member_votes"].add_metric([*pool, member, agreed], count)
            counters["answers"].add_metric(pool, total.answers)
            counters["degraded_answers"].add_metric(pool, tally.degraded)
            counters["unfamiliar_answers"].add_metric(pool, total.unfamiliar)
            if total.confident:
                counters["confidence"].add_metric(pool, total.confidence)
            gauges["voters"].add_metric(pool, generation.voters_ready() if generation else 0)
            gauges["wanted_voters"].add_metric(pool, deployment.ranking.k)
            gauges["generation"].add_metric(pool, generation.record.number if generation else 0)
            if served.history:
                gauges["history_bytes"].add_metric(pool, served.history.used)
                gauges["history_stopped"].add_metric(pool, bool(served.history.problem))
            bounds = [*map(str, map(float, SECONDS)), "+Inf"]
            times.add_metric(
                pool, list(zip(bounds, accumulate(tally.times), strict=True)), tally.seconds
            )
        yield from (*counters.values(), *gauges.values(), times, self._default_votes())

    def _default_votes(self) -> Metric:
        name, (text, *labels) = "covey_member_votes", _COUNTERS["member_votes"]
        family = CounterMetricFamily(name, f"{text} Of the default pool.", labels=labels)
        for served in (served for served in self._served if served.deployment.is_default):
            for member, votes in served.deployment.votes.items():
                for agreed, count in zip(("false", "true"), votes, strict=True):
                    family.add_metric([member, agreed], count)
        return family
