"""The metrics that are read off the active coordinator when Prometheus asks."""

from collections import Counter

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from covey_server.coordinator.assembly import Active
from covey_server.coordinator.served import Served
from covey_server.devices.device import STATES
from covey_server.metrics import histograms

_VOTES = "Votes, by whether they agreed with the answer."
_COUNTERS = {  # each with its text, and then its labels
    "member_votes": (f"{_VOTES} Of the default pool.", "member", "agreed"),
    "pool_member_votes": (_VOTES, "pool", "member", "agreed"),
    "pool_requests": ("Prediction requests, by HTTP status.", "pool", "status"),
    "pool_answers": ("Inputs that were answered.", "pool"),
    "pool_degraded_answers": ("Answers that lacked a member.", "pool"),
    "pool_unfamiliar_answers": ("Answers that were called unfamiliar.", "pool"),
    "pool_confidence": ("The sum of the answers' confidences.", "pool"),
    "pool_labels": ("Answers, by their label.", "pool", "label"),
    "camera_frames": ("Frames looked at.", "camera"),
    "sensor_looks": ("Looks at its region.", "sensor"),
    "sensor_asks": ("Looks that its pool was asked.", "sensor"),
    "sensor_events": ("Events.", "sensor"),
}
_GAUGES = {
    "devices": ("Devices in each state.", "state"),
    "voters": ("Members of the default pool that can vote now.",),
    "wanted_voters": ("The default pool's k.",),
    "generation": ("The number of the default pool's serving generation.",),
    "pool_voters": ("Members that can vote now.", "pool"),
    "pool_wanted_voters": ("The policy's k.", "pool"),
    "pool_generation": ("The number of the serving generation.", "pool"),
    "pool_history_bytes": ("The size of the history.", "pool"),
    "pool_history_stopped": ("1 while the history cannot be kept.", "pool"),
    "camera_up": ("1 while it is online.", "camera"),
    "sensor_up": ("1 while it has a state.", "sensor"),
    "output_up": ("1 unless its last use failed.", "output"),
}


class LiveMetrics:
    """`active` is None on a coordinator that stands by."""

    def __init__(self, active: Active | None) -> None:
        self._families = {
            name: kind(f"covey_{name}", text, labels=labels)
            for kind, table in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES))
            for name, (text, *labels) in table.items()
        }
        self._times = HistogramMetricFamily(
            "covey_pool_request_seconds", "Time to answer.", labels=["pool"]
        )
        states = Counter(d.state for d in active.registry.devices.values()) if active else Counter()
        for state in STATES:
            self._add([state], devices=states[state])
        if active is None or not active.served:
            self._add([], voters=0, wanted_voters=0, generation=0)
        if active:
            for served in active.served.values():
                self._add_pool(served, served is active.default)
            self._add_site(active)

    def collect(self) -> list[Metric]:
        return [*self._families.values(), self._times, *histograms()]

    def _add(self, labels: list[str], **values: float) -> None:
        for name, value in values.items():
            self._families[name].add_metric(labels, value)

    def _add_pool(self, served: Served, is_default: bool) -> None:
        deployment, tally = served.deployment, served.service.tally
        pool, total = deployment.title, tally.total()
        k = deployment.ranking.k
        voters = deployment.generation.voters_ready() if deployment.generation else 0
        number = deployment.generation.record.number if deployment.generation else 0
        self._add([pool], pool_voters=voters, pool_wanted_voters=k, pool_generation=number)
        if is_default:
            self._add([], voters=voters, wanted_voters=k, generation=number)
        for member, votes in deployment.votes.items():
            for agreed, count in zip(("false", "true"), votes, strict=True):
                self._add([pool, member, agreed], pool_member_votes=count)
                if is_default:
                    self._add([member, agreed], member_votes=count)
        for status, count in tally.statuses.items():
            self._add([pool, str(status)], pool_requests=count)
        for label, count in total.labels.items():
            self._add([pool, label], pool_labels=count)
        self._add([pool], pool_answers=total.answers, pool_unfamiliar_answers=total.unfamiliar)
        self._add([pool], pool_degraded_answers=tally.degraded)
        if total.confident:
            self._add([pool], pool_confidence=total.confidence)
        if history := served.history:
            self._add([pool], pool_history_bytes=history.used)
            self._add([pool], pool_history_stopped=bool(history.problem))
        tally.times.add_to(self._times, pool)

    def _add_site(self, active: Active) -> None:
        for name, camera in active.site.cameras.items():
            self._add([name], camera_up=camera.problem is None, camera_frames=camera.frames)
        for name, sensor in active.site.sensors.items():
            self._add([name], sensor_up=sensor.state is not None, sensor_events=sensor.events)
            self._add([name], sensor_looks=sensor.looks, sensor_asks=sensor.asks)
        for kind, output in active.site.outputs.open.items():
            self._add([kind], output_up=not output.problem)
